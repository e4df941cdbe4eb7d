"""The console on PostgreSQL, with more than one runner."""

import pytest

from tests.support import until

FOREVER = "echo $TUIRUNNER_PROJECT | tr a-z A-Z; exec sleep 600"


@pytest.fixture
def database(on_postgres):
    return "postgres"


@pytest.fixture
def cluster(queue, serve, console):
    """Two runners with a job each. The console hosts the first."""
    for name in ("east", "west"):
        serve(stay=name == "east", runner_name=name, max_workers=1, projects=(name,))
        queue.submit(FOREVER, project=name)
    ui = console(hosted="east")
    ui.see("2/2")
    return ui


def test_each_runner_has_its_row_its_limit_and_its_drain(queue, cluster):
    cluster.type("/project:west", "enter", "enter")
    cluster.see("WEST")
    cluster.burst("5", "j", "l", "3", "enter", "d")
    cluster.see("Drain runner west")
    cluster.press("enter")
    cluster.row("DRAINING", "west", "1 to go")
    runners = [(runner.state, runner.max_workers) for runner in queue.runners()]
    assert runners == [("running", 1), ("draining", 3)]


def test_quitting_stops_no_job_of_another_runner(queue, cluster):
    cluster.burst("q", "c")
    assert cluster.outcome() == "quit"
    assert [job.state for job in queue.jobs()] == ["cancelled", "running"]


def test_a_job_is_held_while_it_is_edited_on_a_shared_store(queue, console):
    queue.submit("echo old")
    ui = console()
    ui.type("e and new")
    assert queue.job(1).state == "blocked"
    ui.press("enter")
    assert (queue.job(1).state, queue.job(1).spec.command) == ("queued", "echo old and new")


def test_a_console_with_no_runner_of_its_own_steers_those_that_are_chosen(
    queue, serve, console, tmp_path
):
    for name in ("east", "west"):
        serve(stay=True, runner_name=name, home=str(tmp_path / name), projects=(name,))
    queue.submit(FOREVER, project="west", name="long")
    ui = console()
    ui.see("RUNNER")
    ui.press("d")
    ui.see("This home has no runner")
    ui.burst("5", "j", "p")
    ui.row("‖ paused", "west")
    assert [runner.paused for runner in queue.runners()] == [False, True]
    ui.press("D")
    ui.see("Drain all 2 runners")
    ui.press("enter")
    until(lambda: [runner.state for runner in queue.runners()] == ["drained", "draining"])
