"""`schedule apply`, `import` and `export`."""

import os
import shutil
import zlib

import pytest

from tests.support import alive, both_databases, finished, output
from tuirunner import BadInput
from tuirunner.model.variables import user_at_host
from tuirunner.store.jobs import schedules
from tuirunner.store.jobs.ledger import Ledger


def table(name, command="true", more='cron = "0 9 * * *"'):
    return f'[[schedule]]\nname = "{name}"\ncommand = "{command}"\n{more}\n'


@pytest.fixture
def checkout(tmp_path):
    """Saves `ops/jobs.toml` in a git work tree named `shop`, and gives its path."""

    def save(*tables, under="one"):
        top = tmp_path / under / "shop"
        for folder in (".git", "ops"):
            (top / folder).mkdir(parents=True, exist_ok=True)
        (top / "ops/jobs.toml").write_text("".join(tables))
        return top / "ops/jobs.toml"

    return save


@pytest.fixture
def apply(call):
    return lambda *words, **more: call("schedule", "apply", *words, **more).out.splitlines()


@pytest.fixture
def crontab(call, queue):
    """Imports these lines from standard input, and gives each schedule's time and command."""

    def import_lines(*lines, status=0):
        call("schedule", "import", "-", stdin="\n".join(lines).encode(), status=status)
        return {s.spec.name: f"{s.spec.cron} {s.spec.job.command}" for s in queue.schedules()}

    return import_lines


def stored(queue):
    return queue._db.query("SELECT * FROM schedules ORDER BY name")


@both_databases
def test_apply_prints_what_it_adds_changes_and_removes(apply, queue, checkout):
    queue.schedule("by hand", "true", every="1h")
    assert apply(checkout(table("a"), table("b"), table("c"))) == ["+ a", "+ b", "+ c"]
    queue.pause_schedule("b")
    before, path = stored(queue), checkout(table("a"), table("b", "false"), table("d"))
    assert apply(path, "--dry-run") == ["~ b", "+ d", "- c"]
    assert stored(queue) == before
    assert apply(path) == ["~ b", "+ d", "- c"]
    assert [(each.spec.name, each.source, each.paused) for each in queue.schedules()] == [
        ("a", "shop/ops/jobs.toml", False),
        ("b", "shop/ops/jobs.toml", True),
        ("by hand", None, False),
        ("d", "shop/ops/jobs.toml", False),
    ]
    assert queue.apply_schedules(checkout("schedule = []")).marked("-") == ["a", "b", "d"]


def test_an_unchanged_file_changes_nothing_from_any_shell_or_checkout(
    call, apply, queue, checkout, monkeypatch
):
    tables = table("a"), table("b", more='every = "1h"\nuntil = "+30d"\nenv = { V = 3.1 }')
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    apply(first := checkout(*tables))
    before = stored(queue), queue.changes()
    monkeypatch.setenv("TZ", "Europe/Lisbon")
    monkeypatch.setenv("SHELL", "/bin/bash")
    again = call("schedule", "apply", second := checkout("# moved\n", *tables[::-1], under="two"))
    assert (again.out, (stored(queue), queue.changes())) == ("", before)
    assert str(first.parent) in again.err

    assert apply(checkout(tables[0], tables[1].replace("3.1", "3.10"))) == ["~ b"]
    shutil.rmtree(first.parent)
    assert apply(second) == ["~ b", "~ a"]
    assert {each.spec.job.cwd for each in queue.schedules()} == {str(second.parent)}
    monkeypatch.setenv("TZ", "UTC")
    assert apply(second, "--fresh-env") == ["~ b", "~ a"]
    assert queue.schedules()[0].spec.timezone == "UTC"


def test_a_fault_or_a_name_of_another_source_changes_nothing(call, apply, queue, checkout, write):
    apply(checkout(table("a"), table("b")))
    before = stored(queue)
    for text, status, cause in (
        (table("c") + table("d", more='cron = "soon"'), 2, "'soon'"),
        (table("c") + table("d", more='every = "1h"\nneeds = 7'), 2, "no job 7"),
        ("", 2, "has no [[job]] or [[schedule]]"),
    ):
        assert cause in call("schedule", "apply", checkout(text), status=status).err
    other = write(table("c") + table("a"))
    assert "came from shop/ops/jobs.toml" in call("schedule", "apply", other, status=1).err
    with pytest.raises(BadInput, match="line 2"):
        queue.apply_schedules(write("@daily a\n61 * * * * b", "crontab"))
    assert stored(queue) == before
    assert apply(other, "--source", "shop/ops/jobs.toml") == ["+ c", "- b"]


@pytest.mark.parametrize("under", ["one", "two"])
def test_a_source_that_was_stored_as_a_full_path_carries_over(apply, queue, checkout, under):
    apply(path := checkout(table("a"), table("b")))
    with Ledger(queue._db) as ledger:
        ledger.write("UPDATE schedules SET source = ?, digest = NULL", (str(path),))
    moved = ["~ a"] * (under == "two")
    assert apply(checkout(table("a"), under=under)) == [*moved, "- b"]
    assert [each.source for each in queue.schedules()] == ["shop/ops/jobs.toml"]


def test_add_file_says_what_it_removes(call, checkout):
    call("add", "--file", checkout(table("a"), table("b")))
    path = checkout(table("a"), under="two")
    assert "Would remove schedule b" in call("add", "--file", path, "-n").err
    assert "Removed schedule b" in call("add", "--file", path).err


def test_an_export_gives_the_same_schedules_again(call, apply, queue, crontab, write):
    crontab("A=1", "0 0 * * sat-sun sort%b%a", "@reboot ./start")
    fields = {"every": "100m", "until": "2090-01-01", "expect": "26h", "overlap": "queue"}
    queue.schedule("by hand", ["echo", "a b"], **fields, project="web", tags=["x"], memory="1GB")
    specs, text = [each.spec for each in queue.schedules()], call("schedule", "export").out
    assert "sort" not in call("schedule", "export", "--project", "web").out
    assert apply("-", stdin=text.encode()) == []
    call("schedule", "remove", "--all")
    assert apply(write(text)) == ["+ by hand", "+ sort", "+ start"]
    assert [each.spec for each in queue.schedules()] == specs


def test_an_edited_crontab_replaces_what_it_gave_before(call, queue, crontab):
    queue.schedule("report", "by hand", cron="@weekly")
    first = crontab("@daily ./backup /a", "@daily ./backup /b", "@hourly ./report", "@daily ./old")
    assert list(first) == ["backup", "backup-2", "old", "report", "report-2"]
    assert queue.schedules()[0].source == user_at_host()
    queue.pause_schedule("backup-2")
    edited = "@daily ./backup /c", "0 3 * * * ./backup /b", "@daily ./backup /a"
    assert crontab(*edited, "@hourly ./report -v") == {
        "backup": "@daily ./backup /a",
        "backup-2": "0 3 * * * ./backup /b",
        "backup-3": "@daily ./backup /c",
        "report": "@weekly by hand",
        "report-2": "@hourly ./report -v",
    }
    assert [each.spec.name for each in queue.schedules() if each.paused] == ["backup-2"]

    # A slip in a line does not stop its schedule, and a `crontab -l` that failed stops none.
    assert list(crontab("61 * * * * ./report -v", status=1)) == ["report", "report-2"]
    assert list(crontab()) == ["report", "report-2"]
    assert list(crontab("# @hourly ./report -v")) == ["report"]


def test_a_crontab_that_comes_by_two_ways_does_not_run_twice(call, queue, crontab, write):
    before, path = crontab("@daily ./backup"), write("@daily ./backup", "crontab")
    assert "--source" in call("schedule", "import", path, status=1).err
    call("schedule", "import", path, "--source", user_at_host())
    assert crontab() == before


def test_lines_that_were_imported_with_no_source_carry_over(call, queue, crontab):
    lines = {"@daily sort%a": "printf %s a | sort", "@daily ./b": "./b", "@daily ./c": "./c"}
    names = [f"old-{zlib.crc32(line.encode()):08x}" for line in lines]
    for name, command in zip(names, lines.values(), strict=True):
        queue.schedule(name, command, cron="@daily")
    said = call("schedule", "import", "-", stdin=b"@daily sort%a\n@hourly ./b").err
    assert [name in said for name in names] == [False, False, True]
    assert crontab() == dict(zip(names, ["@daily sort", "@hourly ./b", "@daily ./c"], strict=True))


def test_import_says_how_many_run_at_once_and_a_dry_run_stores_nothing(call, queue, write):
    queue.set_limit(3)
    path = write("@daily ./backup\n@often ./sync\n", "crontab")
    said = call("schedule", "import", path, "-n", status=1).err
    assert all(words in said for words in ("Would import 1 schedule", "At most 3 ", "line 2: "))
    assert queue.schedules() == []
    queue.set_limit(2, project="cron")
    assert "At most 2 " in call("schedule", "import", path, "--retries", 2, status=1).err
    assert [each.spec.job.retries for each in queue.schedules()] == [2]


def test_a_line_gets_crons_environment_and_may_leave_a_process(
    call, queue, serve, crontab, gate, monkeypatch
):
    monkeypatch.setenv("TOKEN", "a secret")
    serve()
    umask = os.umask(0o077)
    try:
        crontab("A=1", "LOGNAME=x", "@daily env; umask", f"@daily {gate.command} & echo $!")
    finally:
        os.umask(umask)
    assert "secret" not in str(queue._db.query("SELECT * FROM environments"))
    commands = {each.spec.job.command[:3]: each.spec.name for each in queue.schedules()}
    shows, leaves = (queue.run_schedule(commands[start]) for start in ("env", "whi"))
    assert {finished(queue, each).state for each in (shows, leaves)} == {"succeeded"}
    assert alive(int(output(queue, leaves)))
    *lines, mask = output(queue, shows).decode().splitlines()
    given = dict(line.split("=", 1) for line in lines if not line.startswith(("TUIRUNNER", "PWD")))
    assert given.keys() - {"SHLVL", "_"} == {"A", "HOME", "LOGNAME", "USER", "PATH", "SHELL"}
    assert (given["PATH"], given["LOGNAME"], mask) == ("/usr/bin:/bin", given["USER"], "0022")

    for options, printed in ((), "a secret\n"), (["--no-inherit-env"], "\n"):
        assert call("add", "--follow", *options, "echo $TOKEN").out == printed
    assert call("add", "--follow", "--inherit-env", "false", "echo $TOKEN").out == "\n"


def test_each_change_of_schedules_is_one_entry_in_the_history(
    call, apply, queue, checkout, crontab, monkeypatch
):
    monkeypatch.setattr(schedules, "CHANGED_IN_A_CHUNK", 1)
    for _ in range(2):
        apply(checkout(table("a"), table("b")))
    call("add", "--file", checkout(table("a")))
    crontab("@daily ./backup")
    call("schedule", "pause", "--all")
    entries = queue.history()
    assert [(entry.action, entry.target) for entry in entries] == [
        ("schedule apply", "a, b"),
        ("add", "a, b"),
        ("schedule import", "backup"),
        ("schedule pause", "a, backup"),
    ]
    assert entries[1].detail == "from shop/ops/jobs.toml; removed b; changed a"
