"""Join screenshots of the console into one SVG that plays them in turn.

Most of a screen stays as it is from one frame to the next. So each piece of text or background is
written once, in a group with the others that show in the same frames.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

_MARGIN = 12


class Frame(NamedTuple):
    screenshot: str  # an SVG as Rich writes it
    seconds: float


def animation(frames: Sequence[Frame]) -> str:
    """A viewer that plays no animation shows the first frame."""
    screens = [_Screen(frame.screenshot) for frame in frames]
    first = screens[0]
    classes: dict[str, str] = {}
    groups = []
    # All backgrounds come before any text, which they would otherwise cover.
    for layer in (
        [list(screen.backgrounds(but=first.background)) for screen in screens],
        [list(screen.texts(classes)) for screen in screens],
    ):
        shown_in = defaultdict(set)
        for number, pieces in enumerate(layer):
            for piece in pieces:
                shown_in[piece].add(number)
        together = defaultdict(list)
        for piece, numbers in shown_in.items():
            together[frozenset(numbers)].append(piece)
        groups += [_group(pieces, numbers, frames) for numbers, pieces in together.items()]

    width, height = round(first.width + 2 * _MARGIN), round(first.height + 2 * _MARGIN)
    styles = "".join(f".{name}{{{style}}}" for style, name in classes.items())
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">',
            f"<style>text{{{first.font}}}g rect{{shape-rendering:crispEdges}}{styles}</style>",
            f'<rect width="{width}" height="{height}" rx="10" fill="{first.background}"/>',
            f'<g transform="translate({_MARGIN} {_MARGIN})">',
            *groups,
            "</g></svg>\n",
        ]
    )


def _group(pieces: list[str], shown_in: frozenset[int], frames: Sequence[Frame]) -> str:
    *starts, whole = accumulate((frame.seconds for frame in frames), initial=0.0)
    changes = {
        f"{start / whole:.3g}": "visible" if number in shown_in else "hidden"
        for number, start in enumerate(starts)
        if number == 0 or (number in shown_in) != (number - 1 in shown_in)
    }
    if len(changes) == 1:
        return "".join(pieces)
    return (
        f'<g visibility="{changes["0"]}"><animate attributeName="visibility" dur="{whole:g}s" '
        f'values="{";".join(changes.values())}" keyTimes="{";".join(changes)}" '
        f'calcMode="discrete" repeatCount="indefinite"/>{"".join(pieces)}</g>'
    )


class _Screen:
    def __init__(self, screenshot: str) -> None:
        root = ElementTree.fromstring(screenshot)
        rules = re.findall(r"\.([\w-]+) \{(.*?)\}", root.findtext("{*}style", ""), re.DOTALL)
        self._styles = {name: " ".join(style.split()) for name, style in rules}
        self.font = next(style for name, style in self._styles.items() if name.endswith("matrix"))
        bounds = root.findall(".//{*}clipPath/{*}rect")[0]
        self.width, self.height = float(bounds.attrib["width"]), float(bounds.attrib["height"])
        [terminal] = root.findall("{*}g[@clip-path]")
        self._rects = [rect.attrib for rect in terminal.findall("{*}rect")]
        self._texts = terminal.findall(".//{*}text")
        [(self.background, _)] = Counter(rect["fill"] for rect in self._rects).most_common(1)

    def backgrounds(self, *, but: str) -> Iterator[str]:
        runs: list[tuple[str, str, str, float, float]] = []
        for rect in self._rects:
            row, left = (rect["fill"], rect["y"], rect["height"]), float(rect["x"])
            right = left + float(rect["width"])
            if runs and runs[-1][:3] == row and abs(runs[-1][4] - left) < 1:
                left = runs.pop()[3]
            runs.append((*row, left, right))
        for fill, y, height, left, right in runs:
            if fill != but:
                size = f'width="{right - left:g}" height="{height}"'
                yield f'<rect x="{left:g}" y="{y}" {size} fill="{fill}"/>'

    def texts(self, classes: dict[str, str]) -> Iterator[str]:
        """Rich numbers each screenshot's styles afresh, so `classes` names them for all."""
        for element in self._texts:
            whole = element.text or ""
            if not (text := whole.strip()):
                continue
            cell = float(element.attrib["textLength"]) / len(whole)
            left = float(element.attrib["x"]) + cell * whole.index(text)
            name = classes.setdefault(self._styles[element.attrib["class"]], f"s{len(classes)}")
            place = f'x="{left:g}" y="{element.attrib["y"]}" textLength="{cell * len(text):g}"'
            yield f'<text class="{name}" {place}>{escape(text)}</text>'
