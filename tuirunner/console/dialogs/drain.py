"""Beginning a drain, and steering one that has begun."""

from functools import partial
from typing import TYPE_CHECKING

from tuirunner.client.running import running_on
from tuirunner.console.actions import Unavailable
from tuirunner.console.dialogs.choice import Answer, Choice
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.console.lines import Line, Span
from tuirunner.console.words import NAMED, clock, job_lines
from tuirunner.formats.text import counted, plain
from tuirunner.model.units import format_duration, parse_duration
from tuirunner.model.views import Job, Runner

if TYPE_CHECKING:
    from tuirunner.console.app import Console


async def open_drain(app: "Console", name: str | None) -> None:
    """With no name, every runner."""
    await app.monitor.feed.fresh()
    runners = app.monitor.runners_named(name)
    if not runners:
        raise Unavailable("No runner is live")
    whom = "the runner"
    if len(app.monitor.runners) > 1:
        whom = f"runner {plain(name)}" if name else f"all {len(runners)} runners"
    states = {runner.state for runner in runners}
    if "running" in states:
        await _ask_grace(app, name, f"Drain {whom}", runners, runners[0].grace)
    elif "draining" in states:
        await _steer(app, name, whom, runners)
    else:
        resume = Answer("enter", "Resume", partial(_abort, app, name), "start waiting jobs again")
        await app.open(Choice(f"Resume {whom}?", [[Span("The drain is over.")]], [resume]))


async def open_drain_and_quit(app: "Console", runner: Runner) -> None:
    """It offers no deadline, because someone who only wants to leave expects to lose no work."""
    await _ask_grace(app, runner.name, "Drain, then quit", [runner], None, then_quit=True)


async def _ask_grace(
    app: "Console",
    name: str | None,
    title: str,
    runners: list[Runner],
    grace: float | None,
    *,
    then_quit: bool = False,
) -> None:
    async def begin(entries: dict[str, Entry]) -> None:
        text = entries["grace"].text.strip()
        app.commands.leaving |= then_quit
        await _drain(app, name, parse_duration(text) if text else None)

    about = (
        "How long from now running jobs have to finish. Those that have not are cancelled, or "
        "queued again if they have retries."
    )
    offered = "" if grace is None else format_duration(grace)
    entry = Entry("grace", "grace", about, offered, "no deadline", parse_duration)
    entry.editor.selected = True
    if any(runner.drain_deadline for runner in runners):
        entry.placeholder = "the deadline that it has"
    jobs = await app.links.writes.call(lambda queue: running_on(queue, runners))
    intro = [[Span(f"{_running(jobs)}. Nothing more starts; waiting jobs are kept.")]]
    if jobs:
        intro += [[Span("A deadline would cancel:")], *_awaited(jobs)]
    form = Form(title, "drain", [entry], begin, intro=intro)
    form.widest = 72
    await app.open(form)


async def _steer(app: "Console", name: str | None, whom: str, runners: list[Runner]) -> None:
    deadline = max(runner.drain_deadline or 0 for runner in runners)
    left = max(0, deadline - app.monitor.now)
    more = round(left + runners[0].grace)
    answers = [
        Answer("a", "Abort", partial(_abort, app, name), "start jobs again"),
        Answer(
            "e",
            "Extend" if deadline else "Set a deadline",
            partial(_ask_grace, app, name, "A new deadline", runners, more),
            "give running jobs more time" if deadline else "",
        ),
        Answer("f", "Force", partial(_drain, app, name, 0), "cancel running jobs now"),
    ]
    time_left = f"{clock(left)} left" if deadline else "no deadline"
    jobs = await app.links.writes.call(lambda queue: running_on(queue, runners))
    lines = [[Span(f"{_running(jobs)}, with {time_left}.")], *_awaited(jobs)]
    await app.open(Choice(f"Draining {whom}", lines, answers))


def _running(jobs: list[Job]) -> str:
    return f"{counted(len(jobs), 'job')} running"


def _awaited(jobs: list[Job]) -> list[Line]:
    lines = job_lines(jobs[:NAMED], len(jobs))
    if any(job.frozen for job in jobs):
        lines.append([Span("A frozen job cannot finish until z thaws it.", "blocked")])
    return lines


async def _drain(app: "Console", name: str | None, grace: float | None) -> None:
    await app.changes.make(lambda queue: queue.drain(grace, runner=name))
    if not app.monitor.runners:  # it was gone before it was seen to drain
        app.commands.drain_ended()


async def _abort(app: "Console", name: str | None) -> None:
    app.commands.leaving = False
    await app.changes.make(lambda queue: queue.abort_drain(runner=name))
    if app.view.tab == "show_summary":
        await app.commands.do_show_jobs()
    app.say("Starting jobs again")
