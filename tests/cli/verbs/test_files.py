"""`export`, `check`, `doctor` and `backup`."""

import os
import shutil
from pathlib import Path

import jsonschema
import pytest


def test_an_export_submits_the_same_jobs_again(call, queue, folder):
    call("add", "--name", "build", "-p", "wéb", "--retries", 2, "make", "a b")
    call("add", "--needs", 1, "-e", "A=1", "--tag", "x", "--timeout", "90s", "make deploy")
    (folder / "again.toml").write_text(call("export", "--all").out)
    assert call("add", "--file", "again.toml").ids == [3, 4]
    specs = dict(queue.specs())
    assert specs[3] == specs[1]._replace(group="3")
    assert specs[4] == specs[2]._replace(group="3", needs=(3,))
    assert "no job matches" in call("export", "--state", "failed", status=1).err


@pytest.mark.parametrize(("limit", "size"), [("MAX_JOBS", 2), ("MAX_JOB_FILE", 300)])
def test_an_export_that_could_not_be_read_back_is_refused(call, queue, monkeypatch, limit, size):
    queue.submit_many([{"command": "x" * 80, "cwd": "/"}] * 3)
    monkeypatch.setattr(f"tuirunner.cli.verbs.export.{limit}", size)
    assert call("export", "1-2").out.count("[[job]]") == 2
    refused = call("export", "--all", status=1)
    assert (refused.out, "select fewer" in refused.err) == ("", True)


def test_check_reports_every_fault_of_every_file(call, folder, home):
    os.makedirs(home, exist_ok=True)
    Path(home, "config.toml").write_text("max_wrokers = 2\n")
    (folder / "good.toml").write_text('[[job]]\ncommand = "echo {}"\neach = ["a", "b"]\n')
    (folder / "bad.toml").write_text(
        '[[job]]\ncomand = "a"\n[[job]]\ncommand = "b"\nretries = -1\n'
    )
    (folder / "bad.jsonl").write_text('"a"\n[]\n')
    (folder / "jobs.json").write_text('{"command": "a"}\n')
    told = call("check", "bad.toml", "good.toml", "bad.jsonl", "jobs.json", status=2).err
    for expected in (
        "good.toml: ok, 2 jobs",
        "did you mean 'max_workers'?",
        "bad.toml: job 1: comand",
        "bad.toml: job 2: retries",
        "bad.jsonl, line 2",
        "ends in .jsonl",
    ):
        assert expected in told
    assert os.listdir(home) == ["config.toml"]


def test_the_schema_tells_good_from_bad(call):
    validator = jsonschema.Draft202012Validator(call("check", "--schema").json)
    assert validator.is_valid({"job": [{"command": "make"}]})
    assert not validator.is_valid({"job": [{"comand": "make"}]})


def test_doctor_passes_a_sound_home_and_advises_on_a_damaged_one(call, serve, folder):
    serve()
    call("add", "--wait", "true")
    assert "✗" not in call("doctor").out
    (folder / "broken").mkdir()
    (folder / "broken" / "store.db").write_text("not a store " * 1000)
    assert "damaged" in call("doctor", "--home", "broken", status=1).out


def test_a_backup_is_private_whole_and_never_overwrites(call, folder):
    call("add", "true")
    call("backup", "copy.db")
    assert (folder / "copy.db").stat().st_mode & 0o077 == 0
    call("add", "true")
    assert "copy.db" in call("backup", "copy.db", status=1).err
    (folder / "restored").mkdir()
    shutil.copy(folder / "copy.db", folder / "restored" / "store.db")
    assert call("list", "--ids", "--home", "restored").ids == [1]


def test_migrate(call, request):
    call("add", "true")
    call("schedule", "add", "x", "--every", "1h", "true")
    assert "database_url" in call("migrate", status=2).err
    request.getfixturevalue("on_postgres")
    assert "Would copy 1 job, 1 schedule" in call("migrate", "--dry-run").err
    assert call("list", "--ids").ids == []
    assert "`tuirunner release`" in call("migrate").err
    assert [job["reason"] for job in call("list", "--json").json] == ["held"]
