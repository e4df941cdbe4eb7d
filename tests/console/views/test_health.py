"""What is amiss is in the banner, and the views say more."""

from tests.store.simulation import Clock, PaperRunner
from tuirunner.store.dispatch import channels
from tuirunner.store.jobs.ledger import Ledger


def test_lateness_and_a_lost_runner_show_with_no_runner_live(queue, console, monkeypatch):
    clock = Clock(monkeypatch)
    queue.schedule("[b]ackup", "x", every="1d")
    queue.schedule("weekly", "x", every="1w")
    PaperRunner(runner_name="db1").close()
    clock.advance(25 * 3600)
    ui = console((80, 24))
    ui.row("LATE", "[b]ackup: it fell due while no runner")
    ui.row("LOST", "runner db1 was lost")
    ui.press("6")
    ui.row("■ late", "[b]ackup")
    ui.row("✓ ok", "weekly")
    ui.press("5")
    ui.row("✗ lost", "db1")
    queue.pause_schedule("[b]ackup")
    ui.miss("LATE")


def test_a_fault_is_in_the_banner_and_the_history_follows_what_is_done(queue, console):
    with Ledger(queue._db) as ledger:
        channels.note_fault(ledger, "notify mailto", "db1", "failed: the server refused the login")
    queue.cancel(queue.submit("x"), "[red]wrong branch")
    ui = console((80, 24))
    ui.row("HOOK FAILS", "notify mailto failed: the server refused the login")
    ui.click("History")
    ui.row("cancel", "@", "[red]wrong")
    queue.pause("web")
    ui.row("pause", "web")
    ui.see("1 of 2")
