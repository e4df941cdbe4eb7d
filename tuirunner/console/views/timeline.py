"""A row for each worker, coloured by project: who had the machine, and what ended early."""

from collections import Counter, defaultdict
from itertools import groupby
from math import ceil

from tuirunner.console.actions import bindings
from tuirunner.console.data.context import Context
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import Line, Span, fit, join, length, sparkline, spread
from tuirunner.console.views.view import View
from tuirunner.console.widgets.scrolling import Document
from tuirunner.model.units import format_duration
from tuirunner.model.views import Attempt
from tuirunner.present.text import GLYPHS, plain

SPANS = (10, 30, 60, 300, 900, 1800, 3600, 6 * 3600, 86400)
MOST_ATTEMPTS = 2000
FITTED_ATTEMPTS = 60
TICKS = 5
THICKEST = 6  # rows for one worker

Worker = tuple[str, int]  # a runner and a slot
Cell = tuple[str, str]  # a character and its style


class Timeline(Document):
    BINDINGS = bindings("zoom_in zoom_out")

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self._monitor = monitor
        self.span = SPANS[1]
        self._fitted = False  # the first read chooses a span that holds the latest attempts
        self._attempts: list[Attempt] = []
        self.feed: Feed = Feed(monitor.backend, self._load)

    async def _load(self) -> None:
        if not self._fitted:
            latest = await self._monitor.backend.lists.call(
                lambda queue: queue.timeline(SPANS[-1], limit=FITTED_ATTEMPTS)
            )
            now = self._monitor.now
            age = now - min((each.started_at for each in latest), default=now)
            self.span = next((span for span in SPANS[1:] if span >= age), SPANS[-1])
            self._fitted = True
        span = self.span
        self._attempts = await self._monitor.backend.lists.call(
            lambda queue: queue.timeline(span, limit=MOST_ATTEMPTS)
        )

    def action_zoom_in(self) -> None:
        self._zoom(-1)

    def action_zoom_out(self) -> None:
        self._zoom(1)

    def _zoom(self, step: int) -> None:
        self.span = SPANS[max(0, min(SPANS.index(self.span) + step, len(SPANS) - 1))]
        self._fitted = True
        self.feed.reload()

    def heading(self) -> Line:
        return [
            self.title_span("Timeline"),
            Span(f" of the last {format_duration(self.span)}", "muted"),
        ]

    def aside(self) -> Line:
        if len(self._attempts) >= MOST_ATTEMPTS:
            return [Span(f"only the latest {MOST_ATTEMPTS:,} attempts", "blocked")]
        return [Span("✗ failed", "failed"), Span("  ○ cancelled", "cancelled")]

    def lines(self, width: int) -> list[Line]:
        workers: defaultdict[Worker, list[Attempt]] = defaultdict(list)
        for runner in self._monitor.runners:
            workers.update({(runner.name, slot): [] for slot in range(runner.max_workers)})
        for attempt in sorted(self._attempts, key=lambda attempt: attempt.started_at):
            workers[attempt.runner, attempt.slot].append(attempt)
        several = len({runner for runner, _ in workers}) > 1
        labels = {
            worker: f"{plain(worker[0])[-14:]} {worker[1]}" if several else f"worker {worker[1]}"
            for worker in workers
        }
        margin = max(map(len, ["finished", *labels.values()])) + 1
        cells = max(10, width - margin)
        # Cells start at whole multiples of the step, so a bar keeps its shape as it slides left.
        step = self.span / cells
        start = (ceil(int(self._monitor.now + 1) / step) - cells) * step

        def labelled(label: str, line: Line) -> Line:
            return [*fit([Span(label, "muted")], margin), *line]

        lines = [self._legend(start), []]
        height = self.inner_size(*self.size)[1]
        thick = max(1, min(THICKEST, (height - 5) // max(1, len(workers))))
        for worker in sorted(workers):
            bar = self._bar(workers[worker], start, step, cells)
            lines.append(labelled(labels[worker], _spans(bar)))
            plain_bar = _spans([(char if char in "▏·" else " ", style) for char, style in bar])
            lines += [labelled("", plain_bar)] * (thick - 2) + [[]] * (thick > 1)
        finished = Counter(
            int((each.finished_at - start) / step) for each in self._attempts if each.finished_at
        )
        lines.append(labelled("finished", sparkline([finished[n] for n in range(cells)], cells)))
        lines.append(labelled("", self._axis(cells)))
        if mark := self._drain_mark(cells, start, step):
            lines.append(labelled("", mark))
        return lines

    def _bar(self, attempts: list[Attempt], start: float, step: float, cells: int) -> list[Cell]:
        bar: list[Cell] = [("·", "border")] * cells
        marks: dict[int, Cell] = {}
        for attempt in attempts:
            first = max(0, min(cells - 1, int((attempt.started_at - start) / step)))
            last = cells - 1
            if attempt.finished_at is not None:
                last = min(last, int((attempt.finished_at - start) // step))
            if last < first:
                continue
            room, style = last - first + 1, f"{self._monitor.project_style(attempt.project)} badge"
            names = (f"{attempt.job_id} {plain(attempt.project)}", str(attempt.job_id), "")
            name = next(
                each
                for each in names
                if len(each) < max(1, room - 1) and length([Span(each)]) == len(each)
            )
            bar[first : last + 1] = [(char, style) for char in f"▏{name}".ljust(room)]
            if attempt.state in ("failed", "cancelled"):
                marks[last] = GLYPHS[attempt.state], f"{attempt.state} badge bold"
        return [marks.get(n, cell) for n, cell in enumerate(bar)]

    def _legend(self, start: float) -> Line:
        """Each project's share of the time that workers were busy."""
        now = int(self._monitor.now + 1)
        busy: defaultdict[str, float] = defaultdict(float)
        for each in self._attempts:
            busy[each.project] += max(0, (each.finished_at or now) - max(start, each.started_at))
        if not (total := sum(busy.values())):
            return [Span("Nothing has run in this time.", "muted")]
        shares = [
            [
                Span(f" {plain(name)} ", f"{self._monitor.project_style(name)} badge bold"),
                Span(f" {100 * busy[name] / total:.0f}%", "muted"),
            ]
            for name in sorted(busy, key=lambda name: -busy[name])[:20]
        ]
        return join(shares, Span("   "))

    def _axis(self, cells: int) -> Line:
        axis: Line = []
        for tick in range(TICKS):
            ago = format_duration(self.span * (TICKS - tick) / TICKS)
            axis = [*fit(axis, cells * tick // TICKS), Span(f"╰{ago} ago", "muted")]
        return spread(axis, [Span("now╯", "muted")], cells)

    def _drain_mark(self, cells: int, start: float, step: float) -> Line:
        began = max((each.drain_started_at or 0 for each in self._monitor.runners), default=0)
        if began < start:
            return []
        at = min(cells - 1, int((began - start) / step))
        words = "drain began ↑".rjust(at + 1) if at > cells // 2 else " " * at + "↑ drain began"
        return [Span(words, "blocked bold")]


def _spans(cells: list[Cell]) -> Line:
    runs = groupby(cells, key=lambda cell: cell[1])
    return [Span("".join(char for char, _ in run), style) for style, run in runs]


class TimelineView(View):
    tab = "show_timeline"
    hints = "zoom_in zoom_out back submit drain limits"

    def __init__(self, data: Context) -> None:
        super().__init__(data, Timeline(data.monitor))
