import sys
from contextlib import ExitStack

import pytest

from tests.support import TUIRUNNER
from tests.terminal.window import OPEN, Window


@pytest.fixture
def window(home):
    """Opens a window on any program. All that it started is ended with the test."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Window(*args, **options))


@pytest.fixture
def console(window, settings):
    """Opens the real command, after running the Python in `fault`, and waits for the screen."""

    def open_console(*args, fault=None, wait=True, **options):
        broken = f"{fault}\nfrom tuirunner.cli.main import main\nmain()"
        command = [sys.executable, "-c", broken] if fault else TUIRUNNER
        opened = window([*command, *map(str, args)], **options)
        if wait:
            opened.wait_for(OPEN)
            opened.family()
        return opened

    return open_console


@pytest.fixture
def shell(window):
    """An interactive shell with job control, in which `tuirunner` is the one under test."""
    opened = window(["bash", "--norc", "--noprofile", "--noediting"], {"PS1": "ready$ "})
    opened.type(f"unset HISTFILE; alias tuirunner='{' '.join(TUIRUNNER)}'\n")
    opened.wait_for("ready$ ")
    return opened
