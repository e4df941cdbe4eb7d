"""Where two features of the command line meet."""

import signal
import subprocess

import pytest

from tests.support import TUIRUNNER, until
from tuirunner.model.spec import JobSpec

COMMAND = " ".join(TUIRUNNER)


def test_show_gives_every_field_as_json_but_no_variables_value(call, queue):
    queue.submit("x", env={"TOKEN": "hunter2"}, timeout="none", at="2040-01-01T00:00Z", tty=True)
    shown = call("show", 1, "--json")
    assert shown.json.keys() >= set(JobSpec._fields)
    assert [shown.json[name] for name in ("env", "timeout", "tty")] == [["TOKEN"], None, True]
    assert shown.json["at"].startswith("2040-01-01T00:00")
    assert "hunter2" not in shown.out


def test_an_edit_that_changes_nothing_changes_nothing(call, queue, monkeypatch):
    skip = queue.submit("x", key="k", on_conflict="skip", at=1e9 + 1 / 3)
    queue.submit("x", key="k")
    before = queue.details(skip)
    for editor in ("true", "echo '# a note' >>"):
        monkeypatch.setenv("EDITOR", editor)
        assert "unchanged" in call("edit", skip).err
        assert queue.details(skip) == before


def test_changes_made_while_the_editor_is_open_stand(call, queue, monkeypatch):
    job_id = queue.submit("old")
    monkeypatch.setenv("EDITOR", f"{COMMAND} hold 1; {COMMAND} priority 7 1; sed -i s/old/new/")
    call("edit", job_id)
    job = queue.job(job_id)
    assert (job.spec.command, job.priority, job.spec.hold) == ("new", 7, True)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_an_edit_that_is_hung_up_on_leaves_the_job_as_it_was(start, queue, monkeypatch, number):
    job_id = queue.submit("x")
    before = queue.job(job_id)
    monkeypatch.setenv("EDITOR", "echo open; exec cat #")
    edit = start("edit", str(job_id))
    edit.stdout.readline()
    assert queue.job(job_id).reason == "held"
    edit.send_signal(number)
    edit.communicate()
    assert queue.job(job_id) == before


def test_run_cancels_only_what_it_stored_at_a_bad_line(call, queue, serve):
    serve()
    theirs = queue.submit("x", unique="u", hold=True)
    lines = b'{"command": "x", "unique": "u"}\n{"command": "x", "hold": true}\n{bad\n'
    call("run", "-", stdin=lines, status=2)
    assert [job.state for job in queue.jobs()] == ["blocked", "cancelled"]
    assert queue.job(theirs).reason == "held"


def test_run_cancels_only_what_it_stored_at_ctrl_c(start, queue, serve, folder):
    serve()
    queue.submit("x", unique="u", hold=True)
    lines = '{"command": "x", "unique": "u"}\n{"command": "x", "hold": true}\n'
    (folder / "jobs.jsonl").write_text(lines)
    run = start("run", "jobs.jsonl")
    assert "1 of 2 jobs was already there" in run.stderr.readline()
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert (run.returncode, [job.state for job in queue.jobs()]) == (130, ["blocked", "cancelled"])


def test_add_says_how_many_jobs_were_already_there(call):
    words = ("add", "--unique", "{}", "--each", "-", "echo")
    assert "already" not in call(*words, stdin=b"a\nb\n").err
    assert "2 of 3 jobs were already there" in call(*words, stdin=b"a\nb\nc\n").err


def test_max_failures_does_not_wait_for_room_that_its_own_jobs_take(call, serve, monkeypatch):
    serve(max_workers=1)
    monkeypatch.setenv("TUIRUNNER_MAX_QUEUED", "5")
    words = ("add", "--wait", "--max-failures", 1, "--each", "-", "false")
    assert "--max-failures has held" in call(*words, stdin=b"n\n" * 50, status=1).err


def test_a_wait_ends_at_max_failures_though_the_failed_job_was_discarded(start, queue, serve, gate):
    serve(max_workers=2)
    line = f"[ {{}} != 1 ] && {gate.command}"
    add = start("add", "--wait", "--max-failures", "1", "--each", "-", line)
    add.stdin.write("1\n2\n3\n4\n")
    add.stdin.close()
    until(lambda: queue.status().counts["blocked"] == 2)
    queue.discard(1)
    gate.open()
    assert add.wait() == 1


def test_follow_goes_on_past_a_job_that_was_discarded(start, queue, serve, gate):
    serve(max_workers=1)
    add = start("add", "--follow", "--matrix", "n=a,b,c", f"echo got-{{n}}; {gate.command}")
    until(lambda: add.stdout.readline() == "got-a\n")
    queue.cancel(2)
    queue.discard(2)
    gate.open()
    out, err = add.stdout.read(), add.stderr.read()
    assert (add.wait(), "got-c" in out, "Job 2 was discarded" in err) == (1, True, True)


@pytest.mark.parametrize(("given", "told"), [("y\n", True), ("", False)])
def test_one_who_waits_is_told_that_the_job_gets_no_input(home, serve, given, told):
    serve()
    line = f"printf '{given}' | {COMMAND} add --follow cat"
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=True)
    assert ("gets no input" in done.stderr) == told
