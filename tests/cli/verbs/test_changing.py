"""The verbs that change jobs, limits and pauses."""

import os
import shlex
import signal
import tempfile

import pytest

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, until
from tuirunner.store.jobs.ledger import Ledger


@pytest.fixture
def three(queue):
    queue.submit_many({"command": "true", "project": project} for project in ("a", "a", "b"))


def states(queue):
    return [job.reason or job.state for job in queue.jobs()]


def test_cancel_retry_and_discard(call, queue, three):
    assert call("cancel", "-p", "a", "--message", "no") == (0, "", "Cancelled 2 jobs (1-2).\n")
    assert (queue.job(1).cause, queue.job(1).message) == ("user", "no")
    assert "No runner is live" in call("retry", 1, "--hold").err
    assert states(queue) == ["held", "cancelled", "queued"]
    assert call("discard", "--all").err == "Discarded job 2.\n"
    assert list(queue.ids()) == [1, 3]


class TestDiscardOnATerminal:
    @pytest.fixture(autouse=True)
    def ended(self, queue, three):
        queue.cancel([1, 3])

    @pytest.mark.parametrize("answer", ["\n", "n\n", "\x04"])
    def test_anything_but_yes_keeps_the_jobs(self, queue, answer):
        with Terminal([*TUIRUNNER, "discard", "-p", "a"]) as terminal:
            terminal.wait_for("Delete job 1 and the logs, for good? [y/N]")
            terminal.type(answer)
            assert terminal.finish().endswith("\ntuirunner: nothing was discarded")
            assert (terminal.process.returncode, queue.count()) == (1, 3)

    def test_yes_deletes_only_what_was_asked_about(self, queue):
        with Terminal([*TUIRUNNER, "discard", "--all"]) as terminal:
            terminal.wait_for("Delete 2 jobs (1 3)")
            queue.cancel(2)
            terminal.type("y\n")
            assert terminal.finish().endswith("Discarded 2 jobs (1 3).")
        assert list(queue.ids()) == [2]

    @pytest.mark.parametrize("line", ["{} -p a --yes", "{} 1", "echo n | {} -p a"])
    def test_what_is_not_asked_about(self, line):
        with Terminal(["sh", "-c", line.format(shlex.join([*TUIRUNNER, "discard"]))]) as terminal:
            assert terminal.finish() == "Discarded job 1."


def test_front_takes_a_selection(call, queue, three):
    queue.set_priority(3, "high")
    assert call("front", "-p", "a").err == "Gave first place to 2 jobs (1-2).\n"
    assert queue.page()[-1].id == 3
    queue.hold(2)
    assert "Job 2 is still blocked: held" in call("front", "1-2").err


def test_drain_names_the_jobs_that_it_waits_for(start, queue, serve, gate):
    serve()
    queue.submit_many({"command": gate.command, "name": name, "project": "p"} for name in "ab")
    until(lambda: [job.state for job in queue.jobs()] == ["running"] * 2)
    queue.freeze(2)
    queue.drain("1h")
    draining = start("drain")
    opening, *jobs, advice = (draining.stderr.readline() for _ in range(4))
    assert opening.endswith("2 running jobs, with the deadline that was set before.\n")
    assert jobs == ["  2  p  b (frozen)\n", "  1  p  a\n"]
    assert "`tuirunner thaw 2`" in advice
    queue.thaw(2)
    gate.open()
    assert draining.wait() == 0


def test_a_named_job_that_is_left_alone_is_a_refusal_and_the_others_change(call, queue, three):
    call("cancel", 1)
    assert call("hold", 1, 2, status=1).err == "Held job 2.\ntuirunner: job 1 is cancelled\n"
    assert call("retry", "-p", "b") == (0, "", "No jobs to retry.\n")


def test_an_empty_variable_selects_nothing(call, queue, three):
    for words in ([""], ["--project", ""], ["--match", " "], ["--tag", ","]):
        call("cancel", *words, status=2)
    assert states(queue) == ["queued"] * 3


def test_priority_takes_words_and_negative_numbers(call, queue, three):
    call("priority", "-5", 1)
    call("priority", "--project", "b", "HIGH")
    assert [job.priority for job in queue.jobs()] == [-5, 0, 10]
    call("front", 1)
    assert [job.id for job in queue.page()] == [1, 3, 2]


def test_hold_and_release(call, queue, three):
    call("hold", "1-2")
    call("release", 1)
    assert states(queue) == ["queued", "held", "queued"]


def test_a_dry_run_prints_the_ids_and_changes_nothing(call, queue, three):
    call("cancel", 1)
    call("hold", 2)
    before = queue.changes()
    for line, ids in {
        "cancel --all": [2, 3],
        "retry --all": [1],
        "discard --all": [1],
        "priority -1 --all": [2, 3],
        "front 2": [2],
        "hold 3": [3],
        "release --all": [2],
    }.items():
        result = call(*line.split(), "--dry-run")
        assert (result.ids, result.err[:5]) == (ids, "Would"), line
    assert queue.changes() == before


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_a_slow_change_shows_progress_and_can_be_stopped(queue, three, number, status):
    with Ledger(queue._db), Terminal([*TUIRUNNER, "cancel", "--all"]) as terminal:
        until(lambda: "Cancelling" in terminal.text and not terminal.screen.cursor.hidden)
        terminal.process.send_signal(number)
        screen = terminal.finish()
        assert (terminal.process.returncode, terminal.screen.cursor.hidden) == (status, False)
    assert number == signal.SIGTERM or screen == "tuirunner: interrupted"
    assert states(queue) == ["queued"] * 3


def test_freeze_and_thaw(call, queue, serve, gate):
    serve()
    call("add", gate.command)
    until(lambda: queue.job(1).state == "running")
    call("freeze", 1)
    assert call("show", 1, "--json").json["frozen"]
    call("thaw", "--all")
    gate.open()
    call("wait", 1)


def test_pause_and_resume(call, queue, three):
    assert "no jobs of typo" in call("pause", "a", "typo").err
    assert states(queue) == ["paused", "paused", "queued"]
    call("pause")
    assert "Everything is paused" in call("status").err
    call("resume", "a")
    assert states(queue) == ["queued", "queued", "paused"]
    call("resume")
    assert states(queue) == ["queued"] * 3


def test_limits_change_with_no_runner_and_go_back(call, home, three):
    def limits():
        rows = (line.rsplit(None, 2) for line in call("limit").out.splitlines()[1:])
        return {row[0]: int(row[1]) for row in rows}

    with open(f"{home}/config.toml", "w") as config:
        config.write("max_workers = 6\nproject_limits = { a = 4 }\n")
    configured = {"max_workers": 6, "project a": 4, "project b": 6}
    assert limits() == configured
    targets = {"": 8, "--per-project": 3, "-p a": 2, "--key gpu": 5}
    for target, limit in targets.items():
        call("limit", limit, *target.split())
    assert limits() == {
        "max_workers": 8,
        "max_per_project": 3,
        "project a": 2,
        "project b": 3,
        "key gpu": 5,
    }
    for target in reversed(targets):
        call("limit", "default", *target.split())
    assert limits() == configured


def test_the_limit_of_one_live_runner(call, queue, serve):
    name = serve(max_workers=2).name
    call("limit", 5, "--runner", name)
    assert queue.runners()[0].max_workers == 5
    assert name in call("limit", 5, "--runner", "other", status=1).err


class TestEdit:
    @pytest.fixture(autouse=True)
    def editor(self, monkeypatch, folder, queue):
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        monkeypatch.setenv("TMPDIR", str(folder))
        queue.submit("echo old")

        def use(script):
            (folder / "editor").write_text(script)
            monkeypatch.setenv("EDITOR", f"sh {folder}/editor")

        return use

    def test_the_job_is_held_while_it_is_edited(self, call, queue, editor, folder):
        editor(f'{" ".join(TUIRUNNER)} list > seen; echo \'command = "new"\' > "$1"')
        call("edit", 1)
        assert "held" in (folder / "seen").read_text()
        assert (queue.job(1).spec.command, states(queue)) == ("new", ["queued"])
        assert sorted(os.listdir(folder)) == ["editor", "seen"]

    @pytest.mark.parametrize(("script", "status"), [("true", 0), ('echo x > "$1"; exit 1', 1)])
    def test_no_change_or_a_failed_editor_leaves_it(self, call, queue, editor, script, status):
        editor(script)
        assert "unchanged" in call("edit", 1, status=status).err
        assert (queue.job(1).spec.command, states(queue)) == ("echo old", ["queued"])

    def test_a_dry_run_shows_the_result(self, call, queue, editor):
        editor('echo "retries = 2" >> "$1"')
        assert "retries = 2" in call("edit", 1, "-n").out
        assert queue.job(1).spec.retries == 0

    def test_a_bad_edit_is_kept_in_a_private_file(self, call, queue, editor, folder):
        editor('echo "retires = 2" >> "$1"')
        fault = call("edit", 1, status=2).err
        (kept,) = folder.glob("*.toml")
        assert str(kept) in fault
        assert "did you mean 'retries'?" in fault
        assert kept.stat().st_mode & 0o077 == 0
        assert states(queue) == ["queued"]

    def test_on_a_terminal_a_bad_edit_is_opened_again(self, queue, editor):
        editor('grep -q oops "$1" && echo \'command = "new"\' > "$1" || echo oops >> "$1"')
        with Terminal([*TUIRUNNER, "edit", "1"]) as terminal:
            terminal.wait_for("Enter edits it again")
            terminal.type("\n")
            assert terminal.finish().endswith("Changed job 1.")
        assert queue.job(1).spec.command == "new"

    def test_a_running_job_is_refused(self, call, queue, serve, gate, editor):
        editor("exit 9")
        serve()
        job_id = queue.submit(gate.command)
        until(lambda: queue.job(job_id).state == "running")
        assert "is running" in call("edit", job_id, status=1).err
        gate.open()


def test_a_name_is_the_same_however_its_accent_was_typed(call, queue):
    composed, combining = "caf\u00e9", "cafe\u0301"
    call("add", "-p", composed, "--tag", f"{composed},x", "true")
    assert call("list", "--ids", "-p", combining, "--tag", f"x,{combining}").ids == [1]
    call("limit", 1, "-p", combining)
    call("pause", combining)
    assert [(p.limit, p.paused) for p in queue.status().projects] == [(1, True)]
    assert "did you mean" in call("resume", "cafe", status=1).err
    queue.resume(combining)
    queue.set_limit(2, project=combining)
    assert [(p.limit, p.paused) for p in queue.status().projects] == [(2, False)]


def test_front_says_what_the_job_still_waits_for(call):
    call("add", "--delay", "1h", "true")
    assert "It is still scheduled: due" in call("front", 1).err
    call("add", "true")
    assert "still" not in call("front", 2).err


def test_edit_starts_no_vi_without_a_terminal(call, monkeypatch):
    for name in ("VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)
    call("add", "true")
    assert "needs a terminal" in call("edit", 1, status=1).err
