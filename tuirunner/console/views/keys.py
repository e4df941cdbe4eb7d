"""Keys: the named limits that jobs share across projects."""

from collections.abc import Sequence

from tuirunner.client.queue import Queue
from tuirunner.console.data.context import Context
from tuirunner.console.lines import Column, Line, Span, meter
from tuirunner.console.views.view import TableView
from tuirunner.console.widgets.running_jobs import RunningJobs
from tuirunner.console.widgets.table import QueueTable, widest
from tuirunner.console.words import tally
from tuirunner.model.views import Key
from tuirunner.present.text import plain

BAR = 20


class KeyTable(QueueTable[Key]):
    caption = "Keys"
    advice = (
        "No job has a key.",
        "A key shares a limit across projects:",
        "tuirunner add --key gpu ./train",
    )

    def read(self, queue: Queue) -> list[Key]:
        return queue.keys()

    def identity(self, item: Key) -> str:
        return item.name

    def columns(self, items: Sequence[Key]) -> Sequence[Column]:
        return (
            Column("KEY", widest([[Span(key.name)] for key in items], 12, 36)),
            Column("IN USE", BAR, drop=1),
            Column("RUNNING", 7, right=True),
            Column("LIMIT", 6, right=True),
            Column("WAITING", 10, right=True),
        )

    def cells(self, item: Key) -> Sequence[Line]:
        full = item.running >= item.limit
        return (
            [Span(plain(item.name), "bold")],
            meter(
                [(min(item.running, item.limit), "blocked" if full else "running")], item.limit, BAR
            ),
            tally(item.running, "running"),
            tally(item.limit),
            tally(item.waiting, "blocked" if full else "queued"),
        )


class KeysView(TableView):
    tab = "show_keys"
    hints = "limits back submit"

    def __init__(self, data: Context) -> None:
        self.table = KeyTable(data.monitor)
        self._jobs = RunningJobs(
            data.monitor, "Jobs that hold it", lambda job: job.spec.key == self.key_name
        )
        super().__init__(data, self.table, self._jobs)

    @property
    def key_name(self) -> str | None:
        return self.table.item.name if self.table.item else None
