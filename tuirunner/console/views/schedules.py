"""Recurring jobs: how each last went, and when it is next due."""

from collections.abc import Sequence

from tuirunner.client.queue import Queue
from tuirunner.console.actions import bindings
from tuirunner.console.data.context import Context
from tuirunner.console.dialogs.choice import confirm
from tuirunner.console.lines import REST, Column, Line, Span
from tuirunner.console.views.view import TableView
from tuirunner.console.widgets.output import Output
from tuirunner.console.widgets.table import QueueTable, widest
from tuirunner.console.words import DOT, clock, job_state, moment, toned
from tuirunner.model.outline import Entry
from tuirunner.model.views import Job, Schedule
from tuirunner.present.facts import timing
from tuirunner.present.text import command_text, plain


class ScheduleTable(QueueTable[Schedule]):
    caption = "Schedules"
    advice = (
        "There are no schedules.",
        "A schedule submits a job again and again:",
        "tuirunner schedule add backup --cron '30 2 * * *' ./backup",
    )

    def read(self, queue: Queue) -> list[Schedule]:
        return queue.schedules()

    def heading(self) -> Line:
        """It says what is wrong with the selected schedule."""
        trouble = self.item.trouble if self.item else ""
        return [*super().heading(), *([DOT, Span(plain(trouble), "failed")] if trouble else [])]

    def identity(self, item: Schedule) -> str:
        return item.spec.name

    def columns(self, items: Sequence[Schedule]) -> Sequence[Column]:
        return (
            Column("NAME", widest([[Span(each.spec.name)] for each in items], 6, 20)),
            Column("HEALTH", 9),
            Column(
                "PROJECT", widest([[Span(each.spec.job.project)] for each in items], 7, 16), drop=4
            ),
            Column("WHEN", widest([_when(each) for each in items], 6, 32)),
            Column("NEXT", 11),
            Column("AT", 16, drop=5),
            Column("LAST", 11, drop=1),
            Column("LAST SUCCESS", 16, drop=2),
            Column("COMMAND", 14, wants=REST, drop=3),
        )

    def cells(self, item: Schedule) -> Sequence[Line]:
        now = int(self.monitor.now)
        due = Span("ended" if item.ended else "at boot", "muted")
        if item.next_due_at is not None:
            due = Span(f"in {clock(item.next_due_at - now)}", "scheduled")
        if item.paused or item.overdue:
            due = Span("‖ paused", "blocked") if item.paused else Span("overdue", "failed bold")
        return (
            [Span(plain(item.spec.name), "bold")],
            toned(item.health) if item.active or item.health != "ok" else [],
            self.monitor.project_label(item.spec.job.project),
            _when(item),
            [due],
            [] if item.next_due_at is None else [Span(moment(item.next_due_at, now), "muted")],
            job_state(item.last_job) if item.last_job else [Span("never", "muted")],
            [Span(moment(item.last_success_at, now) if item.last_success_at else "never", "muted")],
            [Span(plain(command_text(item.spec.job)[:400]))],
        )


def _when(schedule: Schedule) -> Line:
    return [Span(plain(timing(schedule.spec)))]


class SchedulesView(TableView):
    BINDINGS = bindings("run_schedule pause_schedule remove_schedule screen.log")
    tab = "show_schedules"
    hints = "run_schedule pause_schedule remove_schedule log back"

    def __init__(self, data: Context) -> None:
        self.table = ScheduleTable(data.monitor)
        self._output = Output(data.monitor, self._last_job, without="It has not run yet.")
        super().__init__(data, self.table, self._output)

    def _last_job(self) -> Job | None:
        return self.table.item.last_job if self.table.item else None

    def objection(self, action: str) -> str | None:
        if action.endswith("_schedule") and not self.table.item:
            return "No schedule is selected"
        return "It has not run yet" if action == "log" and not self._last_job() else None

    def reworded(self) -> dict[str, str]:
        return {"pause_schedule": "resume"} if self.table.item and self.table.item.paused else {}

    async def chosen(self) -> Entry | None:
        job = self._last_job()
        return job and Entry(job)

    async def action_run_schedule(self) -> None:
        name = self.table.chosen().spec.name
        job_id = await self.data.changes.make(lambda queue: queue.run_schedule(name))
        self.data.activity.say(f"Submitted job {job_id} for {name}")

    async def action_pause_schedule(self) -> None:
        schedule = self.table.chosen()
        change = Queue.resume_schedule if schedule.paused else Queue.pause_schedule
        await self.data.changes.make(lambda queue: change(queue, schedule.spec.name))
        self.data.activity.say(f"{'Resumed' if schedule.paused else 'Paused'} {schedule.spec.name}")

    def action_remove_schedule(self) -> None:
        schedule = self.table.chosen()
        name = schedule.spec.name

        async def remove() -> None:
            await self.data.changes.make(lambda queue: queue.remove_schedule(name))
            self.data.activity.say(f"Removed {name}")

        question = f"Remove the schedule {name}?"
        confirm(question, [_when(schedule)], "remove", remove, "Its jobs are kept.")
