"""What takes long shows how it goes, can be stopped, and holds up nothing else."""

import threading

import pytest

from tuirunner.client.queue import Queue
from tuirunner.model.errors import Interrupted, StoreError

pytestmark = pytest.mark.usefixtures("slow_work")


@pytest.fixture
def stall(monkeypatch):
    """Makes some calls of a method of the queue wait, until they are let go or interrupted."""
    let_go, interrupted = threading.Event(), set()

    def interrupt(queue):
        interrupted.add(queue)
        let_go.set()

    def stall_method(name, when=lambda _: True):
        method = getattr(Queue, name)

        def stalled(queue, target, *args, **options):
            if when(target):
                assert let_go.wait(20)
                if queue in interrupted:
                    interrupted.remove(queue)
                    raise Interrupted("stopped")
            return method(queue, target, *args, **options)

        monkeypatch.setattr(Queue, name, stalled)
        return let_go

    monkeypatch.setattr(Queue, "interrupt", interrupt)
    monkeypatch.setattr("tuirunner.console.data.operations.CHUNK", 1)
    yield stall_method
    let_go.set()


def test_a_change_shows_progress_holds_up_no_key_and_stops_between_steps(queue, console, stall):
    let_go = stall("set_priority", lambda ids: ids == [2])
    queue.submit_many(["true"] * 3)
    ui = console(grouped=False)
    ui.burst("a", "+", "y", "G", "h", "k")
    assert queue.job(3).reason == "held"
    ui.see("Raising… 0:0", "1 of 3", "Esc stop")
    ui.press("escape")
    let_go.set()
    ui.see("Stopped raising after 2 of 3")
    assert [job.priority for job in queue.jobs()] == [10, 10, 0]


def test_what_came_of_slow_work_is_shown_until_the_next_key(queue, console, stall, monkeypatch):
    monkeypatch.setattr("tuirunner.console.data.activity.REMARK_SECONDS", 0)
    let_go = stall("set_priority")
    queue.submit("true")
    ui = console()
    ui.burst("a", "+", "y")
    let_go.set()
    ui.see("Raised 1 job")
    ui.press("j")
    ui.see("s submit")


def test_a_change_that_fails_late_says_so_once_no_dialog_is_open(queue, console, monkeypatch):
    typing = threading.Event()

    def fails(*_):
        assert typing.wait(20)
        raise StoreError("the disk is full")

    monkeypatch.setattr(Queue, "set_priority", fails)
    queue.submit("true")
    ui = console()
    ui.burst("a", "+", "y", "s")
    typing.set()
    ui.until(lambda: not ui.app.activity.progress)
    ui.press("escape")
    ui.see("Raising failed", "the disk is full")


@pytest.mark.parametrize(("key", "found"), [("n", "1 of 1"), ("escape", "1 of 2")])
def test_a_search_hides_the_old_rows_and_stops_at_the_next_key(queue, console, stall, key, found):
    stall("page", lambda selection: selection.match == "e")
    queue.submit_many([{"command": "true", "name": "other"}, "env"])
    ui = console(grouped=False)
    ui.hurry("/", "e")
    ui.see("Searching… 0:0")
    assert "queued" not in ui.line_with("other")
    ui.burst(key)
    ui.see(found)


def test_matches_are_shown_before_they_are_counted(queue, console, stall):
    let_go = stall("count", lambda selection: selection.match)
    queue.submit_many(["e"] * 300 + ["x"])
    ui = console(grouped=False)
    ui.hurry("/", "e", "enter", *"j" * 100)
    ui.see("101 of", "or more, counting… 0:0")
    ui.hurry("G", "h")
    ui.see("Waiting for the store")
    let_go.set()
    ui.see("Held 300")
    ui.see("of 300 ")


@pytest.mark.parametrize("keys", [("", "cyG"), ("cy", "G")], ids=["ending", "ended"])
def test_keys_find_their_job_while_the_list_is_slow_to_drop_one(queue, console, stall, keys):
    queue.submit_many(["true"] * 500)
    ui = console(grouped=False)
    ui.burst("j", *keys[0])
    let_go = stall("page", lambda selection: not selection.states)
    ui.hurry(*keys[1], "k", "h")
    ui.until(lambda: ui.app.activity.key_is_slow or queue.job(500).reason)
    let_go.set()
    ui.burst()
    assert [job.id for job in queue.jobs() if job.reason == "held"] == [500]


def test_marking_all_can_be_stopped_and_the_keys_after_it_are_dropped(queue, console, stall):
    queue.submit("true")
    ui = console()
    stall("ids")
    ui.hurry("a", "c", "y")
    ui.see("Marking… 0:0")
    ui.press("escape")
    ui.see("Stopped")
    assert queue.job(1).state == "queued"
