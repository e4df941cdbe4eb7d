"""From a theme and a terminal's abilities to styles."""

from collections.abc import Iterable
from functools import partial
from math import dist

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.strip import Strip
from textual.theme import Theme as TextualTheme

from tuirunner.console.lines import Line, Span
from tuirunner.formats.text import ASCII_GLYPHS, GLYPHS, plain
from tuirunner.formats.theme import Theme

_ASCII = str.maketrans(
    "".join(GLYPHS.values()) + "▼‖·…─━│┃╭╮╰╯▌▏█▓░▁▂▃▄▅▆▇↑↓←→›",
    "".join(ASCII_GLYPHS.values()) + "v=.~-=|#++++>|##.__..-==^v<>>",
)
_CUBE, _GREYS = (0, 95, 135, 175, 215, 255), range(8, 239, 10)
_ATTRIBUTES = {"bold", "italic", "underline", "reverse"}
# What stands in for colour where there is none.
_WITHOUT_COLOUR = {"on_cursor": "reverse", "badge": "reverse", "muted": "dim", "border": "dim"}


class Look:
    """Knows the style words: a theme's colours, `on_` a colour, `project0` and so on, attributes,
    and `badge`, which turns the colour before it into the background.
    """

    def __init__(self, theme: Theme, colour_system: str | None) -> None:
        self.theme = theme
        self._colourless = colour_system is None
        self._colours = {f"project{n}": colour for n, colour in enumerate(theme.projects)}
        self._colours |= theme.colors
        if colour_system == "256":
            self._colours = {name: _nearest(colour) for name, colour in self._colours.items()}
        self._styles: dict[str | Style, Style] = {}
        self._project_turns: dict[str, int] = {}

    def project_style(self, name: str) -> str:
        """Projects take the theme's colours in order of first sight, and keep them."""
        turn = self._project_turns.setdefault(name, len(self._project_turns))
        return f"project{turn % len(self.theme.projects)}"

    def project(self, name: str) -> Line:
        return [Span(plain(name), self.project_style(name))]

    def strip(self, line: Iterable[Span]) -> Strip:
        """Runs of one style are joined: each change of style costs the terminal some 40 bytes."""
        segments: list[Segment] = []
        for text, words, _ in line:
            style = self._style(words)
            last = segments[-1].style if segments else None
            if last and (last == style or (text.isspace() and _same_blank(last, style))):
                segments[-1] = Segment(segments[-1].text + text, last)
            elif text:
                segments.append(Segment(text, style))
        return Strip(segments)

    def _style(self, words: str | Style) -> Style:
        if not isinstance(words, str):
            return self._style("") + words
        if words not in self._styles:
            self._styles[words] = self._parse(words.split())
        return self._styles[words]

    def _parse(self, words: list[str]) -> Style:
        if self._colourless:
            words = [_WITHOUT_COLOUR.get(word, word) for word in words]
            kept = [word for word in words if word in _ATTRIBUTES or word == "dim"]
            return Style.parse(" ".join([*kept, "default on default"]))
        ink, paper, attributes = self._colours["text"], self._colours["background"], []
        for word in words:
            if word in _ATTRIBUTES:
                attributes.append(word)
            elif word == "badge":
                ink, paper = self._colours["background"], ink
            elif word.startswith("on_"):
                paper = self._colours[word.removeprefix("on_")]
            else:
                ink = self._colours[word]
        return Style.parse(" ".join([*attributes, ink, "on", paper]))

    def for_textual(self) -> TextualTheme:
        """The same colours, for Textual's toasts."""
        colours = self._colours
        return TextualTheme(
            name=f"tuirunner-{self.theme.name}",
            dark=self.theme.dark,
            primary=colours["accent"],
            success=colours["succeeded"],
            warning=colours["blocked"],
            error=colours["failed"],
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
        )


def _nearest(colour: str) -> str:
    """Of a terminal's 256. Rich rounds each channel apart, which turns dark greys to teal."""
    wanted = Color.parse(colour).rgb
    cube = [min(_CUBE, key=lambda level: abs(level - channel)) for channel in wanted]
    grey = [min(_GREYS, key=lambda level: abs(level - sum(wanted) / 3))] * 3
    red, green, blue = min(cube, grey, key=partial(dist, wanted))
    return Color(red, green, blue).hex


def _same_blank(one: Style, other: Style) -> bool:
    return one.bgcolor == other.bgcolor and not (one.reverse or other.reverse or one.underline)


class AsciiOnly(LineFilter):
    """The last step before a terminal without Unicode. Every character keeps its width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(_ascii(text), style) for text, style, _ in segments]


def _ascii(text: str) -> str:
    text = text.translate(_ASCII)
    if text.isascii():
        return text
    return "".join(char if char.isascii() else "?" * cell_len(char) for char in text)
