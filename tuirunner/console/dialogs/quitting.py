"""Leaving a console that may be all that keeps the runner alive."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.changes import Progress
from tuirunner.console.dialogs.choice import Answer, Choice
from tuirunner.console.dialogs.drain import open_drain_and_quit
from tuirunner.console.lines import Line, Span, join
from tuirunner.console.words import DOT
from tuirunner.formats.text import GLYPHS, counted
from tuirunner.model.errors import StoreError
from tuirunner.model.selection import Selection
from tuirunner.model.states import State
from tuirunner.model.views import Runner, Schedule, Status

if TYPE_CHECKING:
    from tuirunner.console.app import Console

PATIENCE = 3.0
UNFINISHED: tuple[State, ...] = ("running", "queued", "blocked", "scheduled")


async def quit_or_ask(app: "Console") -> None:
    if not app.hosted:
        return app.exit("quit")
    background = Answer(
        "b", "Background", partial(app.exit, "background"), "the runner goes on without you"
    )
    try:
        async with asyncio.timeout(PATIENCE):
            status, schedules = await app.links.status.call(_work_left)
    except (StoreError, TimeoutError):
        said = [Span("The store cannot be read, and jobs may be running here.")]
        return await app.open(Choice("Quit?", [said], [background]))
    runner = next((each for each in status.runners if each.name == app.hosted), None)
    waiting: list[Line] = [
        [Span(f"{GLYPHS[state]} {status.counts[state]:,} {state}", state)]
        for state in UNFINISHED
        if status.counts[state]
    ]
    if recurring := sum(not schedule.paused for schedule in schedules):
        waiting.append([Span(counted(recurring, "schedule"), "scheduled")])
    if runner is None or runner.state == "drained" or not waiting:
        return app.exit("quit")
    alone = len(status.runners) == 1
    drain = partial(open_drain_and_quit, app, runner)
    answers = [
        background,
        Answer("d", "Drain", drain, "running jobs finish; the rest stay queued"),
        Answer("c", "Cancel", partial(_cancel_all, app, runner), "every unfinished job")
        if alone
        else Answer(
            "c", "Cancel", partial(_cancel_running, app), "the jobs running on this runner"
        ),
    ]
    lines = [[Span("This console hosts the runner, and there is work left:")], join(waiting, DOT)]
    return await app.open(Choice("Quit?", lines, answers))


def _work_left(queue: Queue) -> tuple[Status, list[Schedule]]:
    return queue.status(), queue.schedules()


async def _cancel_running(app: "Console") -> None:
    app.commands.leaving = True
    await app.changes.make(lambda queue: queue.drain(0, runner=app.hosted))


async def _cancel_all(app: "Console", runner: Runner) -> None:
    def work(queue: Queue, progress: Progress) -> str:
        # A drain first, so that the jobs that give way are not followed by others.
        queue.drain(runner=runner.name)
        cancelled = queue.cancel(Selection(states=UNFINISHED), progress=progress)
        return f"Cancelled {counted(len(cancelled.ids), 'job')}"

    app.commands.leaving = True
    await app.changes.start("Cancelling", work)
