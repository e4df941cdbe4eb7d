"""What every dialog has."""

from collections.abc import Sequence

from tuirunner.console.keyboard import Step, take
from tuirunner.console.lines import Line, Span
from tuirunner.console.widgets.framed import Framed
from tuirunner.formats.text import plain

SLIVER = 8  # less of the view than this at each side would be only scraps of words


class Dialog(Framed):
    DEFAULT_CSS = "Dialog { layer: dialog; }"

    paper = "on_surface"
    widest = 72
    _in_sight: tuple[float, float] | None = None  # set by content that scrolls

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = plain(title)

    def content(self, width: int, most_rows: int) -> list[Line]:
        """The dialog is as tall as this."""
        raise NotImplementedError

    async def take_key(self, key: str) -> None:
        raise NotImplementedError

    def hints(self) -> Sequence[tuple[str, str]]:
        return [("escape", "close")]

    def paste(self, text: str) -> None:
        pass

    def dismissed(self) -> None:
        pass

    def closed(self) -> None:
        """Called once, however the dialog or the console ends."""

    async def press(self, key: str) -> None:
        if key in ("escape", "ctrl+c"):
            self.dismissed()
            self.app.close_dialog()
        else:
            await self.take_key(key)

    async def accept(self, step: Step | None = None) -> None:
        """Close, and do what the dialog was for."""
        app = self.app
        app.close_dialog()
        if step:
            await take(step)
        if not app.dialog:
            app.keyboard.dialog_accepted()

    @property
    def boxed(self) -> bool:
        return True

    @property
    def active(self) -> bool:
        return True

    def heading(self) -> Line:
        return [Span(self._title, "accent bold")]

    def thumb(self) -> tuple[float, float] | None:
        return self._in_sight

    def on_mount(self) -> None:
        self._fit()

    def redraw(self) -> None:
        self._fit()
        super().redraw()

    def body(self, width: int, height: int) -> list[Line]:
        return self._content

    def _fit(self) -> None:
        screen = self.app.size
        width = self.widest if screen.width - self.widest >= 2 * SLIVER else max(10, screen.width)
        most_rows = max(3, screen.height - 4)
        self._content = self.content(width - 4, most_rows)[:most_rows]
        self.resize_to(width=width, height=len(self._content) + 2)
