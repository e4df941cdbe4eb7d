"""The console as a whole: registry, read-only, looks, alerts, and trouble."""

import runpy
import threading
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest
from rich.color import ColorSystem
from textual import events

from tuirunner.client.queue import Queue
from tuirunner.config.theme import load_theme
from tuirunner.console.actions import ACTIONS
from tuirunner.console.data.poller import REST_AFTER
from tuirunner.console.lines import Span
from tuirunner.console.look import Look
from tuirunner.model.errors import StoreError
from tuirunner.model.spec import JobSpec, ScheduleSpec

ROOT = Path(__file__).parents[2]
VIEWS = (*"1i1jCDi", "enter", *"234567")


def styles(ui):
    return [segment.style for strip in ui.strips for segment in strip if segment.style]


@pytest.fixture
def varied(queue, serve):
    serve()
    queue.wait(queue.submit(r"printf '\033[31mcafé 語\n'; exit 1", project="语言"))
    command, matrix = "echo ünï {n}; exec sleep 600", {"n": [1, 2]}
    queue.submit_many([{"command": command, "key": "gpu", "matrix": matrix}])
    queue.add_schedules([ScheduleSpec("backup", JobSpec("true"), every=7200)])


def test_every_action_is_bound_somewhere_to_a_method_that_exists(varied, console):
    ui, bound = console(), set()
    for keys in (["tab"], ["tab"], *([key] for key in VIEWS)):
        ui.burst(*keys)
        for node, binding, *_ in ui.app.screen.active_bindings.values():
            where, _, name = binding.action.partition("(")[0].rpartition(".")
            assert hasattr(ui.app.screen if where else node, f"action_{name}")
            bound.add(binding.id)
    assert bound == set(ACTIONS)


def test_the_manual_has_the_present_keys():
    script = runpy.run_path(ROOT / "scripts/console_docs.py")
    assert script["key_table"]() in script["PAGE"].read_text(), "run scripts/console_docs.py"


def test_help_lists_every_action(console):
    ui = console((200, 60))
    ui.press("?")
    ui.see(*(action.help for action in ACTIONS.values()))
    ui.press("escape")
    ui.miss("Lower the priority")


def test_the_palette_finds_an_action_and_does_it(queue, console):
    queue.submit("true")
    ui = console()
    ui.burst(":", *"hold", "enter")
    assert queue.job(1).reason == "held"
    ui.burst("ctrl+p", *"retry")
    assert "Job 1 is blocked" in ui.row("Retry")
    ui.burst("ctrl+u", *"thm lght", "enter")
    assert ui.app.look.source.name == "light"


def test_read_only_changes_nothing_and_offers_no_key_that_would(queue, settings, console):
    queue.submit("true")
    queue.add_schedules([ScheduleSpec("backup", JobSpec("true"), every=7200)])
    before, files = queue.changes(), set(Path(settings.home).iterdir())
    ui = console((200, 60), read_only=True)
    writing = [action for action in ACTIONS.values() if action.writes]
    for view in ("1", "6"):
        ui.burst(view, *(key for each in writing for key in (each.keys[0], "y")), "T", "x", "k")
        assert ui.app.dialog is None
        assert not any(f" {each.hint} " in ui.lines[-1] for each in writing if each.hint)
    for dialog in "?:":
        ui.burst("1", dialog)
        assert not any(action.help in ui.screen for action in writing)
        ui.burst("escape")
    ui.see("READ-ONLY")
    assert (queue.changes(), set(Path(settings.home).iterdir())) == (before, files)


def test_a_theme_is_switched_live_and_remembered(settings, console):
    ui = console()
    ui.press("T", "T")
    assert ui.app.look.source.name == "light"
    papers = {style.bgcolor.name for style in styles(ui)}
    assert "#fcfcfa" in papers
    assert "#12151c" not in papers
    ui.close()
    assert console().app.look.source.name == "light"
    assert console(theme="colour-blind").app.look.source.name == "colour-blind"
    assert not Path(settings.config_dir, "config.toml").exists()


def test_a_terminal_of_256_colours_gets_the_nearest_shades():
    look = Look(load_theme("dark", None), "256")
    segments = look.strip([Span("row", "on_cursor"), Span("bar", "on_surface"), Span("pane")])
    papers = [each.style.bgcolor.downgrade(ColorSystem.EIGHT_BIT).number for each in segments]
    assert len(set(papers)) == 3
    assert min(papers) >= 232  # the greys


def test_a_bad_theme_is_named_and_the_console_opens(settings, console):
    Path(settings.config_dir, "themes").mkdir(parents=True)
    Path(settings.config_dir, "themes/dark.toml").write_text('[colors]\ntext = "[/]"')
    console().see("Theme not used", "colors.text", "No jobs yet")


def test_ascii_mode_shows_nothing_else(varied, console):
    ui = console(ascii_only=True)
    ui.see("?n?", "> running")
    for keys in (*([key] for key in VIEWS), ["1", "s"], ["escape", "?"], ["escape", "c"]):
        ui.burst(*keys)
        assert ui.screen.isascii()
        assert "?" not in ui.lines[0] + ui.lines[-2]


def test_no_color_means_none_and_the_cursor_still_shows(varied, console, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    ui = console()
    ui.press("G")
    ui.see("café")
    colours = {colour for style in styles(ui) for colour in (style.color, style.bgcolor)}
    assert all(colour is None or colour.is_default for colour in colours)
    row = ui.strips[ui.lines.index(ui.row("✗ failed "))]
    assert any(segment.style.reverse for segment in row)


def test_every_view_survives_a_tiny_screen_which_gets_a_notice(varied, console):
    ui = console((80, 24))
    ui.run(ui.pilot.resize_terminal(20, 5))
    ui.see("Too small")
    ui.burst(*VIEWS, "1", "s", "escape", "?", "escape", ":", "escape", "/")
    for size in ((1, 1), (50, 14), (80, 24)):
        ui.run(ui.pilot.resize_terminal(*size))
        ui.burst("escape", *VIEWS, "1", "s")
    ui.see("Submit", "workers")
    ui.miss("Too small")


@pytest.mark.parametrize("bell", [False, True])
def test_a_failure_and_the_end_of_the_queue_are_announced(queue, serve, settings, console, bell):
    serve()
    queue.submit("exec sleep 600")
    ui = console(settings=settings._replace(bell=bell))
    rings = []
    ui.app.bell = lambda: rings.append(1)
    ui.see("▶ running")
    queue.submit("exit 3", name="flaky")
    ui.see("Failed", "2 flaky: exit 3")
    queue.cancel(1)
    ui.see("Nothing left to run")
    assert len(rings) == 2 * bell


def test_a_toast_waits_for_a_dialog_to_close(queue, serve, console):
    serve()
    ui = console()
    ui.press("s")
    queue.submit("exit 3")
    ui.see("✗ 1 failed")
    ui.press("x")
    assert not ui.app._notifications
    ui.press("escape")
    ui.see("Failed", "1 exit 3: exit 3")


def test_at_rest_the_clocks_move_in_steps_until_a_key_or_a_change(
    queue, serve, console, monkeypatch
):
    monkeypatch.setattr("tuirunner.console.data.poller.TICK_AT_REST", 10**9)
    serve()
    queue.submit("sleep 999")
    ui = console()
    ui.see("▶ running")
    poller = ui.app.poller

    def rest():
        poller._woken_at -= REST_AFTER
        return poller.at_rest

    ui.until(lambda: rest() and poller._tick % 10**9 == 0)
    ui.press("j")
    assert not poller.at_rest
    assert rest()
    queue.submit("true", name="late", hold=True)
    ui.see("late")
    assert not poller.at_rest


def test_the_end_is_not_announced_while_a_retry_is_due(queue, serve, console):
    serve()
    queue.wait([queue.submit("true")])
    queue.submit("sleep 999", retries=1, backoff="1h", timeout=0.5)
    ui = console()
    ui.app.announce = Mock()
    ui.see("◆ 1 scheduled")
    ui.press("s")  # the form's read waits behind the one that decides on the toast
    ui.app.announce.assert_not_called()


def test_no_toast_comes_each_time_that_a_recurring_job_has_run(queue, serve, console):
    serve(max_workers=4)
    queue.add_schedules([ScheduleSpec("backup", JobSpec("exec sleep 600"), every=7200)])
    job_id = queue.run_schedule("backup")
    ui = console()
    toasts = []
    ui.app.announce = lambda title, *_: toasts.append(title)
    ui.see("1/4")
    queue.cancel(job_id)
    ui.see("0/4")
    ui.press("s")  # the form's read waits behind the one that decides on the toast
    assert toasts == []


def test_the_guide_hears_of_actions_once_they_are_done(queue, console):
    queue.submit("true")
    heard, ready = [], []

    def guide(action):
        heard.append(action)
        return f"[hint] after {action}"

    ui = console(guide=guide, on_ready=lambda: ready.append(1))
    ui.see("[hint] after None")
    ui.burst("+", "c", "n", "r", "c", "y")
    ui.see("[hint] after cancel")
    assert (heard, ready) == ([None, "priority_up", "cancel"], [1])


def test_a_form_leaves_the_guides_hint_in_sight(console):
    ui = console((80, 24), guide=lambda _: f"first {'word ' * 20}last")
    ui.press("s")
    ui.see("╭─ Submit", "first word", "word last")
    ui.press("escape", "/")
    ui.until(lambda: "Filter" in ui.lines[-1] and "word last" in ui.lines[-2])


def test_ctrl_z_stops_the_terminal_even_in_a_form(console, monkeypatch):
    stops = []
    ui = console(stop_terminal=lambda: stops.append(1))
    monkeypatch.setattr(ui.app, "suspend", nullcontext)  # there is no terminal to give up
    ui.press("ctrl+l", "s", "ctrl+z")
    assert stops == [1]


def test_it_reconnects_after_the_store_was_away(queue, console, monkeypatch):
    def away(*_):
        raise StoreError(f"the server has gone {'far ' * 40}away: start it")

    ui = console()
    with monkeypatch.context() as patch:
        patch.setattr(Queue, "changes", away)
        ui.see("RECONNECTING", "the server has gone", "start it")
        patch.setattr(Queue, "history", away)
        ui.type("secho meanwhile")
    ui.press("enter")
    ui.row("echo meanwhile", "queued")
    ui.miss("RECONNECTING")


def test_a_crash_prints_no_variables(queue, console, monkeypatch, capsys):
    def broken(*_):
        environment = {"TOKEN": "hunter" + "2"}
        raise ZeroDivisionError(len(environment))

    ui = console()
    monkeypatch.setattr(Queue, "keys", broken)
    ui.hurry("4")
    ui.until(lambda: ui.app.return_code == 1)
    with pytest.raises(ZeroDivisionError):
        ui.close()
    report = capsys.readouterr().err
    assert "ZeroDivisionError" in report
    assert "hunter2" not in report


def test_closing_leaves_no_thread(queue, console):
    before = set(threading.enumerate())
    ui = console()
    ui.type("strue", "enter", "enter")
    ui.close()
    assert set(threading.enumerate()) <= before


def test_keys_work_after_the_terminals_window_has_lost_the_focus(queue, console):
    queue.submit_many(["true"] * 2)
    ui = console(grouped=False)
    ui.app.post_message(events.AppBlur())
    ui.burst()
    ui.burst("j")
    assert ui.job == 2
