"""What can be done to the job or group under the cursor, or to the marked jobs."""

import os
from contextlib import suppress
from functools import partial
from itertools import islice

from tuirunner.client.queue import Queue
from tuirunner.client.terminal_relay import DETACH_KEY, relay
from tuirunner.console.actions import JOB_OPERATIONS, UNDO, Unavailable, bindings
from tuirunner.console.data.activity import Progress
from tuirunner.console.data.context import Context
from tuirunner.console.data.marks import Marks
from tuirunner.console.data.operations import operate, toggle_pause
from tuirunner.console.dialogs.choice import confirm
from tuirunner.console.dialogs.dialog import Step
from tuirunner.console.dialogs.job_forms import (
    open_edit,
    open_group_edit,
    open_submit,
    open_timeout,
)
from tuirunner.console.lines import Line
from tuirunner.console.suspension import lend_terminal
from tuirunner.console.views import group_operations
from tuirunner.console.views.view import View
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.toast import toast
from tuirunner.console.words import NAMED, job_label, job_lines
from tuirunner.keeper.client import Attachment
from tuirunner.model.groups import MARK
from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.outline import Entry, Fold
from tuirunner.model.selection import Selection, as_selection
from tuirunner.model.views import Job
from tuirunner.present.text import command_text, counted

MOST_COPIED = 1000  # terminals limit what a program may put on the clipboard

# These open something for one job, so they take the job under the cursor whatever is marked.
FOR_ONE = ("edit", "log", "details", "submit_copy", "attach", "results", "graph")
NOT_FOR_GROUPS = ("log", "submit_copy", "attach")
FOR_MANY = (*JOB_OPERATIONS, "copy", "pause")
# After these the cursor goes with its job to the job's new place in the list.
REORDERING = ("priority_up", "priority_down", "front")


class JobActions(View):
    """The base of the views in which the keys for jobs work."""

    BINDINGS = bindings(
        "screen.log screen.details screen.results screen.graph edit submit_copy attach", *FOR_MANY
    )

    def __init__(self, data: Context, marks: Marks, *panes: Pane) -> None:
        super().__init__(data, *panes)
        self.marks = marks

    @property
    def entry(self) -> Entry | None:
        """The row under the cursor, as far as the screen knows."""
        raise NotImplementedError

    @property
    def job(self) -> Job | None:
        """On a group's row, its first job in line."""
        return self.entry.job if self.entry else None

    @property
    def heading(self) -> Fold | None:
        return self.entry.heading if self.entry else None

    async def chosen(self) -> Entry | None:
        return self.entry

    def follow(self) -> None:
        """Keep the cursor on the job or group, which has just been moved."""

    @property
    def limit_in_focus(self) -> bool:
        return self.heading is not None

    @property
    def group_name(self) -> str | None:
        return self.job.group if self.job else None

    @property
    def project_name(self) -> str | None:
        return self.job.project if self.job else None

    @property
    def key_name(self) -> str | None:
        return self.job.spec.key if self.job else None

    def objection(self, action: str) -> str | None:
        if action not in FOR_ONE and (action not in FOR_MANY or self.marks.count):
            return None
        if (job := self.job) is None:
            return "No job is selected"
        if action == "results" and not job.group:
            return f"Job {job.id} is in no group"
        if fold := self.heading:
            if action in JOB_OPERATIONS:
                return group_operations.objection_to(self._toggled(action), fold)
            return "Choose one of the group's jobs" if action in NOT_FOR_GROUPS else None
        if action in JOB_OPERATIONS and not (operation := self._toggled(action)).applies_to(job):
            return f"Job {job.id} {operation.refusal(job)}"
        if action == "attach" and not job.spec.interactive:
            return f"Job {job.id} is not interactive: submit one with `interactive` set to true"
        if action == "attach" and job.state != "running":
            return f"Job {job.id} is not running"
        return None

    def reworded(self) -> dict[str, str]:
        words = {name: self._toggled(name).name for name in UNDO}
        return words | (
            {"pause": "resume"} if self.data.monitor.is_paused(self.project_name) else {}
        )

    def _toggled(self, name: str) -> Operation:
        if self.job and self.heading:
            return group_operations.operation_on(name, self.heading, self.job)
        return _toggled(name, [self.job] if self.job else [])

    async def action_edit(self) -> None:
        job = await self.job_for("edit")
        if self.heading:
            open_group_edit(self.data, self.heading.group.name)
        elif job.state == "running":
            open_timeout(self.data, job)
        else:
            await open_edit(self.data, job.id, partial(toast, self.app))

    async def action_attach(self) -> None:
        job_id = (await self.job_for("attach")).id
        with await self.data.backend.writes.call(lambda queue: queue.attach(job_id)) as attachment:
            lend_terminal(self.app, partial(_attach, job_id, attachment))
        self.data.activity.say(
            f"Job {job_id} has ended" if attachment.ended else f"Detached; job {job_id} goes on"
        )

    async def action_submit_copy(self) -> None:
        await open_submit(self.data, None, like=(await self.job_for("submit_copy")).spec)

    async def action_copy(self) -> None:
        jobs = await self._first_jobs(await self._target("copy"), MOST_COPIED + 1)
        if len(jobs) > MOST_COPIED:
            raise Unavailable(f"At most {MOST_COPIED:,} commands can be copied at once")
        self.app.copy_to_clipboard("\n".join(command_text(job.spec) for job in jobs))
        what = f"the command of job {jobs[0].id}" if len(jobs) == 1 else f"{len(jobs):,} commands"
        self.data.activity.say(f"Copied {what}")

    async def action_pause(self) -> None:
        target = await self._target("pause")
        projects = sorted(await self.data.backend.writes.call(lambda queue: queue.counts(target)))
        if not projects:
            raise Unavailable("Those jobs have been discarded")
        await toggle_pause(self.data, *projects)

    async def action_operate(self, name: str) -> None:
        target, marked = await self._target(name), self.marks.count
        if marked:
            jobs = await self._first_jobs(target, NAMED)
            operation = _toggled(name, jobs)
            go = partial(self._change_marked, operation)
            _ask(operation, counted(marked, "marked job"), job_lines(jobs, marked), go)
        elif fold := self.heading:
            await self._operate_on_group(self._toggled(name), fold, target)
        elif job := self.job:
            operation = self._toggled(name)
            go = partial(self._change_one, operation, job)
            if operation.warning:
                _ask(operation, f"job {job.id}", job_lines([job], 1), go)
            else:
                await go()

    async def _operate_on_group(self, operation: Operation, fold: Fold, target: Selection) -> None:
        of_group = f" of {MARK}{fold.group.name}"
        go = partial(self._change_many, operation, target, of_group)
        if operation.name in group_operations.NEED_NO_QUESTION:
            await go()
            return
        some, count = (
            group_operations.targets(operation, fold),
            group_operations.reach(operation, fold),
        )
        jobs = await self.data.backend.writes.call(lambda queue: queue.page(some, limit=NAMED))
        _ask(operation, counted(count) + of_group, job_lines(jobs, count), go)

    async def _target(self, action: str) -> Selection:
        """The marked jobs or, if there are none, what is under the cursor."""
        if self.marks.count:
            return Selection(ids=self.marks.ids)
        subject = (await self.entry_for(action)).subject
        return Selection(groups=(subject,)) if isinstance(subject, str) else as_selection(subject)

    async def _first_jobs(self, target: Selection, most: int) -> list[Job]:
        first = Selection(ids=Ids(islice(target.ids, most))) if target.ids else target
        return await self.data.backend.writes.call(
            lambda queue: list(queue.jobs(first, limit=most))
        )

    async def _change_one(self, operation: Operation, job: Job) -> None:
        change = partial(operate, operation, as_selection(job.id), Progress(operation.doing))
        moved = self.follow if operation.name in REORDERING else None
        changed = await self.data.changes.make(change, before_reload=moved)
        if changed.refusals:
            raise Unavailable(changed.refusals[0])
        self.data.activity.say(f"{operation.did} {job_label(job)}")

    async def _change_marked(self, operation: Operation) -> None:
        await self._change_many(operation, Selection(ids=self.marks.ids))
        self.marks.set(Ids())

    async def _change_many(self, operation: Operation, target: Selection, whose: str = "") -> None:
        def work(queue: Queue, progress: Progress) -> str:
            changed = operate(operation, target, progress, queue)
            said = f"{operation.did} {counted(len(changed.ids), 'job')}{whose}"
            return f"{said}; {changed.refusals[0]}" if changed.refusals else said

        moved = self.follow if whose and operation.name in REORDERING else None
        await self.data.changes.start(operation.doing, work, before_reload=moved)


def _ask(operation: Operation, whom: str, jobs: list[Line], go: Step) -> None:
    confirm(f"{operation.do.capitalize()} {whom}?", jobs, operation.do, go, operation.warning)


def _attach(job_id: int, attachment: Attachment) -> None:
    # The console draws on standard error, so that is sure to be the terminal.
    with suppress(OSError):
        os.write(2, f"Attached to job {job_id}. {DETACH_KEY} goes back.\n".encode())
    relay(attachment, keyboard=0, display=2)


def _toggled(name: str, jobs: list[Job]) -> Operation:
    """The operation with this name, or its opposite if that applies to all of the jobs."""
    undo = UNDO.get(name)
    return undo if undo and jobs and all(map(undo.applies_to, jobs)) else JOB_OPERATIONS[name]
