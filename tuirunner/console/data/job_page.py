"""One screenful of a list of jobs, and one more beyond each edge."""

from typing import NamedTuple, Protocol

from tuirunner.client.queue import Queue
from tuirunner.model.errors import NoSuchJob
from tuirunner.model.outline import Entry, Folds, Subject
from tuirunner.model.selection import ALL, Order, Selection, is_search
from tuirunner.model.views import Job

# Beyond each edge of the screen, a page and this many rows are read. So a key need not wait for the
# store, and the cursor goes this far before more are read.
MARGIN = 10


class WindowRequest(NamedTuple):
    selection: Selection
    order: Order
    folds: Folds | None  # None for a list of the jobs themselves
    top: int
    height: int
    chosen: Subject | None  # what is under the cursor
    follow: bool  # read round the chosen row, wherever in the list it now is


class Window(NamedTuple):
    start: int
    entries: list[Entry]
    total: int | None  # None if counting the matches of a search would be slow
    outside: Entry | None  # the chosen row, if it is not among `entries`
    opened: str | None = None  # a group that had to be opened to reach the chosen job
    next_to_start: Job | None = None


class _Rows(Protocol):
    @property
    def total(self) -> int: ...
    def page(self, offset: int, limit: int) -> list[Entry]: ...
    def position(self, subject: Subject) -> int | None: ...
    def entry(self, subject: Subject) -> Entry | None: ...


class _Jobs(NamedTuple):
    """Rows with no heading among them."""

    queue: Queue
    selection: Selection
    order: Order

    @property
    def total(self) -> int:
        return self.queue.count(self.selection)

    def page(self, offset: int, limit: int) -> list[Entry]:
        jobs = self.queue.page(self.selection, offset=offset, limit=limit, order=self.order)
        return [Entry(job) for job in jobs]

    def position(self, subject: Subject) -> int | None:
        return self.queue.position(int(subject), self.selection, order=self.order)

    def entry(self, subject: Subject) -> Entry | None:
        job = None if isinstance(subject, str) else job_if_stored(subject, self.queue)
        return job and Entry(job)


def job_if_stored(job_id: int, queue: Queue) -> Job | None:
    try:
        return queue.job(job_id)
    except NoSuchJob:
        return None


def read_window(asked: WindowRequest, queue: Queue) -> Window:
    if asked.folds is None:
        window = _read(asked, _Jobs(queue, asked.selection, asked.order))
    else:
        with queue.outline(asked.folds) as outline:
            window = _read(asked, outline)
        hidden = window.outside
        if asked.follow and hidden and hidden.fold and not hidden.is_heading:
            name = hidden.fold.group.name
            with queue.outline({**asked.folds, name: True}) as outline:
                window = _read(asked, outline)._replace(opened=name)
    if (asked.selection, asked.order, window.start) != (ALL, "line", 0):
        return window
    first = queue.page(Selection(states=("queued",)), limit=1)
    return window._replace(next_to_start=first[0] if first else None)


def _read(asked: WindowRequest, rows: _Rows) -> Window:
    beyond = asked.height + MARGIN
    limit = asked.height + 2 * beyond

    def page(top: int) -> tuple[int, list[Entry]]:
        start = max(0, top - beyond)
        return start, rows.page(start, limit)

    def holds_chosen(entries: list[Entry]) -> bool:
        return any(entry.subject == asked.chosen for entry in entries)

    start, entries = page(asked.top)
    if start and not entries:  # the list has shrunk
        start, entries = page(rows.total - asked.height)
    outside = None
    if asked.chosen is not None and not holds_chosen(entries):
        outside = rows.entry(asked.chosen)
        if outside and asked.follow and (place := rows.position(asked.chosen)) is not None:
            start, entries = page(place - asked.height // 2)
    # A short page shows where the list ends, which saves searching it a second time.
    total: int | None = start + len(entries)
    if len(entries) == limit:
        total = None if is_search(asked.selection) else rows.total
    return Window(start, entries, total, None if holds_chosen(entries) else outside)
