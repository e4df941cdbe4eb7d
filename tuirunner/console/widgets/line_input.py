"""Textual's `Input`, made safe for any text and exact for keys that were typed ahead."""

import re
from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.highlighter import Highlighter
from rich.text import Text
from textual.binding import BindingType

from tuirunner.console.textual_private import BaseInput

# Given the text so far, it offers whole texts that might be meant.
Completer = Callable[[str], Iterable[str]]

_MARKS = {"\n": "↵"}
_NEXT_WORD = re.compile(r"\s*\S*")


class LineInput(BaseInput):
    """It calls a `Completer` in place of a Textual `Suggester`.

    A suggester answers later, from a worker, so whether a right arrow that was typed ahead takes
    the suggestion would depend on timing. `Input` also sends a suggestion's control codes to the
    terminal.
    """

    DEFAULT_CSS = """
    LineInput {
        position: absolute;
        background-tint: 0% !important;
        background: $background !important;
        & > .input--cursor, & > .input--selection {
            color: $foreground !important;
            background: $background !important;
            text-style: reverse !important;
        }
        & > .input--placeholder, & > .input--suggestion { color: $secondary !important; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("ctrl+b", "cursor_left"),
        ("ctrl+f", "cursor_right"),
        ("alt+left", "cursor_left_word"),
        ("alt+right", "cursor_right_word"),
    ]

    def __init__(
        self, text: str = "", placeholder: str = "", complete: Completer | None = None
    ) -> None:
        self.complete = complete
        super().__init__(text, placeholder, _Display(self), select_on_focus=False, compact=True)
        self.cursor_blink = False  # blinking would write to an idle terminal twice a second

    def on_resize(self) -> None:
        # `Input` scrolls to its cursor only when that moves, and not when it is given its width.
        self.mutate_reactive(LineInput.selection)

    def displayed(self, text: str) -> str:
        """A command that is being edited may hold newlines and control codes."""
        if text.isprintable():
            return text
        return "".join(char if char.isprintable() else _MARKS.get(char, "·") for char in text)

    @property
    def completion(self) -> str:
        """What the right arrow would add."""
        text = self.value
        if not (self.complete and text and self.cursor_at_end and self.selection.is_empty):
            return ""
        meant = (each for each in self.complete(text) if each.startswith(text))
        return next(meant, text)[len(text) :]

    def enter_text(self, text: str) -> None:
        self.replace(text, *self.selection)

    def action_cursor_right(self, select: bool = False) -> None:
        if completion := self.completion:
            self.enter_text(completion)
        else:
            super().action_cursor_right(select)

    def action_end(self, select: bool = False) -> None:
        if completion := self.completion:
            self.enter_text(completion)
        else:
            super().action_end(select)

    def action_cursor_right_word(self, select: bool = False) -> None:
        """Go to the end of the word, as a shell does. `Input` goes to the start of the next."""
        if word := _NEXT_WORD.match(self.value, self.cursor_position):
            self.cursor_position = word.end()


class _Display(Highlighter):
    """`Input` draws whatever its highlighter returns, which lets this replace the text."""

    def __init__(self, line: LineInput) -> None:
        self._line = line

    def highlight(self, text: Text) -> None:
        line = self._line
        text.plain = line.displayed(line.value)
        if line.is_mounted and (completion := line.completion[: line.size.width]):
            style = line.get_component_rich_style("input--suggestion")
            text.append(line.displayed(completion), style)
