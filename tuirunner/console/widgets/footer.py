"""The bottom of the screen: the keys that work now, or news of what was just done.

This is not Textual's `Footer`, which mounts a new widget for every key whenever the bindings
change. That took five times as long as handling a key and painting its result, and here the keys
change as the cursor moves from job to job. It also cuts a hint in two where the room ends.
"""

from collections.abc import Sequence
from time import monotonic

from tuirunner.console.data.activity import Activity, Progress
from tuirunner.console.lines import Line, Span, fit, length, meter, spread, tint, wrap
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.words import hint, under_way
from tuirunner.present.text import plain

Hints = Sequence[tuple[str, str]]  # keys, each with its word

ALWAYS_SHOWN = 2  # the last of a view's hints, which are help and quit


class Footer(Pane):
    DEFAULT_CSS = "Footer { height: 1; }"

    def __init__(self, activity: Activity, *, read_only: bool) -> None:
        super().__init__()
        self._activity = activity
        self._mode = [Span(" READ-ONLY ", "blocked badge bold")] if read_only else []
        self.guidance = ""  # the demo's advice on what to try next
        self.hints: Hints = ()  # the most useful first
        self.for_dialog = False

    def draw(self, width: int, height: int) -> list[Line]:
        lines = []
        if self.guidance:
            for row, line in enumerate(wrap(self.guidance, width - 4, "bold")):
                lines.append(fit([Span("   " if row else " › ", "accent bold"), *line], width))
        lines.append(self._bar(width))
        self.resize_to(height=len(lines))
        return [tint(line, "on_surface") for line in lines]

    def _bar(self, width: int) -> Line:
        activity = self._activity
        if activity.key_is_slow:
            line = under_way(f" {activity.key_doing}", monotonic() - activity.key_began)
            return spread(line, hint("escape", "stop"), width)
        if self.for_dialog:
            return fit(_joined(self.hints), width)
        if remark := activity.remark:
            return spread([Span(f" {plain(remark[0])}", f"{remark[1]} bold")], self._mode, width)
        if activity.progress:
            return spread(_progress(activity.progress, width), hint("escape", "stop"), width)
        left: Line = []
        right = _joined(self.hints[-ALWAYS_SHOWN:]) + self._mode
        room = width - length(right)
        for key, word in self.hints[:-ALWAYS_SHOWN]:
            addition = hint(key, word)
            if (room := room - length(addition)) < 0:
                break
            left += addition
        return spread(left, right, width)


def _joined(hints: Hints) -> Line:
    return [span for key, word in hints for span in hint(key, word)]


def _progress(progress: Progress, width: int) -> Line:
    line = [*under_way(f" {progress.doing}", monotonic() - progress.began), Span("  ")]
    if progress.total:
        line += meter([(progress.done, "accent")], progress.total, width // 4)
        line.append(Span(f" {progress.done:,} of {progress.total:,}"))
    elif progress.done:
        line.append(Span(f"{progress.done:,}"))
    return line
