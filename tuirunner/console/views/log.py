"""A job's whole output."""

import os
import shlex
import shutil
import subprocess
from functools import partial

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable, bindings
from tuirunner.console.data.activity import Progress
from tuirunner.console.data.context import Context
from tuirunner.console.data.log_page import LogSource
from tuirunner.console.dialogs.prompt import Prompt
from tuirunner.console.lines import text_of
from tuirunner.console.suspension import lend_terminal
from tuirunner.console.views.details import OneJobView
from tuirunner.console.widgets.line_input import LineInput
from tuirunner.console.widgets.log import LogPane
from tuirunner.model.errors import Refused
from tuirunner.model.outline import Entry
from tuirunner.model.views import Job
from tuirunner.present.text import counted

SAVE_STEP = 1 << 20


class LogView(OneJobView):
    BINDINGS = bindings("search pager save copy_lines")
    hints = (
        "back attach search next_match follow wrap earlier_attempt later_attempt errors_only times"
        " pager save cancel retry details"
    )

    def __init__(self, data: Context, job: Job) -> None:
        self.pane = LogPane(data.monitor, data.activity, lambda: self.job)
        super().__init__(data, Entry(job), self.pane)

    def objection(self, action: str) -> str | None:
        return self.pane.objection(action) or super().objection(action)

    def reworded(self) -> dict[str, str]:
        return super().reworded() | {
            "follow": "stay" if self.pane.following else "follow",
            "wrap": "unwrap" if self.pane.wrapped else "wrap",
            "errors_only": "all output" if self.pane.errors_only else "errors",
            "times": "no times" if self.pane.with_times else "times",
        }

    def can_clear(self) -> bool:
        return bool(self.pane.needle)

    def clear(self) -> None:
        self.pane.needle = ""

    def action_search(self) -> None:
        Prompt("Search", LineInput(), self.pane.search).open()

    def action_copy_lines(self) -> None:
        lines = [text_of(row.line) for row in self.pane.rows]
        self.app.copy_to_clipboard("\n".join(lines))
        self.data.activity.say(f"Copied {counted(len(lines), 'line')}")

    def action_save(self) -> None:
        async def save(name: str) -> None:
            work = partial(_save, LogSource(*self.pane.source.identity), name)
            await self.data.changes.start("Saving", work)

        Prompt("Save as", LineInput(f"job-{self.job.id}.log"), save).open()

    async def action_pager(self) -> None:
        try:
            command = shlex.split(os.environ.get("PAGER", "")) or ["less", "-R"]
        except ValueError as error:
            raise Unavailable(f"$PAGER: {error}") from None
        if not shutil.which(command[0]):
            raise Unavailable(f"There is no program {command[0]}; set $PAGER")
        source = self.pane.source
        path = await self.data.backend.logs.call(lambda queue: source.open(queue).path())
        lend_terminal(self.app, partial(_page, [*command, path]))


def _page(command: list[str]) -> None:
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        raise Unavailable(f"{command[0]}: {error.strerror}") from None


def _save(source: LogSource, name: str, queue: Queue, progress: Progress) -> str:
    """It makes a new file, whole or not at all. Only its owner can read it, in case of secrets."""
    path = os.path.abspath(os.path.expanduser(name.strip()))
    log = source.open(queue)
    size = log.size()
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            try:
                while file.tell() < size and (block := log.read(file.tell(), SAVE_STEP)):
                    file.write(block)
                    progress.report(file.tell(), size)
                file.flush()
            except BaseException:
                os.unlink(path)
                raise
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None
    return f"Saved {path}"
