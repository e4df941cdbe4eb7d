"""Turning a theme into styles that suit what the terminal can show."""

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

from tuirunner.config.theme import Theme
from tuirunner.console.lines import Span
from tuirunner.present.text import ASCII_GLYPHS, GLYPHS

_ASCII = str.maketrans(
    "".join(GLYPHS.values()) + "▼‖·…─━│┃╭╮╰╯▌▏█▓░▁▂▃▄▅▆▇↑↓←→›▾▸↵├┤┬┴┼•▲",
    "".join(ASCII_GLYPHS.values()) + "v=.~-=|#++++>|##.__..-==^v<>>v>;+++++*^",
)
_CUBE, _GREYS = (0, 95, 135, 175, 215, 255), range(8, 239, 10)
_ATTRIBUTES = {"bold", "italic", "underline", "reverse"}
# What stands in for colour where there is none.
_WITHOUT_COLOUR = {"on_cursor": "reverse", "badge": "reverse", "muted": "dim", "border": "dim"}


class Look(TextualTheme):
    """A Textual theme that can also resolve the words in a `Span`'s style.

    A word is one of the theme's colours, `on_` and a colour for the background, `project` and a
    number, an attribute such as `bold`, or `badge`, which makes the colour before it the
    background.
    """

    def __init__(self, theme: Theme, colour_system: str | None) -> None:
        self.source = theme
        self._colourless = colour_system is None
        colours = {f"project{n}": colour for n, colour in enumerate(theme.projects)}
        colours |= theme.colors
        if colour_system == "256":
            colours = {name: _nearest(colour) for name, colour in colours.items()}
        self._colours = colours
        self._styles: dict[str | Style, Style] = {}
        super().__init__(
            name=f"tuirunner-{theme.name}",
            dark=theme.dark,
            primary=colours["accent"],
            secondary=colours["muted"],
            success=colours["succeeded"],
            warning=colours["blocked"],
            error=colours["failed"],
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
        )

    def strip(self, line: Iterable[Span]) -> Strip:
        """Neighbouring spans of one style are joined, as each change of style sends 40 bytes."""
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
            elif word.startswith("project"):
                number = int(word.removeprefix("project")) % len(self.source.projects)
                ink = self._colours[f"project{number}"]
            else:
                ink = self._colours[word]
        return Style.parse(" ".join([*attributes, ink, "on", paper]))


def _nearest(colour: str) -> str:
    """The nearest of 256 colours. Rich rounds each channel alone, which turns dark greys teal."""
    wanted = Color.parse(colour).rgb
    cube = [min(_CUBE, key=lambda level: abs(level - channel)) for channel in wanted]
    grey = [min(_GREYS, key=lambda level: abs(level - sum(wanted) / 3))] * 3
    red, green, blue = min(cube, grey, key=partial(dist, wanted))
    return Color(red, green, blue).hex


def _same_blank(one: Style, other: Style) -> bool:
    """Whether a space looks the same in both styles."""
    return one.bgcolor == other.bgcolor and not (one.reverse or other.reverse or one.underline)


class AsciiOnly(LineFilter):
    """Replaces what a terminal without Unicode cannot show. Every character keeps its width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(_ascii(text), style) for text, style, _ in segments]


def _ascii(text: str) -> str:
    text = text.translate(_ASCII)
    if text.isascii():
        return text
    return "".join(char if char.isascii() else "?" * cell_len(char) for char in text)
