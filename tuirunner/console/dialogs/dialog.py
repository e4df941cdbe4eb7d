"""The base of every dialog: a modal screen with a box in its middle."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import isawaitable

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Offset, Region
from textual.message import Message
from textual.screen import ModalScreen
from textual.strip import Strip

from tuirunner.console.lines import Line, Span
from tuirunner.console.textual_private import BaseScreen
from tuirunner.console.widgets.footer import Hints
from tuirunner.console.widgets.line_input import LineInput
from tuirunner.console.widgets.scrolling import Document
from tuirunner.console.widgets.too_small import TooSmall
from tuirunner.present.text import plain

# Something to do in answer to a key. It is finished before the next key is looked at.
Step = Callable[[], Awaitable[object] | None]

# A dialog that would leave fewer cells than this at each side takes the whole width, since only
# scraps of the view's words would show there.
LEAST_MARGIN = 8


async def run_step(step: Step) -> None:
    if isawaitable(result := step()):
        await result


def dialog_keys(actions: dict[str, str]) -> list[BindingType]:
    """Bind keys to actions, ahead of the bindings that an `Input` has for the same keys."""
    return [Binding(keys, action, priority=True) for keys, action in actions.items()]


class Box(Document):
    """The frame of a dialog, with the lines that the dialog gives it."""

    DEFAULT_CSS = "Box { width: 0; height: 0; }"
    backdrop = "on_surface"
    boxed = active = True

    def __init__(
        self,
        title: str,
        on_click: Callable[[int], Awaitable[None]] | None = None,
        on_wheel: Callable[[int], None] | None = None,
    ) -> None:
        super().__init__()
        self._on_click_at, self._on_wheel = on_click, on_wheel
        self.in_sight: tuple[float, float] | None = None  # set by a dialog that scrolls by itself
        self._title = plain(title)
        self.content: list[Line] = []

    def heading(self) -> Line:
        return [Span(self._title, "accent bold")]

    def lines(self, width: int) -> list[Line]:
        return self.content

    def thumb(self) -> tuple[float, float] | None:
        return self.in_sight or super().thumb()

    async def clicked(self, y: int) -> None:
        if self._on_click_at:
            await self._on_click_at(y)

    async def move(self, rows: int) -> None:
        if self._on_wheel:
            self._on_wheel(rows)
        else:
            await super().move(rows)


class Dialog(ModalScreen[None], inherit_bindings=False):
    """What a dialog leads to is passed to `accept`, and not to a callback of `push_screen`.

    Textual runs such a callback later, by which time keys that were typed ahead would have acted.
    """

    DEFAULT_CSS = "Dialog { background: transparent; }"
    BINDINGS = dialog_keys({"escape": "close", "ctrl+c": "discard"})

    widest = 72
    rows_kept_clear = 0  # above the screen's last, for the demo's advice
    line: LineInput | None = None  # where text is typed, if anywhere

    @dataclass
    class ClickedOutside(Message):
        at: Offset

    def __init__(self, box: Box) -> None:
        super().__init__()
        self.box = box
        self._too_small = TooSmall()
        self.ready = asyncio.Event()  # set once it can take keys
        self.accepted = False

    def open(self) -> None:
        self.app.clear_notifications()  # they would cover it
        self.app.push_screen(self)

    def compose(self) -> ComposeResult:
        if self.line:
            self.box.compose_add_child(self.line)
        yield from (self.box, self._too_small)

    def on_mount(self) -> None:
        self.set_focus(self.line or self.box, scroll_visible=False)
        self.redraw()
        self.ready.set()

    def on_click(self, event: events.Click) -> None:
        self.post_message(self.ClickedOutside(event.screen_offset))

    def content(self, width: int, most_rows: int) -> list[Line]:
        """The lines inside the box. If there are more than `most_rows`, the box scrolls."""
        raise NotImplementedError

    def hints(self) -> Hints:
        return [("escape", "close")]

    async def unbound_key(self, key: str) -> None:
        if self.line and len(key) == 1:
            self.line.enter_text(key)

    def paste(self, text: str) -> None:
        """Unlike `Input`, this keeps every line of a paste, since a command may have several."""
        if self.line:
            self.line.enter_text(text.replace("\r\n", "\n").replace("\r", "\n").strip("\n"))

    def action_close(self) -> None:
        self.action_discard()

    def action_discard(self) -> None:
        self.release()
        self.dismiss()

    async def accept(self, step: Step | None = None) -> None:
        """Close, and then do what the dialog was for."""
        self.release()
        self.dismiss()
        if step:
            await run_step(step)
        self.accepted = True

    def release(self) -> None:
        """Give up whatever the dialog holds. It is called however it or the console ends."""

    def render_lines(self, crop: Region) -> list[Strip]:
        """Show the screen below. Textual's own way renders that afresh for every letter typed."""
        below = self.app.screen_stack[0]
        strips = below.strips() if isinstance(below, BaseScreen) else []
        # Just after a resize, the screen below may still have its old size.
        rows = (strips[y] if y < len(strips) else Strip([]) for y in crop.line_range)
        return [row.crop_extend(crop.x, crop.right, self.rich_style) for row in rows]

    def redraw(self) -> None:
        self.fit_box()
        self.box.redraw()
        self._too_small.redraw()

    def fit_box(self) -> None:
        columns, rows = self.app.size
        width = self.widest if columns - self.widest >= 2 * LEAST_MARGIN else max(10, columns)
        most_rows = max(3, rows - 4 - self.rows_kept_clear)
        self.box.styles.margin = 0, 0, self.rows_kept_clear, 0
        self.box.content = self.content(width - 4, most_rows)
        self.box.resize_to(width=width, height=min(most_rows, len(self.box.content)) + 2)

    def place_line(self, x: int, y: int, width: int) -> None:
        """Lay the input over the box, at this distance from the box's top left corner."""
        if self.line:
            self.line.styles.offset = x, y
            self.line.styles.width = max(1, width)
