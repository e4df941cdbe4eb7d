"""Giving the terminal to another program, such as the shell or a pager, and taking it back."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from textual.app import App


def lend_terminal(app: App[Any], use: Callable[[], None]) -> None:
    # This is no `with` block, because Textual does not take the terminal back after an exception.
    suspended = ExitStack()
    suspended.enter_context(app.suspend())
    try:
        use()
    finally:
        suspended.close()
