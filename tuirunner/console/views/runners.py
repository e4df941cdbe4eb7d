"""The live runners, one or one on each machine of a cluster, and those lost in the last day."""

from collections.abc import Mapping, Sequence

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable, bindings
from tuirunner.console.data.context import Context
from tuirunner.console.lines import REST, Column, Line, Span, meter
from tuirunner.console.views.view import TableView
from tuirunner.console.widgets.running_jobs import RunningJobs
from tuirunner.console.widgets.table import QueueTable, widest
from tuirunner.console.words import clock, toned
from tuirunner.model.health import LostRunner
from tuirunner.model.views import Runner
from tuirunner.present.resources import offered, use_text
from tuirunner.present.text import plain

BAR = 10


class RunnerTable(QueueTable[Runner | LostRunner]):
    caption = "Runners"
    advice = "No runner is live.", "Jobs wait until one starts:", "tuirunner serve --detach"

    _offered: Mapping[str, str] = {}  # the resources that have columns

    def read(self, queue: Queue) -> list[Runner | LostRunner]:
        status = queue.status()
        return [*status.runners, *status.concerns.lost_runners]

    def identity(self, item: Runner | LostRunner) -> tuple[type, str]:
        return type(item), item.name

    def columns(self, items: Sequence[Runner | LostRunner]) -> Sequence[Column]:
        self._offered = offered([item for item in items if isinstance(item, Runner)])
        return (
            Column("RUNNER", widest([self._label(runner) for runner in items], 8, 28)),
            Column("STATE", widest([self._state(runner) for runner in items], 9, 20)),
            Column("WORKERS", BAR + 6),
            *(
                Column(
                    heading.upper(),
                    widest([[Span(heading)], *(self._use(each, name) for each in items)], 4, 18),
                    right=True,
                    drop=1,
                )
                for name, heading in self._offered.items()
            ),
            Column("HOST", widest([[Span(runner.host)] for runner in items], 4, 24), drop=2),
            Column("PID", 7, right=True, drop=3),
            Column("UP", 7, right=True, drop=1),
            Column("VERSION", 7, drop=4),
            Column("TAKES", 14, wants=REST),
        )

    def cells(self, item: Runner | LostRunner) -> Sequence[Line]:
        uses = [self._use(item, name) for name in self._offered]
        if isinstance(item, LostRunner):
            seen = Span(f"seen {clock(self.monitor.now - item.seen_at)} ago", "muted")
            host = Span(plain(item.host), "muted")
            return self._label(item), self._state(item), [seen], *uses, [host], [], [], [], []
        busy = meter([(min(item.running, item.max_workers), "running")], item.max_workers, BAR)
        takes = [
            Span(plain(", ".join(item.projects)) or "any project", "" if item.projects else "muted")
        ]
        if item.given_labels:
            takes.append(Span(f"  [{plain(', '.join(item.given_labels))}]", "scheduled"))
        return (
            self._label(item),
            self._state(item),
            [*busy, Span(f" {item.running}/{item.max_workers}")],
            *uses,
            [Span(plain(item.host), "muted")],
            [Span(str(item.pid), "muted")],
            [Span(clock(self.monitor.now - item.started_at), "muted")],
            [Span(plain(item.version), "muted")],
            takes,
        )

    def _use(self, runner: Runner | LostRunner, name: str) -> Line:
        if isinstance(runner, LostRunner):
            return []
        is_low = name == "memory" and runner.low_memory
        return [Span(use_text(runner, name), "blocked" if is_low else "")]

    def _label(self, runner: Runner | LostRunner) -> Line:
        here = isinstance(runner, Runner) and (
            runner.name == self.monitor.hosted or (runner.is_here and len(self.monitor.runners) > 1)
        )
        return [Span(plain(runner.name), "bold"), Span(" (here)" if here else "", "muted")]

    def _state(self, runner: Runner | LostRunner) -> Line:
        if isinstance(runner, LostRunner):
            return toned("lost")
        if runner.state == "draining":
            deadline = runner.drain_deadline
            left = f" {clock(deadline - self.monitor.now)}" if deadline else ""
            return [Span(f"▼ draining{left}", "blocked")]
        if runner.condition == "paused":
            return [Span("‖ paused", "blocked")]
        return [
            Span("▶ running", "running")
            if runner.state == "running"
            else Span("○ drained", "muted")
        ]


class RunnersView(TableView):
    BINDINGS = bindings("pause_runner screen.drain_all")
    tab = "show_runners"
    hints = "pause_runner drain drain_all limits back submit"

    def __init__(self, data: Context) -> None:
        self.table = RunnerTable(data.monitor)
        self._jobs = RunningJobs(
            data.monitor, "Jobs that it runs", lambda job: job.runner == self.runner_name
        )
        super().__init__(data, self.table, self._jobs)

    @property
    def runner_name(self) -> str | None:
        return self.table.item.name if isinstance(self.table.item, Runner) else None

    def objection(self, action: str) -> str | None:
        if action == "drain_all" and len(self.data.monitor.runners) < 2:
            return "There are not several runners"
        # With a lost runner selected, `d` must not fall back on this home's.
        if action in ("pause_runner", "drain") and not self.runner_name:
            return "No live runner is selected"
        return None

    def reworded(self) -> dict[str, str]:
        is_paused = isinstance(self.table.item, Runner) and self.table.item.paused
        return {"pause_runner": "resume"} if is_paused else {}

    async def action_pause_runner(self) -> None:
        if not isinstance(runner := self.table.item, Runner):
            raise Unavailable(self.objection("pause_runner"))
        change = Queue.resume_runner if runner.paused else Queue.pause_runner
        await self.data.changes.make(lambda queue: change(queue, runner.name))
        self.data.activity.say(f"{'Resumed' if runner.paused else 'Paused'} runner {runner.name}")
