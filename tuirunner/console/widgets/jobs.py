"""The list of jobs: what runs, what is next, and why the others wait."""

from collections.abc import Iterable, Sequence
from typing import get_args

from tuirunner.console.data.feed import Feed
from tuirunner.console.data.listing import Listing
from tuirunner.console.data.marks import Marks
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import REST, Column, Line, Span, join
from tuirunner.console.widgets.table import Table, centred, widest
from tuirunner.console.words import (
    DOT,
    job_priority,
    job_reason,
    job_state,
    job_time,
    moment,
    under_way,
)
from tuirunner.jobspec.selection import parse_filter
from tuirunner.model.selection import ALL, Order, Selection, as_selection
from tuirunner.model.views import Job
from tuirunner.present.reasons import returned
from tuirunner.present.text import command_text, plain, title

ORDERS: tuple[Order, ...] = get_args(Order)
USAGE_CELLS = 16  # kept free for a job that starts, so that the columns do not jump
LONGEST_CELL = 400  # characters; a command can be far longer than any screen


class JobTable(Table[Job]):
    def __init__(self, monitor: Monitor, caption: str, within: Selection = ALL) -> None:
        super().__init__()
        self._monitor = monitor
        self._caption = caption
        self._within = within
        self._project: str | None = None
        self._widths: dict[str, int] = {}
        self.filter_text = ""
        self.listing = Listing(monitor.backend, within)
        self.cursor = self.listing.cursor
        self.marks = Marks()

    def feeds(self) -> list[Feed]:
        return [self.listing.feed, self.listing.count_feed]

    # Which jobs

    def set_filter(self, text: str) -> None:
        """If the text is no valid filter, this raises BadInput and changes nothing."""
        selection = as_selection(parse_filter(text))
        self.filter_text = text.strip()
        self._widths.clear()
        if self._project and not selection.projects:
            selection = selection._replace(projects=(self._project,))
        if self._within.states:
            selection = selection._replace(states=self._within.states)
        self.listing.show(selection, self.listing.order)

    def set_project(self, name: str | None) -> None:
        if name != self._project:
            self._project = name
            self.set_filter(self.filter_text)

    def sort_next(self) -> None:
        order = ORDERS[(ORDERS.index(self.listing.order) + 1) % len(ORDERS)]
        self.listing.show(self.listing.selection, order)

    # Moving

    def at(self, index: int) -> Job | None:
        return self.listing.at(index)

    def fit_rows(self, rows: int) -> None:
        self.listing.resize(rows)

    async def move(self, rows: int) -> None:
        await self.listing.move(rows)

    async def action_first(self) -> None:
        self.listing.rest()

    # Drawing

    def heading(self) -> Line:
        parts = [[self.title_span(self._caption)]]
        if self._project:
            parts.append(self._monitor.project_label(self._project))
        if self.filter_text:
            parts.append([Span(f"/{plain(self.filter_text)}", "blocked")])
        if self.listing.order != "line":
            parts.append([Span(f"by {self.listing.order}", "muted")])
        if self.marks.count:
            parts.append([Span(f"{self.marks.count:,} marked", "blocked bold")])
        return join(parts, DOT)

    def aside(self) -> Line:
        total = self.listing.total
        if self._searching or not total:
            return []
        place = f"{min(self.cursor.index + 1, total):,} of {total:,}"
        if self.listing.counted:
            return [Span(place, "muted")]
        counting = self.listing.count_feed
        still = under_way(", counting", counting.waited) if counting.slow else []
        return [Span(f"{place} or more", "muted"), *still]

    @property
    def _searching(self) -> bool:
        return not self.listing.loaded and self.listing.feed.slow

    def body(self, width: int, height: int) -> list[Line]:
        if not self._searching:
            return super().body(width, height)
        # The rows that have been read belong to the previous filter, so they are not shown.
        lines = [under_way("Searching", self.listing.feed.waited)]
        return centred(
            lines + [[Span("Esc stops.", "muted")]] * bool(self.filter_text), width, height
        )

    def thumb(self) -> tuple[float, float] | None:
        return None if self._searching else super().thumb()

    def when_empty(self) -> list[Line]:
        if not self.listing.loaded:
            return []
        if self.filter_text or self._project:
            return [[Span("No job matches.", "bold")], [Span("Esc shows them all.", "muted")]]
        if self._within != ALL:
            return [[Span("✓ No job has failed.", "succeeded")]]
        ways = [Span("tuirunner add make test", "accent"), Span(" in a shell", "muted")]
        if not self._monitor.backend.read_only:
            ways = [
                Span("Press ", "muted"),
                Span("s", "accent bold", "s"),
                Span(", or run ", "muted"),
                *ways,
            ]
        return [[Span("No jobs yet.", "bold")], ways]

    def columns(self, items: Sequence[Job]) -> Sequence[Column]:
        def width(title: str, cells: Iterable[Line], least: int, most: int) -> int:
            """A width only ever grows, so that columns keep still while jobs come and go."""
            self._widths[title] = widest(list(cells), self._widths.get(title, least), 500)
            return min(self._widths[title], most)

        room = self.size.width
        ids = width("ID", ([Span(str(job.id))] for job in items), 3, 18)
        projects = width("PROJECT", ([Span(job.project)] for job in items), 7, room // 7)
        what = width("JOB", map(self._what, items), 24, room)
        least = USAGE_CELLS if self._within == ALL else 6
        note = width("NOTE", map(self._note, items), least, room * 3 // 10)
        return (
            Column("ID", ids + 2 * bool(self.marks.count), right=True),
            Column("PROJECT", projects, drop=1),
            Column("STATE", 11),
            Column("PRI", width("PRI", map(job_priority, items), 4, 8), drop=2),
            Column("TIME", width("TIME", map(self._time, items), 5, 8), right=True, drop=3),
            Column("JOB", 14, wants=what + 2),
            Column("NOTE", note, wants=REST),
        )

    def cells(self, item: Job) -> Sequence[Line]:
        marked = item.id in self.marks
        return (
            [Span(f"✓ {item.id}", "blocked bold") if marked else Span(str(item.id), "muted")],
            self._monitor.project_label(item.project),
            job_state(item),
            job_priority(item),
            self._time(item),
            self._what(item),
            self._note(item),
        )

    def _what(self, job: Job) -> Line:
        done_with = job.final and job.state != "failed"
        what = [Span(title(job.spec)[:LONGEST_CELL], "muted" if done_with else "")]
        if job.name and self.size.width >= 100:
            what.append(Span(f"  {plain(command_text(job.spec)[:LONGEST_CELL])}", "muted"))
        return what

    def _time(self, job: Job) -> Line:
        return job_time(job, int(self._monitor.now))

    def _note(self, job: Job) -> Line:
        if reason := job_reason(job, beside_countdown=True):
            style = job.state if job.state in ("blocked", "failed") else "muted"
            return [Span(reason[:LONGEST_CELL], style)]
        if value := returned(job):
            return [Span(plain(value))]
        if job.finished_at and job.final:
            return [Span(f"at {moment(job.finished_at, self._monitor.now)}", "muted")]
        if job.state == "running":
            return self._monitor.usage.cell(job)
        return [Span("next", "queued bold")] if job.id == self.listing.next_to_start else []
