import os
import subprocess
import time

import pytest

from tuirunner.model import globs
from tuirunner.runner import files
from tuirunner.runner.files import Digests, Disk, Stamp, Unknowable

NAMES = ("a.c", ".b.c", "x[1].c", "x1.c", "s/c.c", "s/t/d.c", "s/t/e.h", ".git/f.c", "caf\udce9.c")


@pytest.fixture
def disk(tmp_path, write):
    for name in NAMES:
        write("text", name)
    return Disk(str(tmp_path), Digests(), lambda: None, others_write=False)


@pytest.mark.parametrize(
    "pattern", ["*.c", ".*.c", "**/*.c", "s/**/*.[ch]", "*/t/?.h", "s/**", "s/../*.c", "x[!2].c"]
)
def test_a_glob_finds_the_files_that_bash_does(disk, pattern):
    script = f'shopt -s globstar; for f in {pattern}; do test -d "$f" || echo "$f"; done'
    found = subprocess.run(["bash", "-c", script], cwd=disk.cwd, capture_output=True)
    if found.stderr:
        pytest.skip("this bash has no globstar")
    assert sorted(disk.find([pattern]).stamps) == sorted(os.fsdecode(found.stdout).split())


def test_odd_names_links_and_limits(disk, tmp_path, monkeypatch):
    assert [*disk.find([globs.escape("x[1].c")]).stamps] == ["x[1].c"]
    assert [*disk.find(["x[1].c"]).stamps] == ["x[1].c", "x1.c"]
    assert [*disk.find([f"{globs.escape(str(tmp_path))}/a.*"]).stamps] == [f"{tmp_path}/a.c"]
    for name, target in ("s/loop", "."), ("s/dangling", "none"), ("s/out", "../.git"):
        os.symlink(target, tmp_path / name)
    found = disk.find(["s", "none", "*.none"])
    assert sorted(found.stamps) == ["s/c.c", "s/out/f.c", "s/t/d.c", "s/t/e.h"]
    assert found.unmatched == ["none", "*.none"]
    assert [*disk.find(["**/d.c"]).stamps] == ["s/t/d.c"]
    monkeypatch.setattr(files, "MAX_FILES", 3)
    with pytest.raises(Unknowable, match="limit of 3 files"):
        disk.find(["s"])


def test_a_file_is_read_only_once_the_tick_of_its_last_write_is_over(disk, write, monkeypatch):
    monkeypatch.setattr(files, "_TICK", 0.2)
    write("new", "a.c")
    stamps = disk.find(["a.c"]).stamps
    disk.read(stamps, {})
    assert stamps["a.c"].age() >= 0.2


def test_a_write_in_the_same_second_is_noticed_where_times_are_whole_seconds(
    disk, write, monkeypatch
):
    now = int(time.time()) * 10**9
    monkeypatch.setattr(Stamp, "of", lambda _: Stamp("always the same", now))
    monkeypatch.setattr(Stamp, "age", lambda _: 1)
    before = disk.read(disk.find(["a.c"]).stamps, {})
    write("tent", "a.c")
    monkeypatch.setattr(Stamp, "age", lambda _: 3)
    after = disk.read(disk.find(["a.c"]).stamps, before)
    assert after["a.c"].digest != before["a.c"].digest
    assert disk.recall(disk.find(["a.c"]).stamps, after) == after
