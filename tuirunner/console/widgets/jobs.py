"""The list of jobs: what runs, what is next, and why the others wait."""

from collections.abc import Iterable, Sequence
from time import monotonic
from typing import get_args

from tuirunner.console.data import usage
from tuirunner.console.data.feed import Feed
from tuirunner.console.data.listing import Listing
from tuirunner.console.data.marks import Marks
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.labels import Label, group_title, label_alone, label_within
from tuirunner.console.lines import (
    REST,
    Column,
    Grid,
    Line,
    Span,
    clip,
    fit,
    join,
    length,
    text_of,
    tint,
)
from tuirunner.console.widgets.job_cells import NEXT, note_cell, state_cell, time_cell
from tuirunner.console.widgets.table import Table, centred
from tuirunner.console.words import DOT, job_priority, under_way
from tuirunner.jobspec.selection import parse_filter
from tuirunner.model.groups import MARK
from tuirunner.model.outline import Entry
from tuirunner.model.selection import ALL, Order, Selection, as_selection
from tuirunner.present.text import plain

ORDERS: tuple[Order, ...] = get_args(Order)
ROOMY = 110  # from this width bars are longer, and the use of CPU and memory has its own column
OUTPUT_CELLS = 44  # wanted for any running job's latest line, so that its length moves no column
LEAST_TEXT_CELLS = 32  # for the job and its note together, before another column is left out
AMPLE_TEXT_CELLS = 64
SHRINK_AFTER = 10.0
GAP = Span("  ")


class Widths:
    """A column grows at once, but gives up room only after some seconds without a use for it. So
    the columns keep still while jobs come and go."""

    def __init__(self) -> None:
        self._widths: dict[str, tuple[int, float]] = {}  # and when each was last needed

    def of(self, title: str, cells: Iterable[int]) -> int:
        """0 if the column is empty."""
        needed, now = max(cells, default=0), monotonic()
        width, needed_at = self._widths.get(title, (0, now))
        if needed >= width or now - needed_at > SHRINK_AFTER:
            width, _ = self._widths[title] = needed, now
        return width and max(width, len(title))


class JobTable(Table[Entry]):
    def __init__(self, monitor: Monitor, caption: str, within: Selection = ALL) -> None:
        super().__init__()
        self._monitor = monitor
        self._caption = caption
        self._within = within
        self._project: str | None = None
        self._widths = Widths()
        self._rows: dict[int, tuple[list[Line], Label]] = {}  # by `id` of the entries in sight
        self._room = self._text_cells = self._job_cells = self._use_cells = 0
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
        self._widths = Widths()
        if self._project and not selection.projects:
            selection = selection._replace(projects=(self._project,))
        if self._within.states:
            selection = selection._replace(states=self._within.states)
        self.listing.show(selection, self.listing.order, grouped=self.listing.grouped)

    def set_project(self, name: str | None) -> None:
        if name != self._project:
            self._project = name
            self.set_filter(self.filter_text)

    def sort_next(self) -> None:
        order = ORDERS[(ORDERS.index(self.listing.order) + 1) % len(ORDERS)]
        self.listing.show(self.listing.selection, order, grouped=self.listing.grouped)

    def toggle_grouping(self) -> None:
        listing = self.listing
        listing.show(listing.selection, listing.order, grouped=not listing.grouped)

    # Moving

    def at(self, index: int) -> Entry | None:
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
        elif self.listing.can_fold and not self.listing.grouped:
            parts.append([Span("ungrouped", "muted")])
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

    def columns(self, items: Sequence[Entry]) -> Sequence[Column]:
        room = self._room = self.inner_size(*self.size)[0]  # which is slow to ask for each row
        self._rows = {id(item): (self._other_cells(item), self._label(item)) for item in items}
        rows = [cells for cells, _ in self._rows.values()]
        labels = [label for _, label in self._rows.values()]

        def column(at: int, title: str, most: int, drop: int = 0) -> Column:
            width = self._widths.of(title, (length(row[at]) for row in rows))
            return Column(title, min(width, most), right=title in ("ID", "TIME"), drop=drop)

        before = [
            column(0, "ID", 40),
            column(1, "PROJECT", room // 7, drop=2),
            column(2, "STATE", 30),
            column(3, "PRI", 8, drop=3),
            column(4, "TIME", 8, drop=4),
            column(5, "RUNNER", room // 7, drop=3),
            column(6, "GPU", 9, drop=1),
        ]
        pairs = zip(items, rows, strict=True)
        use = self._use_cells = column(7, "USE", len(usage.TITLE)).width
        note = self._widths.of("NOTE", (_cells_for_note(item, row[-1]) for item, row in pairs))
        named = (label for item, label in zip(items, labels, strict=True) if not item.is_heading)
        job = self._widths.of("JOB", (length(label.main) for label in named))
        whole = self._widths.of("whole", (length(label.whole) for label in labels))
        needs = min(job + use + note + 4, AMPLE_TEXT_CELLS)
        columns = (
            *before,
            Column("", min(LEAST_TEXT_CELLS, 1 + room * 2 // 5), wants=REST, needs=needs),
        )
        self._text_cells = Grid(columns, room).widths[len(before)]
        free = self._text_cells - (use and use + 2)
        for_note = note and note + 2
        self._job_cells = max(
            min(job, free - min(for_note, free * 9 // 20)), min(whole, free - for_note), 3
        )
        titles = self._text(
            Label([Span("JOB")], []), [Span(usage.TITLE)] * bool(use), [Span("NOTE")] * bool(note)
        )
        return *before, columns[-1]._replace(title=text_of(titles))

    def cells(self, item: Entry) -> Sequence[Line]:
        (number, *others, use, note), label = self._rows[id(item)]
        if item.is_heading:  # which stands to the left of its jobs' ids
            number = fit(number, self._widths.of("ID", [length(number)]))
        return number, *others, self._text(label, use, note)

    def _text(self, label: Label, use: Line, note: Line) -> Line:
        """The last three columns. A long label takes whatever room its own row's note leaves."""
        column = self._job_cells + (self._use_cells and self._use_cells + 2)
        if use:
            return [*label.fitted(self._job_cells), GAP, *fit(use, self._use_cells), GAP, *note]
        spare = self._text_cells - (length(note) and length(note) + 2)
        wanted = length(label.main if note else label.whole)
        return join([label.fitted(max(column, min(wanted, spare))), note], GAP)

    def _other_cells(self, entry: Entry) -> list[Line]:
        job, monitor, roomy = entry.job, self._monitor, self._room >= ROOMY
        is_running = job.state == "running" and not entry.is_heading
        names_runner = len(monitor.runners) > 1 and not entry.is_heading
        bar = 8 if roomy else 5
        note = note_cell(entry, monitor, bar)
        if self._is_next(entry):
            note = join([NEXT, note], DOT)
        return [
            self._id_cell(entry),
            self._project_cell(entry),
            state_cell(entry, bar),
            [] if entry.heading and job.final else job_priority(job),
            time_cell(entry, int(monitor.now)),
            [Span(plain(job.runner or ""), "muted")] if names_runner else [],
            [Span(plain(",".join(job.gpus)), "running")] if is_running else [],
            monitor.usage.cell(job) if is_running and roomy else [],
            note or (monitor.usage.line(job, processes=False) if is_running and not roomy else []),
        ]

    def _id_cell(self, entry: Entry) -> Line:
        job_id, marks = entry.job.id, self.marks
        if not (fold := entry.heading):
            is_marked = job_id in marks
            return [
                Span(f"✓ {job_id}", "blocked bold") if is_marked else Span(str(job_id), "muted")
            ]
        if job_id in marks and marks.count >= fold.size:
            sign = Span("✓ ", "blocked bold")
        else:
            sign = Span("▾ " if fold.is_open else "▸ ", "accent")
        return clip([sign, Span(plain(MARK + fold.group.name), "bold")], self._name_cells + 2)

    @property
    def _name_cells(self) -> int:
        return min(20, self._room // 9)

    def _project_cell(self, entry: Entry) -> Line:
        project = entry.fold.group.project if entry.fold else None
        if self._project or len(self._monitor.projects) < 2:
            return []
        if project and entry.is_heading:
            return self._monitor.project_label(project)
        return (
            [] if entry.job.project == project else self._monitor.project_label(entry.job.project)
        )

    def _label(self, entry: Entry) -> Label:
        job, fold = entry.job, entry.fold
        if fold and entry.is_heading:
            name = [Span(plain(MARK + fold.group.name) + " ", "bold")]
            title = [*name * (length(name) > self._name_cells + 1), Span(group_title(fold))]
            label = Label(title, [])
        elif fold:
            label = label_within(job.spec, fold)
            label = label._replace(main=[Span("│ ", "border"), *label.main])
        else:
            label = label_alone(job.spec)
        done_with = job.final and job.state != "failed"
        return label._replace(main=tint(label.main, "muted")) if done_with else label

    def _is_next(self, entry: Entry) -> bool:
        if not (job := self.listing.next_to_start):
            return False
        if fold := entry.heading:
            return not fold.is_open and fold.group.name == job.group
        return entry.job.id == job.id


def _cells_for_note(entry: Entry, note: Line) -> int:
    is_output = note and entry.job.state == "running" and not entry.is_heading
    return OUTPUT_CELLS if is_output else length(note)
