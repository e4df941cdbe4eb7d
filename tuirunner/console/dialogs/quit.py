"""Leaving a console that may be all that keeps the runner alive."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal

from tuirunner.client.queue import Queue
from tuirunner.console.data.activity import Progress
from tuirunner.console.data.context import Context
from tuirunner.console.dialogs.choice import Answer, Choice
from tuirunner.console.dialogs.drain import Whom, ask_grace
from tuirunner.console.lines import Line, Span, join
from tuirunner.console.words import DOT
from tuirunner.model.errors import StoreError
from tuirunner.model.selection import Selection
from tuirunner.model.states import State
from tuirunner.model.views import Runner, Schedule, Status
from tuirunner.present.text import GLYPHS, counted

Outcome = Literal["quit", "background"]

PATIENCE = 3.0  # seconds to wait for the store before asking without its answer
UNFINISHED: tuple[State, ...] = ("running", "queued", "blocked", "scheduled")


async def quit_or_ask(data: Context, leave: Callable[[Outcome], None]) -> None:
    if not data.monitor.hosted:
        return leave("quit")
    background = Answer(
        "b", "Background", partial(leave, "background"), "the runner goes on without you"
    )
    try:
        async with asyncio.timeout(PATIENCE):
            status, schedules = await data.backend.status.call(_work_left)
    except (StoreError, TimeoutError):
        said = [Span("The store cannot be read, and jobs may be running here.")]
        return Choice("Quit?", [said], [background]).open()
    runner = next((each for each in status.runners if each.name == data.monitor.hosted), None)
    waiting: list[Line] = [
        [Span(f"{GLYPHS[state]} {status.counts[state]:,} {state}", state)]
        for state in UNFINISHED
        if status.counts[state]
    ]
    if recurring := sum(not schedule.paused for schedule in schedules):
        waiting.append([Span(counted(recurring, "schedule"), "scheduled")])
    if runner is None or runner.state == "drained" or not waiting:
        return leave("quit")
    # No deadline is offered, because someone who only wants to leave expects to lose no work.
    title = "Drain, then quit"
    drain = partial(
        ask_grace, data, Whom(runner=runner.name), title, [runner], None, then_quit=True
    )
    cancel, whom = _cancel_all, "every unfinished job"
    if len(status.runners) > 1:
        cancel, whom = _cancel_running, "the jobs running on this runner"
    answers = [
        background,
        Answer("d", "Drain", drain, "running jobs finish; the rest stay queued"),
        Answer("c", "Cancel", partial(cancel, data, runner), whom),
    ]
    lines = [[Span("This console hosts the runner, and there is work left:")], join(waiting, DOT)]
    return Choice("Quit?", lines, answers).open()


def _work_left(queue: Queue) -> tuple[Status, list[Schedule]]:
    return queue.status(), queue.schedules()


async def _cancel_running(data: Context, runner: Runner) -> None:
    data.monitor.quit_after_drain = True
    await data.changes.make(lambda queue: queue.drain(0, runner=runner.name))


async def _cancel_all(data: Context, runner: Runner) -> None:
    def work(queue: Queue, progress: Progress) -> str:
        # Drain first, or waiting jobs would start in the slots of those that are cancelled.
        queue.drain(runner=runner.name)
        cancelled = queue.cancel(Selection(states=UNFINISHED), progress=progress.report)
        return f"Cancelled {counted(len(cancelled.ids), 'job')}"

    data.monitor.quit_after_drain = True
    await data.changes.start("Cancelling", work)
