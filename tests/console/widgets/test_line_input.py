"""Typing on a line, with every key of a burst sent at once."""

import pytest
from textual import events


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("backspace", "make all ./no"),
        ("ctrl+w", "make all "),
        ("home delete X", "Xake all ./now"),
        ("ctrl+left ctrl+u", "./now"),
        ("ctrl+a ctrl+right ctrl+k space", "make "),
        ("ctrl+b left X ctrl+e Y f5", "make all ./nXowY"),
    ],
)
def test_editing_keys_are_a_shells(console, keys, text):
    ui = console((80, 24))
    ui.type("smake all ./now", *keys.split())
    assert ui.app.dialog.entry.text == text


def test_control_codes_are_not_drawn_and_the_cursor_stays_in_sight(queue, console):
    command = "x" * 100 + "\x1b[2J[red]\x07" + "\n" * 30 + "end"
    queue.submit(command)
    ui = console((80, 24))
    ui.press("e")
    assert ui.row("command", "[2J[red]", "↵end").isprintable()
    ui.burst("ctrl+c", ":")
    ui.app.post_message(events.Paste("a\x1b[2Jb"))
    ui.see("a·[2Jb")


def test_a_suggestion_is_drawn_as_text_and_taken_exactly(queue, console):
    queue.submit("echo \x1b[2J\nmore")
    ui = console((80, 24))
    ui.type("sec")
    ui.see("echo ·[2J↵more")
    ui.burst("right", "enter")
    assert queue.job(2).spec.command == queue.job(1).spec.command
