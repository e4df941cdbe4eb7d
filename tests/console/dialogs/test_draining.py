"""Drains, and quitting a console that hosts the runner."""

import pytest

FOREVER = "exec sleep 600"


def states(queue):
    return [(job.state, job.cause) for job in queue.jobs()]


@pytest.fixture
def busy(queue, serve, console):
    """A console whose runner has one job running and one waiting."""
    runner = serve(stay=True, max_workers=1, grace=60)
    queue.submit_many([FOREVER, FOREVER])
    ui = console(hosted=runner.name)
    ui.see("▶ running")
    return ui


def test_a_drain_counts_down_and_can_be_extended_and_aborted(queue, busy):
    busy.press("d")
    assert "1m" in busy.row("grace")
    busy.press("enter")
    busy.see("DRAINING", "1 to go")
    deadline = queue.runners()[0].drain_deadline
    busy.press("d", "e", "enter")
    assert queue.runners()[0].drain_deadline > deadline + 50
    busy.press("d", "a")
    busy.miss("DRAINING")
    assert queue.runners()[0].state == "running"


def test_a_forced_drain_shows_its_outcome_and_can_be_resumed(queue, busy):
    busy.burst("d", "enter", "d", "f")
    busy.see("DRAINED", "Latest errors", "1 drain")
    assert states(queue) == [("cancelled", "drain"), ("queued", None)]
    busy.press("d", "enter")
    busy.see("▶ running")
    assert queue.job(2).state == "running"


def test_a_drain_by_verb_shows_too(queue, busy):
    queue.drain()
    busy.see("DRAINING", "no deadline")
    queue.cancel(1)
    busy.see("DRAINED", "Latest errors")
    busy.press("q")
    assert busy.outcome() == "quit"


def test_quit_can_leave_jobs_in_the_background(queue, busy):
    busy.press("ctrl+c")
    busy.see("1 running", "1 queued")
    busy.press("escape")
    assert busy.app.return_value is None
    busy.burst("q", "b")
    assert busy.outcome() == "background"
    assert states(queue) == [("running", None), ("queued", None)]


def test_quit_can_drain_first_with_no_deadline(queue, busy):
    busy.press("q", "d")
    busy.see("Drain, then quit", "A deadline would stop:", f"1 {FOREVER}")
    assert "no deadline" in busy.row("grace")
    busy.press("enter")
    busy.see("DRAINING", "then quit")
    assert queue.runners()[0].drain_deadline is None
    queue.cancel(1)
    assert busy.outcome() == "quit"
    assert queue.job(2).state == "queued"


def test_quit_can_drain_with_a_deadline(queue, busy):
    busy.burst("q", "d", "0", "enter")
    assert busy.outcome() == "quit"
    assert states(queue) == [("cancelled", "drain"), ("queued", None)]


def test_closing_the_drain_form_calls_off_the_quit(queue, busy):
    busy.press("q", "d", "escape")
    assert queue.runners()[0].state == "running"
    queue.drain(0)
    busy.see("DRAINED")
    assert busy.app.return_value is None


def test_a_drain_says_that_a_job_is_frozen(queue, busy):
    busy.press("z", "d")
    busy.see("until z thaws it")
    busy.press("enter", "d")
    busy.see("Draining the runner", "until z thaws it")


def test_aborting_the_drain_calls_off_the_quit(queue, busy):
    busy.press("q", "d", "enter")
    queue.abort_drain()
    busy.miss("DRAINING")
    queue.drain(0)
    busy.see("DRAINED")
    assert busy.app.return_value is None


def test_quit_can_cancel_everything(queue, busy):
    busy.burst("q", "c")
    assert busy.outcome() == "quit"
    assert states(queue) == [("cancelled", "user")] * 2
    assert queue.job(2).attempt == 0


def test_quit_asks_nothing_of_a_console_that_is_only_attached(queue, busy, console):
    other = console()
    other.burst("q")
    assert other.outcome() == "quit"
    assert queue.job(1).state == "running"


def test_quit_asks_nothing_when_nothing_is_left(serve, console):
    ui = console(hosted=serve().name)
    ui.burst("q")
    assert ui.outcome() == "quit"
