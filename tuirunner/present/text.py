"""The one sanitiser: text from jobs, made safe for a terminal and cut to fit."""

import re

from tuirunner.model.calls import call_text
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import State

GLYPHS: dict[State, str] = {
    "running": "▶",
    "queued": "●",
    "blocked": "■",
    "scheduled": "◆",
    "succeeded": "✓",
    "failed": "✗",
    "cancelled": "○",
}
ASCII_GLYPHS = dict(zip(GLYPHS, ">o#@+x-", strict=True))

TAB_STOP = 8
MAX_CARRIED_COLOURS = 16

# These patterns are not compiled here, so that a verb which prints only ordinary characters does
# not pay for them.
# Controls, line separators, and the marks that reorder the text around them.
_UNSAFE = "\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_COLOUR = r"\x1b\[[0-9;:]{0,64}m"
_OUTPUT_CONTROL = (
    rf"({_COLOUR}"
    r"|(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]?"  # any other control sequence
    r"|(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c]*+[\x07\x9c]?"  # a title, the clipboard
    r"|\x1b[ -/]*+[0-~]?"  # a reset, a character set, the end of a title
    rf"|[{_UNSAFE}])"
)
_LINE_STARTS = ("\r", "\x1b[G", "\x1b[0G", "\x1b[1G")
_RESETS = ("\x1b[m", "\x1b[0m")
_PARAMETER = r'"\$\{([0-9]{1,7})\}"|"\$argv\[([0-9]{1,7})\]"|"\$\{@\}"|\$argv\[1\.\.-1\]'


def plain(text: str) -> str:
    """One line with no colour, and every other control spelled out, so that nothing is hidden."""
    if text.isprintable():
        return text
    return re.sub(f"{_COLOUR}|([{_UNSAFE}])", _spell_out, text)


def _spell_out(match: re.Match[str]) -> str:
    char = match[1] or ""
    if "\ud800" <= char <= "\udfff":
        return "\ufffd"
    return " " if char == "\t" else char.encode("unicode_escape").decode()


def terminal_line(data: bytes) -> str:
    """A line of output with its colour, a progress bar's last state, and no other control."""
    text = data.decode(errors="replace").rstrip("\r\n")
    if text.isprintable():
        return text
    line = _Line()
    for place, piece in enumerate(re.split(_OUTPUT_CONTROL, text)):
        if place % 2:
            line.control(piece)
        elif piece:
            line.write(piece)
    return "".join(line.pieces)


def output_text(data: bytes) -> str:
    """`terminal_line` without the colour."""
    return plain(terminal_line(data))


class _Line:
    """A simple model of one line of a terminal. Text that follows a carriage return replaces the
    whole line, as a progress bar means it to."""

    def __init__(self) -> None:
        self.pieces: list[str] = []  # text and colours
        self.column = 0
        self.returned = False
        self.backspaces = 0

    def control(self, code: str) -> None:
        if code in _LINE_STARTS:
            self.returned = True
        elif code == "\b":
            self.backspaces += 1
        elif code in ("\t", "\n"):
            self.write("")
            self.write(" " * (TAB_STOP - self.column % TAB_STOP if code == "\t" else 1))
        elif code[-1] == "m" and re.fullmatch(_COLOUR, code):
            self.pieces.append(code)

    def write(self, text: str) -> None:
        if self.returned:
            self.pieces = self._colours_in_force(self.pieces)
            self.column = self.backspaces = 0
            self.returned = False
        if self.backspaces:
            self._erase()
        # Short pieces keep the cost of a backspace the same on a line of any length.
        self.pieces += (text[start : start + 256] for start in range(0, len(text), 256))
        self.column += width(text)

    def _erase(self) -> None:
        erased = []
        while self.backspaces and self.pieces:
            erased.append(piece := self.pieces.pop())
            if piece[0] != "\x1b":
                self.column -= width(piece[-self.backspaces :])
                if kept := piece[: -self.backspaces]:
                    self.pieces.append(kept)
                self.backspaces = max(0, self.backspaces - len(piece))
        self.backspaces = 0
        self.pieces += self._colours_in_force(erased[::-1])

    @staticmethod
    def _colours_in_force(pieces: list[str]) -> list[str]:
        colours: list[str] = []
        for piece in pieces:
            if piece in _RESETS:
                colours = [piece]
            elif piece[0] == "\x1b":
                colours.append(piece)
        return colours[-MAX_CARRIED_COLOURS:]


def command_text(spec: JobSpec) -> str:
    """The command as a person would type it, with its values filled in. Not yet safe to show."""
    if spec.call:
        return call_text(spec.call, spec.call_args, spec.call_kwargs)
    if not isinstance(spec.command, str):
        return " ".join(map(_quoted, spec.command))
    if not spec.args:
        return spec.command

    def value(parameter: re.Match[str]) -> str:
        if not (number := parameter[1] or parameter[2]):
            return " ".join(map(_quoted, spec.args))
        given = 1 <= int(number) <= len(spec.args)
        return _quoted(spec.args[int(number) - 1]) if given else parameter[0]

    return re.sub(_PARAMETER, value, spec.command)


def _quoted(word: str) -> str:
    from shlex import quote

    return quote(word)


def title(spec: JobSpec) -> str:
    """What a list calls the job, safe to show."""
    return plain(spec.name or command_text(spec).strip())


def counted(number: int, noun: str = "job") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def width(text: str) -> int:
    """The cells that safe text takes, by the same count as the console's."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, cells: int, ellipsis: str = "…") -> str:
    """Safe text in exactly this many cells: padded with spaces, or cut and marked."""
    cells = max(0, cells)
    if (taken := width(text)) <= cells:
        return text + " " * (cells - taken)
    mark = ellipsis if width(ellipsis) <= cells else ""
    room = cells - width(mark)
    if text.isascii():
        return text[:room] + mark
    from rich.cells import set_cell_size

    return set_cell_size(text, room) + mark


def migrated_text(database: str) -> str:
    return (
        f"this store was migrated to the PostgreSQL database {plain(database)}, and starts no "
        "jobs. Set database_url to use that"
    )
