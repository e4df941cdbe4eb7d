"""A job's whole output."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from tuirunner.client.queue import Queue
from tuirunner.console.actions import Unavailable
from tuirunner.console.changes import Progress
from tuirunner.console.dialogs.editor import Editor
from tuirunner.console.dialogs.prompt import Prompt
from tuirunner.console.lines import text_of
from tuirunner.console.views.details import OneJobView
from tuirunner.console.widgets.log import LogPane
from tuirunner.formats.text import counted
from tuirunner.model.errors import Refused
from tuirunner.model.views import Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console

SAVE_STEP = 1 << 20


class LogView(OneJobView):
    hints = (
        "back search next_match follow wrap earlier_attempt later_attempt pager save cancel retry"
        " details"
    )

    def __init__(self, app: "Console", job: Job) -> None:
        self.pane = LogPane(app, lambda: self.job)
        super().__init__(app, job, self.pane)

    def reworded(self) -> Mapping[str, str]:
        return {
            "follow": "stay" if self.pane.following else "follow",
            "wrap": "unwrap" if self.pane.wrapped else "wrap",
            "back": "clear" if self.can_clear() else "back",
        }

    def can_clear(self) -> bool:
        return bool(self.pane.needle)

    def clear(self) -> None:
        self.pane.needle = ""

    async def do_log(self) -> None:
        await self.pane.do_last()

    async def do_search(self) -> None:
        await self.app.open(Prompt("Search", Editor(), self.pane.search))

    def do_copy_lines(self) -> None:
        lines = [text_of(row.line) for row in self.pane.rows]
        self.app.copy_to_clipboard("\n".join(lines))
        self.app.say(f"Copied {counted(len(lines), 'line')}")

    async def do_save(self) -> None:
        editor = Editor(f"job-{self.job.id}.log")
        await self.app.open(Prompt("Save as", editor, self._save))

    async def _save(self, name: str) -> None:
        await self.app.changes.start("Saving", partial(_save, self.job.id, self.pane.attempt, name))

    async def do_pager(self) -> None:
        try:
            command = shlex.split(os.environ.get("PAGER", "")) or ["less", "-R"]
        except ValueError as error:
            raise Unavailable(f"$PAGER: {error}") from None
        if not shutil.which(command[0]):
            raise Unavailable(f"There is no program {command[0]}; set $PAGER")
        job_id, attempt = self.job.id, self.pane.attempt
        path = await self.app.links.logs.call(lambda queue: queue.log(job_id, attempt).path())
        self.app.lend_terminal(partial(_page, [*command, path]))


def _page(command: list[str]) -> None:
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        raise Unavailable(f"{command[0]}: {error.strerror}") from None


def _save(job_id: int, attempt: int, name: str, queue: Queue, progress: Progress) -> str:
    """Never over another file, and never in part. Output may hold secrets, so it stays private."""
    path = os.path.abspath(os.path.expanduser(name.strip()))
    log = queue.log(job_id, attempt)
    size = log.size()
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            try:
                while file.tell() < size and (block := log.read(file.tell(), SAVE_STEP)):
                    file.write(block)
                    progress(file.tell(), size)
                file.flush()
            except BaseException:
                os.unlink(path)
                raise
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None
    return f"Saved {path}"
