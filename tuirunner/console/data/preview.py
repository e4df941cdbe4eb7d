"""The jobs that a form would make, worked out in a thread as it is filled in."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Protocol

from tuirunner.console.data.backend import Backend
from tuirunner.console.data.feed import Feed
from tuirunner.console.labels import one_line
from tuirunner.console.lines import Line, Span, wrap
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec
from tuirunner.present.text import command_text, counted, plain

MOST_COUNTED = 5000
MOST_SHOWN = 5

Expand = Callable[[], Iterator[JobSpec]]


class _Typed(Protocol):
    text: str


class Preview:
    def __init__(self, backend: Backend, expansion: Callable[[], Expand | None]) -> None:
        """`expansion` takes what is typed just now. It gives None if there is nothing to show."""
        self._backend = backend
        self._expansion = expansion
        self._expand: Expand | None = None
        self._typed: list[str] = []
        self._heading = self._problem = ""
        self._commands: list[str] = []
        self.feed = Feed(backend, self._load)

    def lines(self, entries: Mapping[str, _Typed], width: int, most: int) -> list[Line]:
        """A heading and `most` rows, the last of which has the last job."""
        if (typed := [entry.text for entry in entries.values()]) != self._typed:
            self._typed, self._expand = typed, self._expansion()
            self.feed.reload()
        if not self._expand:
            return []
        most = max(1, min(most, MOST_SHOWN))
        if self._problem:  # This is no fault yet, since the person may still be typing.
            lines = wrap(f"No jobs yet: {plain(self._problem)}", width, "blocked")
            return [*lines, *[[]] * most][: most + 1]
        rows = self._commands[: most - 1] + self._commands[most - 1 :][-1:]
        commands = [[Span("│ ", "border"), Span(command)] for command in rows]
        if len(self._commands) > most > 1:
            commands[-1][0] = Span("… ", "muted")
        return [[Span(self._heading, "accent bold")], *commands, *[[]] * (most - len(rows))]

    async def _load(self) -> None:
        expand, jobs, problem = self._expand, [], ""
        try:
            if expand:
                jobs = await self._backend.counts.call(
                    lambda _: [*islice(expand(), MOST_COUNTED + 1)]
                )
        except BadInput as error:
            problem = str(error)
        is_whole = len(jobs) <= MOST_COUNTED
        count = counted(len(jobs)) if is_whole else f"more than {counted(MOST_COUNTED)}"
        self._problem, self._heading = problem, f"This makes {count}" if expand else ""
        shown = jobs[:MOST_SHOWN] + jobs[MOST_SHOWN:][-1:] * is_whole
        self._commands = [one_line(command_text(spec)) for spec in shown] + [""] * (not is_whole)
