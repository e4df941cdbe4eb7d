"""A pane with a title, and a box round it where there is room."""

from tuirunner.console.lines import Line, Span, clip, fit, length, tint
from tuirunner.console.widgets.pane import Pane

# On a screen shorter than this, a frame is only a rule along the top.
BOXED_FROM = 30


def part_in_sight(top: int, rows: int, total: int) -> tuple[float, float] | None:
    """Where the scroll bar's thumb starts and ends, or None if every row is in sight."""
    return (top / total, (top + rows) / total) if total > rows else None


class Framed(Pane):
    backdrop = ""  # the style of its background

    def heading(self) -> Line:
        raise NotImplementedError

    def aside(self) -> Line:
        """Text for the right end of the top rule."""
        return []

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def thumb(self) -> tuple[float, float] | None:
        """The part of the whole that is in sight, as fractions, unless all of it is."""
        return None

    @property
    def boxed(self) -> bool:
        return self.app.size.height >= BOXED_FROM

    @property
    def active(self) -> bool:
        return self.screen.focused is self and self.screen.is_active

    @property
    def frame_rows(self) -> int:
        return 2 if self.boxed else 1

    def inner_size(self, width: int, height: int) -> tuple[int, int]:
        return max(1, width - (4 if self.boxed else 2)), max(1, height - self.frame_rows)

    def draw(self, width: int, height: int) -> list[Line]:
        columns, rows = self.inner_size(width, height)
        body = self.body(columns, rows)[:rows]
        body += [[]] * (rows - len(body))
        edge = "accent" if self.active else "border"
        left = [Span("│", edge)] if self.boxed else []
        thumb = self._thumb_rows(rows)
        lines = [self.rule(width, edge)]
        for y, line in enumerate(body):
            right = [Span("┃", "muted")] if y in thumb else left
            lines.append(left + _margins(fit(line, columns), last=self.boxed or not right) + right)
        if self.boxed:
            lines.append([Span(f"╰{'─' * (width - 2)}╯", edge)])
        return [tint(line, self.backdrop) for line in lines] if self.backdrop else lines

    def rule(self, width: int, edge: str) -> Line:
        start, end = ("╭─", "─╮") if self.boxed else ("─", "─")
        room = width - len(start + end)
        heading = [Span(" "), *self.heading(), Span(" ")]
        aside = self.aside()
        aside = clip([Span(" "), *aside, Span(" ")], max(room - length(heading), room * 2 // 3))
        aside = aside if length(aside) > 2 else []
        heading = clip(heading, room - length(aside))
        rule = Span("─" * (room - length(heading) - length(aside)), edge)
        return [Span(start, edge), *heading, rule, *aside, Span(end, edge)]

    def _thumb_rows(self, rows: int) -> range:
        if not (thumb := self.thumb()):
            return range(0)
        size = max(1, min(rows - 1, round((thumb[1] - thumb[0]) * rows)))
        start = rows - size if thumb[1] >= 1 else min(rows - size, int(thumb[0] * rows))
        return range(start, start + size)

    def title_span(self, text: str) -> Span:
        return Span(text, "accent bold" if self.active else "bold")


def _margins(line: Line, *, last: bool) -> Line:
    """Add a cell on each side. The highlight of a selected row covers those too."""
    first = line[0].style if line else ""
    if isinstance(first, str) and first.startswith("on_cursor"):
        return [Span("▌", "on_cursor accent"), *line, Span(" " * last, "on_cursor")]
    return [Span(" "), *line, Span(" " * last)]
