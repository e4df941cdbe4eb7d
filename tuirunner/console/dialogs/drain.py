"""Beginning a drain, and steering one that has begun."""

from functools import partial
from typing import TYPE_CHECKING

from tuirunner.console.actions import Unavailable
from tuirunner.console.dialogs.choice import Answer, Choice
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.console.lines import Span
from tuirunner.console.words import clock
from tuirunner.formats.text import counted, plain
from tuirunner.model.units import format_duration, parse_duration
from tuirunner.model.views import Runner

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


async def _ask_grace(
    app: "Console", name: str | None, title: str, runners: list[Runner], grace: float
) -> None:
    async def begin(entries: dict[str, Entry]) -> None:
        text = entries["grace"].text.strip()
        await _drain(app, name, parse_duration(text) if text else None)

    about = "How long from now running jobs have to finish. Those that have not are cancelled."
    entry = Entry("grace", "grace", about, format_duration(grace), "no deadline", parse_duration)
    entry.editor.selected = True
    if any(runner.drain_deadline for runner in runners):
        entry.placeholder = "the deadline that it has"
    intro = [[Span(f"{_running(runners)}. Nothing more starts; waiting jobs are kept.")]]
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
    await app.open(
        Choice(f"Draining {whom}", [[Span(f"{_running(runners)}, with {time_left}.")]], answers)
    )


def _running(runners: list[Runner]) -> str:
    return f"{counted(sum(runner.running for runner in runners), 'job')} running"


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
