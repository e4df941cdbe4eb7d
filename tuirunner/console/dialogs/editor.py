"""One line of text being typed, with a shell's editing keys.

Textual's Input would send the control codes in an edited job's command to the terminal, and it
takes letters and editing keys by different routes, so a fast burst of both can change places.
"""

import re
from collections.abc import Callable, Iterable

from rich.cells import cell_len

from tuirunner.console.lines import Line, Span, fit, tint
from tuirunner.formats.text import plain

_WORD_BEFORE = re.compile(r"\S*\s*$")
_WORD_AFTER = re.compile(r"\s*\S*")
LONGEST_WORD = 200

Completer = Callable[[str], Iterable[str]]


class Editor:
    def __init__(self, text: str = "", complete: Completer | None = None) -> None:
        """`complete` gives whole texts that might be meant by the text so far."""
        self.complete = complete
        self.set(text)

    def set(self, text: str) -> None:
        self.text, self._at = text, len(text)
        self.selected = False  # the next letter replaces it all

    def insert(self, text: str) -> None:
        if self.selected:
            self.set("")
        self.text = self.text[: self._at] + text + self.text[self._at :]
        self._at += len(text)

    @property
    def suggestion(self) -> str:
        """What the right arrow would add."""
        if not (self.complete and self.text and self._at == len(self.text)) or self.selected:
            return ""
        meant = (each for each in self.complete(self.text) if each.startswith(self.text))
        return next(meant, self.text)[len(self.text) :]

    def press(self, key: str) -> None:
        if len(key) == 1 or key == "space":
            self.insert(" " if key == "space" else key)
        elif key in ("right", "end", "ctrl+e") and self.suggestion:
            self.insert(self.suggestion)
        elif (to := self._moves().get(key)) is not None:
            self._at, self.selected = to, False
        elif (to := self._deletions().get(key)) is not None:
            start, stop = (0, len(self.text)) if self.selected else sorted((to, self._at))
            self.set(self.text[:start] + self.text[stop:])
            self._at = start

    def _moves(self) -> dict[str, int]:
        at, end = self._at, len(self.text)
        before = _WORD_BEFORE.search(self.text, max(0, at - LONGEST_WORD), at)
        after = _WORD_AFTER.match(self.text, at)
        return {
            **dict.fromkeys(("left", "ctrl+b"), max(0, at - 1)),
            **dict.fromkeys(("right", "ctrl+f"), min(end, at + 1)),
            **dict.fromkeys(("home", "ctrl+a"), 0),
            **dict.fromkeys(("end", "ctrl+e"), end),
            **dict.fromkeys(("ctrl+left", "alt+left"), before.start() if before else 0),
            **dict.fromkeys(("ctrl+right", "alt+right"), after.end() if after else end),
        }

    def _deletions(self) -> dict[str, int]:
        to = self._moves()
        return {
            "backspace": to["left"],
            "delete": to["right"],
            "ctrl+d": to["right"],
            "ctrl+w": to["ctrl+left"],
            "ctrl+u": to["home"],
            "ctrl+k": to["end"],
        }

    def draw(self, width: int, *, focused: bool = True, placeholder: str = "") -> Line:
        if not focused:
            shown = Span(plain(self.text[: width + 1])) if self.text else Span(placeholder, "muted")
            return fit([shown], width)
        if self.selected and self.text:
            return tint(
                fit([Span(plain(self.text[: width + 1]), "reverse")], width), "on_background"
            )
        before = _shown(self.text[max(0, self._at - width) : self._at])
        while before and cell_len(before) > width - 2:
            before = before[1:]
        after = self.text[self._at : self._at + width]
        rest = _shown(after or self.suggestion[:width] or ("" if self.text else placeholder)) or " "
        style = "" if after else "muted"
        line = [Span(before), Span(rest[0], "reverse"), Span(rest[1:], style)]
        return tint(fit(line, width), "on_background")


def _shown(text: str) -> str:
    """Character by character, so that the cursor is drawn where it is."""
    return "".join(char if char == " " else plain(char).strip() or "·" for char in text)
