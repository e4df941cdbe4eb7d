"""Recurring jobs: how each last went, and when it is next due."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable
from tuirunner.console.dialogs.choice import confirm
from tuirunner.console.lines import REST, Column, Line, Span
from tuirunner.console.views.view import View
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.table import FedTable, widest
from tuirunner.console.words import clock, job_state, moment
from tuirunner.formats.facts import timing
from tuirunner.formats.text import command_text, plain
from tuirunner.model.views import Job, Schedule

if TYPE_CHECKING:
    from tuirunner.console.app import Console


class ScheduleTable(FedTable[Schedule]):
    called = "Schedules"
    absent = (
        "There are no schedules.",
        "A schedule submits a job again and again:",
        "tuirunner schedule add backup --cron '30 2 * * *' ./backup",
    )

    def read(self, queue: Queue) -> list[Schedule]:
        return queue.schedules()

    def identity(self, item: Schedule) -> str:
        return item.spec.name

    def columns(self, items: Sequence[Schedule]) -> Sequence[Column]:
        return (
            Column("NAME", widest([[Span(each.spec.name)] for each in items], 6, 20)),
            Column(
                "PROJECT", widest([[Span(each.spec.job.project)] for each in items], 7, 16), drop=2
            ),
            Column("WHEN", widest([_when(each) for each in items], 6, 32)),
            Column("NEXT", 11),
            Column("AT", 16, drop=3),
            Column("LAST", 11),
            Column("COMMAND", 14, wants=REST, drop=1),
        )

    def cells(self, item: Schedule) -> Sequence[Line]:
        now = int(self.app.monitor.now)
        due = Span(f"in {clock(item.next_due - now)}", "scheduled")
        if item.paused or item.overdue:
            due = Span("‖ paused", "blocked") if item.paused else Span("overdue", "failed bold")
        return (
            [Span(plain(item.spec.name), "bold")],
            self.app.look.project(item.spec.job.project),
            _when(item),
            [due],
            [] if item.paused else [Span(moment(item.next_due, now), "muted")],
            job_state(item.last_job) if item.last_job else [Span("never", "muted")],
            [Span(plain(command_text(item.spec.job)[:400]))],
        )


def _when(schedule: Schedule) -> Line:
    return [Span(plain(timing(schedule.spec)))]


class SchedulesView(View):
    tab = "show_schedules"
    hints = "run_schedule pause_schedule remove_schedule log back"

    def __init__(self, app: "Console") -> None:
        self.table = ScheduleTable(app)
        self._output = Output(app, self._last_job, without="It has not run yet.")
        super().__init__(self.table, self._output)

    def _last_job(self) -> Job | None:
        return self.table.item.last_job if self.table.item else None

    def arrange_panes(self) -> None:
        self.show_below(self.table, self._output)

    def objection(self, action: str) -> str | None:
        if action.endswith("_schedule") and not self.table.item:
            return "No schedule is selected"
        return "It has not run yet" if action == "log" and not self._last_job() else None

    def reworded(self) -> Mapping[str, str]:
        return {"pause_schedule": "resume"} if self.table.item and self.table.item.paused else {}

    async def do_log(self) -> None:
        if not (job := self._last_job()):
            raise Unavailable(self.objection("log"))
        await self.app.commands.show_log(job)

    async def do_run_schedule(self) -> None:
        name = self.table.chosen().spec.name
        job_id = await self.app.changes.make(lambda queue: queue.run_schedule(name))
        self.app.say(f"Submitted job {job_id} for {name}")

    async def do_pause_schedule(self) -> None:
        schedule = self.table.chosen()
        change = Queue.resume_schedule if schedule.paused else Queue.pause_schedule
        await self.app.changes.make(lambda queue: change(queue, schedule.spec.name))
        self.app.say(f"{'Resumed' if schedule.paused else 'Paused'} {schedule.spec.name}")

    async def do_remove_schedule(self) -> None:
        schedule = self.table.chosen()
        name = schedule.spec.name

        async def remove() -> None:
            await self.app.changes.make(lambda queue: queue.remove_schedule(name))
            self.app.say(f"Removed {name}")

        question = f"Remove the schedule {name}?"
        await confirm(self.app, question, [_when(schedule)], "Remove", remove, "Its jobs are kept.")
