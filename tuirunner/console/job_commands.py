"""What can be done to the job under the cursor, or to the marked jobs."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Protocol

from tuirunner.client.queue import Queue
from tuirunner.console import verbs
from tuirunner.console.actions import Unavailable
from tuirunner.console.changes import Progress
from tuirunner.console.dialogs.choice import confirm
from tuirunner.console.dialogs.job_forms import open_edit, open_submit
from tuirunner.console.marks import Marks
from tuirunner.console.verbs import Verb
from tuirunner.console.words import NAMED, job_label, job_lines
from tuirunner.formats.text import command_text, counted
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.views import Changed, Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console

MOST_COPIED = 1000  # terminals limit what a program may put on the clipboard


class Subject(Protocol):
    """Whatever knows which job is meant."""

    @property
    def job(self) -> Job | None: ...
    def chosen_job(self) -> Awaitable[Job | None]: ...
    def chase(self) -> None: ...


_Rule = tuple[Callable[[Job], bool], str]
_WAITING: _Rule = (lambda job: not job.final and job.state != "running", "is not waiting")
_FINAL: _Rule = (lambda job: job.final, "has not finished")
_ANY: _Rule = (lambda job: True, "")
# These open something for one job, so they take the job under the cursor whatever is marked.
_FOR_ONE: dict[str, _Rule] = {
    "edit": (lambda job: job.state != "running", "is running"),
    **dict.fromkeys(("log", "details", "submit_copy"), _ANY),
}
_FOR_MANY: dict[str, _Rule] = {
    **dict.fromkeys(("priority_up", "priority_down", "front", "hold"), _WAITING),
    **dict.fromkeys(("copy", "pause"), _ANY),
    **dict.fromkeys(("retry", "discard"), _FINAL),
    "cancel": (lambda job: not job.final, "has already finished"),
    "freeze": (lambda job: job.state == "running", "is not running"),
}


class JobCommands:
    def __init__(self, app: "Console", subject: Subject, marks: Marks | None = None) -> None:
        self._app = app
        self._subject = subject
        self._marks = marks or Marks()

    def objection(self, action: str) -> str | None:
        rule = _FOR_ONE.get(action) or (None if self._marks.count else _FOR_MANY.get(action))
        if rule is None:
            return None
        job = self._subject.job
        if job is None:
            return "No job is selected"
        applies, otherwise = rule
        return None if applies(job) else f"Job {job.id} {otherwise}"

    async def _job(self, action: str) -> Job:
        job = await self._subject.chosen_job()
        if (reason := self.objection(action)) or job is None:
            raise Unavailable(reason)
        return job

    async def do_cancel(self) -> None:
        await self._apply("cancel", verbs.CANCEL)

    async def do_discard(self) -> None:
        await self._apply("discard", verbs.DISCARD)

    async def do_retry(self) -> None:
        await self._apply("retry", verbs.RETRY)

    async def do_priority_up(self) -> None:
        await self._apply("priority_up", verbs.RAISE)

    async def do_priority_down(self) -> None:
        await self._apply("priority_down", verbs.LOWER)

    async def do_hold(self) -> None:
        await self._apply(
            "hold", verbs.HOLD, undo=(verbs.RELEASE, lambda job: job.reason == "held")
        )

    async def do_freeze(self) -> None:
        await self._apply("freeze", verbs.FREEZE, undo=(verbs.THAW, lambda job: job.frozen))

    async def do_front(self) -> None:
        await self._apply("front", verbs.FRONT)

    async def do_edit(self) -> None:
        await open_edit(self._app, (await self._job("edit")).id)

    async def do_submit_copy(self) -> None:
        await open_submit(self._app, like=(await self._job("submit_copy")).spec)

    async def do_copy(self) -> None:
        if self._marks.count > MOST_COPIED:
            raise Unavailable(f"At most {MOST_COPIED:,} commands can be copied at once")
        jobs = await self._first_jobs("copy", MOST_COPIED)
        commands = "\n".join(command_text(job.spec) for job in jobs)
        self._app.copy_to_clipboard(commands.encode(errors="replace").decode())
        what = f"the command of job {jobs[0].id}" if len(jobs) == 1 else f"{len(jobs):,} commands"
        self._app.say(f"Copied {what}")

    async def do_log(self) -> None:
        await self._app.commands.show_log(await self._job("log"))

    async def do_details(self) -> None:
        await self._app.commands.show_details(await self._job("details"))

    async def do_pause(self) -> None:
        if self._marks.count:
            marked = Selection(ids=self._marks.ids)
            projects = sorted(await self._app.links.writes.call(lambda queue: queue.counts(marked)))
        else:
            projects = [(await self._job("pause")).project]
        if not projects:
            raise Unavailable("The marked jobs have been discarded")
        await self._app.commands.toggle_pause(*projects)

    async def _first_jobs(self, action: str, most: int) -> list[Job]:
        """Of the marked jobs. With none marked, the one under the cursor."""
        if not self._marks.count:
            return [await self._job(action)]
        first = Selection(ids=Ids(islice(self._marks.ids, most)))
        return await self._app.links.writes.call(lambda queue: list(queue.jobs(first)))

    async def _apply(
        self, action: str, verb: Verb, undo: tuple[Verb, Callable[[Job], bool]] | None = None
    ) -> None:
        """With `undo`, jobs that are already so get the opposite."""
        jobs = await self._first_jobs(action, NAMED)
        if undo and jobs and all(map(undo[1], jobs)):
            verb = undo[0]
        if self._marks.count:
            whom, go = counted(self._marks.count, "marked job"), partial(self._change_marked, verb)
        else:
            whom, go = f"job {jobs[0].id}", partial(self._change_one, verb, jobs[0])
            if not verb.warning:
                return await go()
        question, lines = f"{verb.ask} {whom}{verb.where}?", job_lines(jobs, self._marks.count)
        return await confirm(self._app, question, lines, verb.ask, go, verb.warning)

    async def _change_one(self, verb: Verb, job: Job) -> None:
        def change(queue: Queue) -> Changed:
            return verb.operation(queue, Selection(ids=Ids([job.id])), progress=lambda *_: None)

        changed = await self._app.links.writes.call(change)
        if verb in (verbs.RAISE, verbs.LOWER, verbs.FRONT):
            self._subject.chase()
        await self._app.reload()
        if changed.refusals:
            raise Unavailable(changed.refusals[0])
        did = f"{verb.did}{verb.where}:" if verb.where else verb.did
        self._app.say(f"{did} {job_label(job)}")

    async def _change_marked(self, verb: Verb) -> None:
        ids = self._marks.ids

        def work(queue: Queue, progress: Progress) -> str:
            changed = verb.operation(queue, Selection(ids=ids), progress=progress)
            said = f"{verb.did} {counted(len(changed.ids), 'job')}{verb.where}"
            return f"{said}; {changed.refusals[0]}" if changed.refusals else said

        await self._app.changes.start(verb.doing, work)
        self._marks.set(Ids())


def opposites(job: Job) -> dict[str, str]:
    """Footer words for the keys that would now undo what they do."""
    held = job.reason == "held"
    return {"hold": "release" if held else "hold", "freeze": "thaw" if job.frozen else "freeze"}
