"""One run of the console on a terminal, which a signal handler or another thread can end."""

import asyncio
import gc
import locale
import os
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from tuirunner.cli.hosting.options import logout_warning
from tuirunner.cli.hosting.terminal import Terminal
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Option
from tuirunner.model.settings import Settings

LOOK_OPTIONS = (
    Option("theme", "NAME", "dark, light, high-contrast, colour-blind or one of your own"),
    Option("ascii", None, "Draw with ASCII only, as where the locale is not UTF-8"),
)

# "closed" is by `close`, or by the loss of the terminal. "failed" is a crash before it was drawn.
Ending = Literal["quit", "background", "closed", "crashed", "failed"]


def exit_status(ending: Ending) -> int:
    return 1 if ending in ("crashed", "failed") else 0


class Session:
    def __init__(
        self,
        terminal: Terminal,
        settings: Settings,
        *,
        read_only: bool = False,
        theme: str | None = None,
        ascii_only: bool = False,
        guide: Callable[[str | None], str] | None = None,
    ) -> None:
        # Imports make little garbage, and looking for it would slow the first paint.
        gc.disable()
        from tuirunner.cli.hosting.terminal_driver import Driver
        from tuirunner.console.app import Console

        self._app = Console(
            settings,
            read_only=read_only,
            theme=theme,
            ascii_only=ascii_only or not _shows_unicode(),
            guide=guide,
            on_ready=self._mounted,
            stop_terminal=terminal.stop_job,
        )
        self._app.driver_class = partial(Driver, terminal)  # type: ignore[assignment]
        self._loop: asyncio.AbstractEventLoop | None = None
        self._drawn = False
        terminal.on_loss = self.close
        self._closing = terminal.lost or terminal.interrupted

    def set_hosted(self, name: str | None) -> None:
        """Names the runner in this process. The header shows it at its next refresh."""
        self._app.hosted = name

    def run(self) -> Ending:
        gc.freeze()
        gc.enable()
        try:
            outcome = self._app.run()
        except Exception:  # noqa: BLE001 - whatever befalls the console, the runner must not suffer
            for line in traceback.format_exc().splitlines():
                say(line)
        else:
            if outcome:
                return outcome
            if self._closing and not self._app.return_code:
                return "closed"
        return "crashed" if self._drawn else "failed"

    def close(self) -> None:
        self._closing = True
        if self._loop:
            with suppress(RuntimeError):  # the loop has been closed
                self._loop.call_soon_threadsafe(self._app.call_later, self._app.exit)

    def _mounted(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._app.call_after_refresh(self._first_drawn)
        if self._closing:
            self.close()

    def _first_drawn(self) -> None:
        self._drawn = True
        if self._app.hosted:
            self._app.spawn(self._warn_of_logout)

    async def _warn_of_logout(self) -> None:
        """Now, because when a link drops there is nobody to tell."""
        if warning := await asyncio.to_thread(logout_warning):
            self._app.announce("Jobs will not outlive this login", warning, "warning")


def _shows_unicode() -> bool:
    # The kernel's own console has UTF-8, but not the glyphs.
    plain = os.environ.get("TERM", "").startswith(("linux", "vt1", "vt2"))
    return locale.getencoding().upper() == "UTF-8" and not plain
