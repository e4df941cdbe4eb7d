"""The dialogs that begin a drain, and change or end one that has begun."""

from functools import partial
from typing import TypedDict

from tuirunner.client.running import running_on
from tuirunner.console.actions import Unavailable
from tuirunner.console.data.context import Context
from tuirunner.console.dialogs.choice import Answer, Choice
from tuirunner.console.dialogs.dialog import Step, run_step
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.console.lines import Line, Span
from tuirunner.console.words import NAMED, clock, job_lines
from tuirunner.model.units import format_duration, parse_duration
from tuirunner.model.views import Job, Runner
from tuirunner.present.text import counted, plain


class Whom(TypedDict, total=False):
    """As `Queue.drain` takes it. With neither, it is this home's runner."""

    runner: str | None
    all_runners: bool


async def open_drain(data: Context, whom: Whom, on_resume: Step) -> None:
    """Open the dialog that suits the runner's state."""
    monitor = data.monitor
    monitor.feed.reload()
    await monitor.feed.settled()
    runners = monitor.runners_named(whom.get("runner"))
    if not (runners := monitor.runners if whom.get("all_runners") else runners):
        raise Unavailable("No runner is live")
    named = f"runner {plain(runners[0].name)}" if len(monitor.runners) > 1 else "the runner"
    if len(runners) > 1:
        named = f"{'all' if runners == monitor.runners else 'these'} {len(runners)} runners"

    async def resume() -> None:
        monitor.quit_after_drain = False
        await data.changes.make(lambda queue: queue.abort_drain(**whom))
        await run_step(on_resume)
        data.activity.say("Starting jobs again")

    states = {runner.state for runner in runners}
    if "running" in states:
        await ask_grace(data, whom, f"Drain {named}", runners, runners[0].grace)
    elif "draining" in states:
        await _ask_during_drain(data, whom, f"Draining {named}", runners, resume)
    else:
        answer = Answer("enter", "Resume", resume, "start waiting jobs again")
        Choice(f"Resume {named}?", [[Span("The drain is over.")]], [answer]).open()


async def ask_grace(
    data: Context,
    whom: Whom,
    title: str,
    runners: list[Runner],
    grace: float | None,
    *,
    then_quit: bool = False,
) -> None:
    async def begin(entries: dict[str, Entry]) -> None:
        text = entries["grace"].text.strip()
        data.monitor.quit_after_drain |= then_quit
        await _drain(data, whom, parse_duration(text) if text else None)

    about = (
        "How long running jobs have to finish. After that they are cancelled, or queued again if "
        "they have retries."
    )
    offered = "" if grace is None else format_duration(grace)
    entry = Entry("grace", "grace", about, offered, "no deadline", parse_duration, selected=True)
    if any(runner.drain_deadline for runner in runners):
        entry.placeholder = "the deadline that it has"
    jobs = await data.backend.writes.call(lambda queue: running_on(queue, runners))
    intro = [[Span(f"{_running(jobs)}. Nothing more starts; waiting jobs are kept.")]]
    if jobs:
        intro += [[Span("A deadline would stop:")], *_awaited(jobs)]
    Form(data, title, "drain", [entry], begin, intro=intro, widest=72).open()


async def _ask_during_drain(
    data: Context, whom: Whom, title: str, runners: list[Runner], abort: Step
) -> None:
    deadline = max(runner.drain_deadline or 0 for runner in runners)
    left = max(0, deadline - data.monitor.now)
    more = round(left + runners[0].grace)
    answers = [
        Answer("a", "Abort", abort, "start jobs again"),
        Answer(
            "e",
            "Extend" if deadline else "Set a deadline",
            partial(ask_grace, data, whom, "A new deadline", runners, more),
            "give running jobs more time" if deadline else "",
        ),
        Answer("f", "Force", partial(_drain, data, whom, 0), "cancel running jobs now"),
    ]
    time_left = f"{clock(left)} left" if deadline else "no deadline"
    jobs = await data.backend.writes.call(lambda queue: running_on(queue, runners))
    Choice(title, [[Span(f"{_running(jobs)}, with {time_left}.")], *_awaited(jobs)], answers).open()


def _running(jobs: list[Job]) -> str:
    return f"{counted(len(jobs), 'job')} running"


def _awaited(jobs: list[Job]) -> list[Line]:
    lines = job_lines(jobs[:NAMED], len(jobs))
    if any(job.frozen for job in jobs):
        lines.append([Span("A frozen job cannot finish until z thaws it.", "blocked")])
    return lines


async def _drain(data: Context, whom: Whom, grace: float | None) -> None:
    await data.changes.make(lambda queue: queue.drain(grace, **whom))
    if not data.monitor.runners:  # The runner exited before it was ever seen to be draining.
        data.monitor.on_drain_end()
