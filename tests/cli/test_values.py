"""What a person gives reaches the jobs whole."""

import pytest

from tests.support import both_databases
from tuirunner import BadInput


@both_databases
def test_a_unique_made_from_placeholders_holds_for_one_directory(
    database, call, folder, monkeypatch
):
    def add(place, *options):
        monkeypatch.chdir(folder / place)
        words = ["--unique", "gzip {}", "--each", "-", *options, "gzip", "{}"]
        return call("add", *words, stdin=b"a.csv\nb.csv\n").ids

    for name in ("one", "two"):
        (folder / name).mkdir()
    (folder / "link").symlink_to("one")
    assert (add("one"), add("two"), add("one")) == ([1, 2], [3, 4], [1, 2])
    assert add("two", "--cwd", "../link") == [1, 2]

    (folder / "copy.toml").write_text(call("export", "1-4").out)
    assert call("add", "--file", folder / "copy.toml").ids == [1, 2, 3, 4]
    monkeypatch.setenv("EDITOR", "echo 'retries = 1' >>")
    call("edit", 1)
    assert add("one") == [1, 2]


@both_databases
def test_a_list_resumes_from_jobs_of_its_directory_that_have_only_the_text(database, call):
    assert call("add", "--unique", "gzip a", "gzip", "a").ids == [1]
    assert call("add", "--unique", "gzip b", "--cwd", "/", "gzip", "b").ids == [2]
    assert call("add", "--unique", "gzip {}", "--each", "-", "gzip", stdin=b"a\nb\n").ids == [1, 3]


def test_a_unique_with_no_placeholder_holds_everywhere(call):
    assert (
        call("add", "--unique", "u", "x").ids == call("add", "--unique", "u", "--cwd", "/", "x").ids
    )


@pytest.mark.parametrize(
    "matches", [("./a.sh", "./b.sh"), ("a.txt", "b.csv", "c"), ("./a", "./b"), ("x/a.c", "y/a.c")]
)
def test_a_pattern_that_the_shell_expanded_after_each_is_refused(call, queue, folder, matches):
    for name in matches:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("line\n")
        (folder / name).chmod(0o755)
    assert "expand a pattern" in call("add", "--each", *matches, "wc", "-l", status=2).err
    assert queue.count() == 0


def test_a_list_beside_its_program_is_no_such_slip(call, folder):
    for name in ("list", "list.txt", "run", "run.sh", "wc"):
        (folder / name).write_text("line\n")
        (folder / name).chmod(0o755 if "run" in name else 0o644)
    for words in (("./list", "./run"), ("./list.txt", "./run.sh"), ("list", "wc")):
        assert len(call("add", "--each", *words, "-l").ids) == 1


def test_any_iterable_of_ids_can_be_waited_for(queue):
    ids = queue.submit_many(["a", "b"])
    for given in (ids, range(1, 3), {1, 2}, iter(ids), dict.fromkeys(ids).keys()):
        ((_, spec),) = queue.specs(queue.submit("c", needs=given))
        assert spec.needs == (1, 2)
    with pytest.raises(BadInput, match="more than the limit"):
        queue.submit("c", after=range(1, 10**15))


def test_each_job_of_a_bulk_load_keeps_the_ids_from_its_own_generator(queue):
    queue.submit_many(["a", "b", "c"])
    for more in ({"cwd": "/"}, {"cwd": "/", "retries": 1}):
        jobs = ({"command": "x", "needs": iter([parent]), **more} for parent in (1, 2, 3))
        assert [spec.needs for _, spec in queue.specs(queue.submit_many(jobs))] == [
            (1,),
            (2,),
            (3,),
        ]
