"""What can be done to the job under the cursor, or to the marked jobs."""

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
from tuirunner.console.dialogs.job_forms import open_edit, open_submit, open_timeout
from tuirunner.console.suspension import lend_terminal
from tuirunner.console.views.view import View
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.toast import toast
from tuirunner.console.words import NAMED, job_label, job_lines
from tuirunner.keeper.client import Attachment
from tuirunner.model.ids import Ids
from tuirunner.model.operations import Operation
from tuirunner.model.selection import Selection
from tuirunner.model.views import Job
from tuirunner.present.text import command_text, counted

MOST_COPIED = 1000  # terminals limit what a program may put on the clipboard

# These open something for one job, so they take the job under the cursor whatever is marked.
FOR_ONE = ("edit", "log", "details", "submit_copy", "attach")
FOR_MANY = (*JOB_OPERATIONS, "copy", "pause")
# After these the cursor goes with its job to the job's new place in the list.
REORDERING = ("priority_up", "priority_down", "front")


class JobActions(View):
    """The base of the views in which the keys for jobs work."""

    BINDINGS = bindings("screen.log screen.details edit submit_copy attach", *FOR_MANY)

    def __init__(self, data: Context, marks: Marks, *panes: Pane) -> None:
        super().__init__(data, *panes)
        self.marks = marks

    @property
    def job(self) -> Job | None:
        """The job under the cursor, as far as the screen knows."""
        raise NotImplementedError

    def follow_job(self) -> None:
        """Keep the cursor on the job, which has just been moved."""

    @property
    def limit_in_focus(self) -> bool:
        return False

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
        if action in JOB_OPERATIONS and not (operation := _toggled(action, [job])).applies_to(job):
            return f"Job {job.id} {operation.refusal(job)}"
        if action == "attach" and not job.spec.interactive:
            return f"Job {job.id} is not interactive: submit one with `interactive` set to true"
        if action == "attach" and job.state != "running":
            return f"Job {job.id} is not running"
        return None

    def reworded(self) -> dict[str, str]:
        job, paused = self.job, self.data.monitor.is_paused(self.project_name)
        words = {name: undo.name for name, undo in UNDO.items() if job and undo.applies_to(job)}
        return words | ({"pause": "resume"} if paused else {})

    async def action_edit(self) -> None:
        if (job := await self.job_for("edit")).state == "running":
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
        if self.marks.count > MOST_COPIED:
            raise Unavailable(f"At most {MOST_COPIED:,} commands can be copied at once")
        jobs = await self._first_jobs("copy", MOST_COPIED)
        self.app.copy_to_clipboard("\n".join(command_text(job.spec) for job in jobs))
        what = f"the command of job {jobs[0].id}" if len(jobs) == 1 else f"{len(jobs):,} commands"
        self.data.activity.say(f"Copied {what}")

    async def action_pause(self) -> None:
        if self.marks.count:
            marked, writes = Selection(ids=self.marks.ids), self.data.backend.writes
            projects = sorted(await writes.call(lambda queue: queue.counts(marked)))
        else:
            projects = [(await self.job_for("pause")).project]
        if not projects:
            raise Unavailable("The marked jobs have been discarded")
        await toggle_pause(self.data, *projects)

    async def action_operate(self, name: str) -> None:
        jobs = await self._first_jobs(name, NAMED)
        operation, marked = _toggled(name, jobs), self.marks.count
        if marked:
            whom, go = counted(marked, "marked job"), partial(self._change_marked, operation)
        else:
            whom, go = f"job {jobs[0].id}", partial(self._change_one, operation, jobs[0])
        if marked or operation.warning:
            question = f"{operation.do.capitalize()} {whom}?"
            confirm(question, job_lines(jobs, marked), operation.do, go, operation.warning)
        else:
            await go()

    async def _first_jobs(self, action: str, most: int) -> list[Job]:
        """The first few marked jobs, or the job under the cursor if none is marked."""
        if not self.marks.count:
            return [await self.job_for(action)]
        first = Selection(ids=Ids(islice(self.marks.ids, most)))
        return await self.data.backend.writes.call(lambda queue: list(queue.jobs(first)))

    async def _change_one(self, operation: Operation, job: Job) -> None:
        change = partial(operate, operation, Ids([job.id]), Progress(operation.doing))
        moved = self.follow_job if operation.name in REORDERING else None
        changed = await self.data.changes.make(change, before_reload=moved)
        if changed.refusals:
            raise Unavailable(changed.refusals[0])
        self.data.activity.say(f"{operation.did} {job_label(job)}")

    async def _change_marked(self, operation: Operation) -> None:
        ids = self.marks.ids

        def work(queue: Queue, progress: Progress) -> str:
            changed = operate(operation, ids, progress, queue)
            said = f"{operation.did} {counted(len(changed.ids), 'job')}"
            return f"{said}; {changed.refusals[0]}" if changed.refusals else said

        await self.data.changes.start(operation.doing, work)
        self.marks.set(Ids())


def _attach(job_id: int, attachment: Attachment) -> None:
    # The console draws on standard error, so that is sure to be the terminal.
    with suppress(OSError):
        os.write(2, f"Attached to job {job_id}. {DETACH_KEY} goes back.\n".encode())
    relay(attachment, keyboard=0, display=2)


def _toggled(name: str, jobs: list[Job]) -> Operation:
    """The operation with this name, or its opposite if that applies to all of the jobs."""
    undo = UNDO.get(name)
    return undo if undo and jobs and all(map(undo.applies_to, jobs)) else JOB_OPERATIONS[name]
