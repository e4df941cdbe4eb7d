"""What a row calls a job or a group, so that it says how it differs from its neighbours."""

import re
from functools import lru_cache
from typing import NamedTuple

from tuirunner.console.lines import Line, Span, fit, join, length
from tuirunner.jobspec.placeholders import FORMS
from tuirunner.model.outline import Fold
from tuirunner.model.params import EACH
from tuirunner.model.spec import JobSpec
from tuirunner.present.text import command_text, plain

LONGEST_CELL = 400  # characters; a command can be far longer than any screen
_MOST_PARAMS = 20  # of a job, since a table may have thousands of columns
_LEAST_EXTRA = 14
_CUT = "…"
_GAP = Span("  ")
# A percentage, or a count such as 22/36 that is no part of a date, a path or an option.
_SHARE = re.compile(
    r"(?<![\w.+-])(?P<percent>\d{1,3}(?:\.\d+)?) ?%"
    r"|(?<![\w./=-])(?P<done>\d{1,15}) ?/ ?(?P<total>\d{1,15})(?![\w/]|\.\w)"
)
_DRAWN_BAR = re.compile(r"\|[▀-▟#\d ]{3,}\||\[[#=>. -]{5,}\]|[▀-▟━╸╺]{3,}")


class Label(NamedTuple):
    main: Line
    extra: Line  # shown after it, where there is room to spare

    @property
    def whole(self) -> Line:
        return join([self.main, self.extra], _GAP)

    def fitted(self, cells: int) -> Line:
        """A mere scrap of the extra is left out."""
        is_useful = cells >= min(length(self.whole), length(self.main) + _LEAST_EXTRA)
        return fit(self.whole if is_useful else self.main, cells)


def one_line(text: str) -> str:
    """Safe to show, with a mark where each line ends."""
    lines = (line.strip() for line in text.strip()[:LONGEST_CELL].split("\n"))
    return " ↵ ".join(map(plain, filter(None, lines)))


def job_title(spec: JobSpec) -> str:
    return one_line(spec.name or command_text(spec))


def label_alone(spec: JobSpec) -> Label:
    """For a job that is listed with no group above it."""
    command = one_line(command_text(spec))
    if main := _name_and_values(spec.name, spec.params):
        return Label(main, [Span(command, "muted")])
    return Label([Span(command)], [])


def label_within(spec: JobSpec, fold: Fold) -> Label:
    """For a job that is listed under its group, without what the group's row says already."""
    first, last = fold.examples
    shared = set(first.params[:_MOST_PARAMS]).intersection(last.params[:_MOST_PARAMS])
    own = tuple(pair for pair in spec.params[:_MOST_PARAMS] if pair not in shared)
    follows_pattern = _pattern(first, last)[1] and _pattern(first, spec)[1]
    if own and follows_pattern:
        name = None if spec.name == first.name == last.name else spec.name
        return Label(_name_and_values(name, own), [])
    return label_alone(spec._replace(params=own))


def _name_and_values(name: str | None, params: tuple[tuple[str, str], ...]) -> Line:
    values = [
        [Span("" if key == EACH else f"{one_line(key)}=", "muted"), Span(one_line(value))]
        for key, value in params[:_MOST_PARAMS]
        if not (name and value in name)
    ]
    return join([[Span(one_line(name))] if name else [], *values], Span(" "))


def group_title(fold: Fold) -> str:
    """The command that its jobs share, with placeholders where they differ."""
    first, last = fold.examples
    if first.name and first.name == last.name:
        return one_line(first.name)
    pattern, is_whole = _pattern(first, last)
    is_named = first.name and last.name
    if (is_whole and first.params) or not (is_named or pattern == _CUT):
        return pattern
    return f"{job_title(first)} {_CUT} {job_title(last)}"


def _pattern(one: JobSpec, other: JobSpec) -> tuple[str, bool]:
    # A value is quoted only if it needs to be, so quotes would keep two commands from matching.
    texts = (one_line(command_text(spec)).replace("'", "") for spec in (one, other))
    return _shared_text(*texts, one.params[:_MOST_PARAMS], other.params[:_MOST_PARAMS])


@lru_cache(maxsize=256)
def _shared_text(
    one: str, other: str, params: tuple[tuple[str, str], ...], others: tuple[tuple[str, str], ...]
) -> tuple[str, bool]:
    """The text that gives both with their own values filled in, and whether it reaches the end."""
    theirs = dict(others)
    fillings = [
        (form(value), form(theirs[key]), f"{{{'' if key == EACH else one_line(key)}{ending}}}")
        for key, value in params
        for ending, form in FORMS.items()
        if key in theirs and form(value) != form(theirs[key])
    ]
    fillings.sort(key=lambda filling: -len(filling[0] + filling[1]))
    text = ""
    while one or other:
        matches = (f for f in fillings if one.startswith(f[0]) and other.startswith(f[1]))
        same = one[:1] if one[:1] == other[:1] else ""
        mine, its, shown = next(matches, (same, same, same))
        if not shown:
            return text[: text.rfind(" ") + 1] + _CUT, False
        one, other, text = one[len(mine) :], other[len(its) :], text + shown
    return text, True


def latest_line(line: str) -> tuple[str, float | None]:
    """A line of output without any bar that it draws, and how far along it says the job is."""
    text = " ".join(_DRAWN_BAR.sub(" ", plain(line[:LONGEST_CELL])).split())
    for found in _SHARE.finditer(text):
        done, total = float(found["percent"] or found["done"]), float(found["total"] or 100)
        if done <= total > 0:
            return text, done / total
    return text, None
