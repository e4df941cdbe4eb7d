"""Terminals of every size and kind, and whatever is typed on them."""

import re

import pytest

from tests.support import finished, output, until
from tests.terminal.window import ENTER, OPEN

COLOUR = re.compile(rb"\x1b\[(?:\d+;)*(?:[34][0-8]|9[0-7]|10[0-7])[;m]")


def test_a_resize_to_nearly_nothing_and_back(console, queue):
    queue.submit("true", name="still-here", hold=True)
    window = console(env={"COLUMNS": "80", "LINES": "24"})
    window.resize(20, 5)
    window.wait_for("small")
    window.type("jk")
    window.resize(120, 30)
    window.wait_for(lambda text: "still-here" in text and OPEN in text.splitlines()[29][100:])


@pytest.mark.parametrize(
    ("args", "env", "coloured", "unicode"),
    [
        ([], {"NO_COLOR": "1"}, False, True),
        ([], {"TERM": "xterm", "COLORTERM": ""}, True, True),
        ([], {"LC_ALL": "C"}, True, False),
        (["--ascii", "--theme", "light"], {}, True, False),
    ],
    ids=["NO_COLOR", "TERM=xterm", "LC_ALL=C", "--ascii"],
)
def test_plainer_terminals(console, queue, args, env, coloured, unicode):
    queue.submit(r"printf '\033[31mred-%d café\033[0m\n' 42")
    window = console(*args, env=env)
    window.wait_for(lambda text: "succeeded" in text and "red-42" in text)
    window.type("q")
    assert window.exit_status() == 0
    assert bool(COLOUR.search(window.raw)) == coloured
    assert window.raw.isascii() != unicode


@pytest.mark.parametrize("keys", ["", ENTER], ids=["output", "log"])
def test_of_a_jobs_control_sequences_only_colour_reaches_the_terminal(console, queue, keys):
    dropped = [b"\x1b[3J", b"\x1bc", b"\x1b]0;a title\x07", b"\x1b]52;c;c2VjcmV0\x07"]
    written = b"".join(dropped) + b"\x1b[2Jbegun\rhalf\rwhole\n\x1b[38;5;196mred\x1b[0m plain\n"
    queue.submit(["printf", "%b", "".join(f"\\0{byte:o}" for byte in written)], name="noisy")
    window = console()
    window.type(keys)
    shown = re.compile(r"\n whole +\n red plain")
    window.wait_for(lambda text: shown.search(text) and ("search" in text) == bool(keys))
    assert re.search(rb"38;(5;196|2;255;0;0)[0-9;]*mred", window.raw)
    for unseen in (*dropped, b"\x1b[2J", b"a title", b"c2VjcmV0", b"half"):
        assert unseen not in window.raw


def test_bytes_that_are_not_utf_8_typed(console, queue):
    window = console()
    window.type(b"\xff\xfe\x80\xc3")
    window.type(b"secho caf\xe9 \xc3")
    window.wait_for("echo caf\ufffd")
    window.type(b"\xa9" + ENTER.encode())
    until(queue.count)
    finished(queue, 1)
    assert output(queue, 1).decode() == "caf\ufffd é\n"


def test_keys_typed_before_the_console_has_opened(console, queue):
    window = console(wait=False)
    window.type(f"secho ahead-$((6 * 7)){ENTER}")
    window.wait_for("ahead-42")


def test_a_dumb_terminal_gets_a_line(console):
    window = console(env={"TERM": "dumb"}, wait=False)
    assert window.exit_status() == 2
    assert "needs a terminal" in window.farewell


def test_a_resize_while_a_form_is_open(console, queue):
    window = console()
    window.type("secho kept")
    window.wait_for("echo kept")
    window.resize(30, 8)
    window.wait_for("Too small")
    window.resize(120, 50)
    window.wait_for("matrix")
    window.type("\r")
    window.wait_for("Submitted job 1")


def test_a_change_behind_a_dialog_sends_only_the_lines_that_changed(console, queue):
    queue.submit("true", name="first", hold=True)
    window = console()
    window.type("/")
    window.wait_for("Enter done")
    for name in ("second", "third"):  # by the third, the prompt has long finished opening
        sent = len(window.raw)
        queue.submit("true", name=name, hold=True)
        window.wait_for(name)
    assert b"Dead letters" not in window.raw[sent:]


NEW_OPERATION = """
from tuirunner.client.queue import Queue
from tuirunner.model.operations import OPERATIONS
words = {"name": "park", "do": "park", "did": "Parked", "summary": "Set jobs aside", "key": "K"}
OPERATIONS["park"] = OPERATIONS["hold"]._replace(**words)
Queue.park = Queue.hold"""


def test_a_new_operation_gets_its_key_footer_palette_and_help(console, queue):
    queue.submit("true", delay="1h")
    window = console(fault=NEW_OPERATION)
    window.resize(260, 60)
    window.wait_for("K park")
    for keys, shown in [("?", "Park: set jobs aside"), ("?:park", "Commands"), ("\r", "Parked 1")]:
        window.type(keys)
        window.wait_for(shown)
    assert queue.job(1).reason == "held"
    queue.cancel(1)
    window.type("j")  # any key clears the remark, which hides the footer
    window.wait_for("r retry")
    window.type("K")
    window.wait_for("Job 1 is cancelled")
