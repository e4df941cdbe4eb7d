"""A pipeline as a graph of what its jobs need, coloured by their states."""

from collections.abc import Sequence
from typing import NamedTuple

from tuirunner.client.queue import Queue
from tuirunner.console import rails
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.labels import group_title, label_alone
from tuirunner.console.lines import REST, Column, Line, Span, length
from tuirunner.console.widgets.job_cells import entry_state, note_cell, state_cell, time_cell
from tuirunner.console.widgets.table import QueueTable, widest
from tuirunner.console.words import DOT
from tuirunner.model.groups import MARK
from tuirunner.model.outline import Entry, Graph, Subject
from tuirunner.model.selection import Selection, as_selection
from tuirunner.model.states import State
from tuirunner.present.text import GLYPHS, counted, plain

_BAR = 5
# A line that several jobs share has the first of these states that any of them is in.
_MOST_TELLING: tuple[State, ...] = (
    *("failed", "cancelled", "running", "queued", "blocked", "scheduled", "succeeded"),
)


class Node(NamedTuple):
    entry: Entry | None  # None for a row that has only lines
    rails: Line


class GraphTable(QueueTable[Node]):
    caption = "Graph"
    advice = "These jobs have been discarded.", "Jobs are linked by what they need:", "--needs ID"

    def __init__(self, monitor: Monitor, start: Entry) -> None:
        """It shows the whole of the entry's group, with the cursor on the entry's job."""
        super().__init__(monitor)
        self._start = start
        self._graph = Graph({}, {}, is_whole=True)

    def read(self, queue: Queue) -> list[Node]:
        job, graph = self._start.job, None
        if job.group:
            graph = queue.graph(Selection(groups=(job.group,)))
        if not graph or not (self._start.is_heading or job.id in graph.entries):
            graph = queue.graph(as_selection(job.id))
        self._graph = graph
        states = {subject: entry_state(entry) for subject, entry in graph.entries.items()}
        return [
            Node(None if node is None else graph.entries[node], [_span(s, states) for s in strokes])
            for node, strokes in rails.draw(graph.parents)
        ]

    def identity(self, item: Node) -> Subject | None:
        return item.entry and item.entry.subject

    def fill(self, items: Sequence[Node]) -> None:
        is_first = not self.loaded
        super().fill(items)
        if is_first:
            subjects = [self.identity(item) for item in items]
            start = self._start.job.id
            self.cursor.place(subjects.index(start) if start in subjects else 0)
        self._leave_empty_row(1)

    async def move(self, rows: int) -> None:
        await super().move(rows)
        self._leave_empty_row(1 if rows > 0 else -1)

    def _leave_empty_row(self, step: int) -> None:
        if self.item and not self.item.entry:
            self.cursor.place(self.cursor.index + step)

    def heading(self) -> Line:
        job = self._start.job
        return [
            *super().heading(),
            DOT,
            Span(plain(MARK + job.group if job.group else f"job {job.id}")),
        ]

    def aside(self) -> Line:
        graph = self._graph
        size = counted(sum(not entry.is_heading for entry in graph.entries.values()))
        if not graph.is_whole:
            return [Span(f"the nearest {size}", "muted")]
        is_linked = any(graph.parents.values()) or not self.loaded
        return [Span(size if is_linked else "nothing here needs another job", "muted")]

    def columns(self, items: Sequence[Node]) -> Sequence[Column]:
        rows, room = [self.cells(item) for item in items], self.size.width

        def width(at: int, least: int, most: int) -> int:
            return widest([row[at] for row in rows], least, most)

        return (
            Column("ID", width(0, 3, 18), right=True),
            Column("", min(room // 3, max(length(item.rails) for item in self.items) - 1)),
            Column("JOB", 14, wants=width(2, 14, room // 2)),
            Column("STATE", width(3, 11, 24)),
            Column("TIME", width(4, 5, 8), right=True, drop=1),
            Column("NOTE", width(5, 4, room // 5), wants=REST, drop=2),
        )

    def cells(self, item: Node) -> Sequence[Line]:
        if not (entry := item.entry):
            return [], item.rails[:-1], [], [], [], []
        label = label_alone(entry.job.spec).main
        if fold := entry.heading:
            label = [
                Span(plain(f"{MARK}{entry.subject} "), "bold"),
                Span(group_title(fold), "muted"),
            ]
        return (
            [] if entry.heading else [Span(str(entry.job.id), "muted")],
            item.rails[:-1],
            label,
            state_cell(entry, _BAR),
            time_cell(entry, int(self.monitor.now)),
            note_cell(entry, self.monitor, _BAR),
        )


def _span(stroke: rails.Stroke[Subject], states: dict[Subject, State]) -> Span:
    found = {states[source] for source in stroke.sources}
    state = min(found, key=_MOST_TELLING.index, default=_MOST_TELLING[-1])
    if not stroke.text:
        return Span(GLYPHS[state], f"{state} bold")
    # A line from a job that has yet to run is dim, so the colour shows how far the work has come.
    return Span(stroke.text, "muted" if state in ("queued", "blocked", "scheduled") else state)
