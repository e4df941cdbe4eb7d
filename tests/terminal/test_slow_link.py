"""Sequences that arrive in pieces, with a pause between them."""

import pytest
from textual import events

from tests.support import until
from tests.terminal.window import ENTER, ESCAPE, OPEN
from tuirunner.cli.hosting.terminal_input import InputParser


def described(event):
    if isinstance(event, events.Paste):
        return f"paste {event.text}"
    return event.key if isinstance(event, events.Key) else type(event).__name__


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["\x1b[Dj"], ["left", "j"]),
        (["\x1b", "[Dj"], ["escape", "j"]),
        (["\x1b", "OD"], ["escape"]),
        (["\x1b", "[", "1;5D"], ["escape"]),
        (["\x1b", "[<35;12;7M"], ["escape"]),
        (["\x1b", "[6~", "[6~"], ["escape", "left_square_bracket", "6", "tilde"]),
        (["\x1b", "j"], ["escape", "j"]),
        (["\x1b", "["], ["escape", "left_square_bracket"]),
        (["\x1b", "[", "j"], ["escape", "left_square_bracket", "j"]),
        (["a\x1b[", "D"], ["a", "left"]),
        (["\x1b[<35;1", "2;7M"], ["MouseMove"]),
        (["\x1b[", *[""] * 10, "D"], ["D"]),
        (["\x1b", "[200~cy\x1b[201~"], ["escape", "paste cy"]),
        (["\x1b[200~cy\x1b", "[201~j"], ["paste cy", "j"]),
    ],
    ids=repr,
)
def test_pieces_that_come_300_ms_apart(pieces, expected):
    parser, found = InputParser(), []
    for number, piece in enumerate([*pieces, ""]):
        if piece:
            found += parser.feed(piece, number * 0.3)
        found += parser.tick((number + 1) * 0.3)
    assert list(map(described, found)) == expected


def test_an_arrow_key_that_is_cut_in_two_loses_no_text(console, queue):
    no_remarks = "import tuirunner.console.data.activity as a; a.REMARK_SECONDS = 0"
    window = console(fault=no_remarks)  # one would hide the footer for some seconds
    window.type("secho kept")
    window.wait_for(lambda text: "echo kept" in text and OPEN not in text)
    window.type(ESCAPE)
    window.wait_for(OPEN)
    window.type(f"[3~s too{ENTER}")  # as keys, the rest of Delete would open the dead letters
    until(queue.count)
    assert queue.job(1).spec.command == "echo kept too"
    window.wait_for("─ Jobs ─")
