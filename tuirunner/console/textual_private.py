"""Every use of Textual's private API, so that an upgrade has one place to check.

tests/console/test_textual_private.py fails if one of these names moves, or if another module
uses a private name. pyproject.toml allows only the versions of Textual that have passed it.
"""

import re
import traceback
from typing import IO, TypeVar

from rich.cells import cell_len
from rich.text import Text
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.keys import _character_to_key as key_of_character
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Input

from tuirunner.present.text import plain

__all__ = ["BRACKETED_PASTE_END", "BRACKETED_PASTE_START", "XTermParser", "key_of_character"]

T = TypeVar("T")


class BaseApp(App[T], inherit_bindings=False):
    def crash(self, error: Exception) -> None:
        """End the app and report the exception that is being handled."""
        self._handle_exception(error)

    def remove_toast(self, message: str) -> None:
        for notification in [each for each in self._notifications if each.message == message]:
            del self._notifications[notification]
        self._refresh_notifications()

    def _fatal_error(self) -> None:
        # Textual's own report prints local variables, and those can hold a job's environment.
        self.panic(Text("\n".join(map(plain, traceback.format_exc().splitlines()))))


class BaseScreen(Screen[None], inherit_bindings=False):
    """A screen that stays cheap to update while a dialog is open over it.

    Textual would draw all of it again, and send all of it to the terminal, at each tick of a clock.
    """

    picture: list[Strip] | None = None

    def strips(self) -> list[Strip]:
        """What it shows, for a dialog to use as its background."""
        self.picture = self.picture or self._compositor.render_strips()
        return self.picture

    def _compositor_refresh(self) -> None:
        self.picture = None
        if self.is_active:
            super()._compositor_refresh()
        else:
            changed = self._compositor._dirty_regions
            if changed:
                self.app.screen.refresh(*changed)
            changed.clear()
            self._dirty_widgets.clear()


class BaseDriver(LinuxDriver):
    def write_to(self, file: IO[str]) -> None:
        self._file = file  # type: ignore[assignment]

    def terminal_size(self) -> tuple[int, int]:
        raise NotImplementedError

    def _get_terminal_size(self) -> tuple[int, int]:
        return self.terminal_size()


class BaseInput(Input):
    # As in a shell, only spaces divide words, so that Ctrl+W deletes a whole path or option.
    _WORD_START = re.compile(r"(?<=\s)\S")

    def displayed(self, text: str) -> str:
        """What is drawn for this text. It must have as many characters."""
        raise NotImplementedError

    def _position_to_cell(self, position: int) -> int:
        return cell_len(self.displayed(self.value[:position]))
