"""Each project's jobs against its limit, and how far along it is."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil

from tuirunner.console.actions import bindings
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import REST, Column, Line, Span
from tuirunner.console.widgets.table import ListTable, widest
from tuirunner.console.words import clock, outcomes, tally
from tuirunner.model.estimates import times_left
from tuirunner.model.states import FINAL, STATE_OF, State
from tuirunner.model.views import Project, Status
from tuirunner.present.text import counted

EVERY = ""  # the name of the row for all projects, which no project can have
OTHER_COLUMNS = 84  # about how many cells the columns other than the bar need
SHORTEST_BAR = 10
RECENT = 60.0


class ProjectTable(ListTable[Project], can_focus=True):
    BINDINGS = bindings("open")

    def __init__(self, monitor: Monitor, on_choice: Callable[[str | None], None]) -> None:
        super().__init__()
        self._monitor = monitor
        self._on_choice = on_choice
        self._status: Status | None = None
        self._busy_at: dict[str, float] = {}
        self._running_at: dict[str, float] = {}
        self._left: dict[str, float] = {}
        self._ended: dict[str, Counter[State]] = {}  # of the work in hand

    @property
    def project(self) -> str | None:
        return (self.item and self.item.name) or None

    def update(self) -> None:
        """Take the latest status. First come the projects that run jobs, or lately did, and then
        those that have other work.
        """
        status = self._monitor.status
        if status and status is not self._status:
            self._status = status
            self._busy_at |= {each.name: status.now for each in status.projects if each.unfinished}
            running = (each.name for each in status.projects if each.counts["running"])
            self._running_at |= dict.fromkeys(running, status.now)
            lately, times = status.now - RECENT, (self._running_at, self._busy_at)
            projects = sorted(
                status.projects, key=lambda each: [at.get(each.name, 0) < lately for at in times]
            )
            self._left = times_left(projects, status.max_workers)
            self._left[EVERY] = max(self._left.values(), default=0)
            every = Project(EVERY, status.max_workers, status.paused, status.counts, None)
            self._ended = {each.name: self._ended_in(each) for each in projects if each.unfinished}
            if self._ended:
                self._ended[EVERY] = sum(self._ended.values(), Counter[State]())
            self.fill([every, *projects])
            self._on_choice(self.project)

    def _ended_in(self, project: Project) -> Counter[State]:
        lately = self._monitor.progress.get(project.name, {})
        return Counter({STATE_OF[stage]: lately.get(stage, 0) for stage in FINAL})

    def choose(self, index: int) -> None:
        self.cursor.place(index)
        self._on_choice(self.project)

    async def move(self, rows: int) -> None:
        self.choose(self.cursor.index + rows)

    def action_open(self) -> None:
        self.screen.focus_next()

    def identity(self, item: Project) -> str:
        return item.name

    def heading(self) -> Line:
        return [self.title_span("Projects")]

    @property
    def title_rows(self) -> int:
        return int(self.boxed)

    def rule(self, width: int, edge: str) -> Line:
        """On a short screen the columns' titles stand in for the pane's, which saves a row."""
        if self.boxed or not self.titles:
            return super().rule(width, edge)
        return [Span(" "), self.title_span(self.titles[0].text), *self.titles[1:]]

    def aside(self) -> Line:
        hidden = len(self.items) > self.cursor.height
        return [Span(counted(len(self.items) - 1, "project"), "muted")] if hidden else []

    def columns(self, items: Sequence[Project]) -> Sequence[Column]:
        def column(title: str, state: State, drop: int = 0) -> Column:
            digits = len(f"{self.items[0].counts[state]:,}")
            return Column(title, max(len(title), digits), right=True, drop=drop)

        return (
            Column("PROJECT", widest([self._label(item) for item in items], 7, 20), wants=REST),
            Column("RUN", widest([_running(item) for item in items], 3, 11), right=True),
            column("QUEUED", "queued"),
            column("BLOCKED", "blocked"),
            column("SCHEDULED", "scheduled", drop=3),
            column("FAILED", "failed"),
            Column("DONE", self._bar + 5, drop=2),
            Column("LEFT", 7, right=True, drop=1),
        )

    def cells(self, item: Project) -> Sequence[Line]:
        counts, left = item.counts, self._left.get(item.name)
        return (
            self._label(item),
            _running(item),
            tally(counts["queued"], "queued"),
            tally(counts["blocked"], "blocked"),
            tally(counts["scheduled"], "scheduled"),
            tally(counts["failed"], "failed"),
            _progress(self._ended.get(item.name, counts), item.unfinished, self._bar),
            [Span("paused", "blocked")]
            if item.paused
            else [Span(f"~{clock(ceil(left))}" if left else "")],
        )

    @property
    def _bar(self) -> int:
        return max(SHORTEST_BAR, self.size.width - OTHER_COLUMNS)

    def _label(self, item: Project) -> Line:
        return self._monitor.project_label(item.name) if item.name else [Span("all", "bold")]


def _running(project: Project) -> Line:
    running = project.counts["running"]
    full = " bold" if running >= project.limit else ""
    style = f"running{full}" if running else "muted"
    return [Span(str(running), style), Span(f"/{project.limit}", "muted")]


def _progress(ended: Mapping[State, int], unfinished: int, width: int) -> Line:
    done = sum(ended[STATE_OF[stage]] for stage in FINAL)
    if not done + unfinished:
        return []
    share = Span(f" {100 * done // (done + unfinished):3}%", "muted")
    return [*outcomes(ended, unfinished, width), share]
