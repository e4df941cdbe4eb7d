"""The form for limits: the workers, and the group, project and key that are selected."""

from collections.abc import Callable
from functools import partial

from tuirunner.client.queue import Queue
from tuirunner.config.settings import parse_limit
from tuirunner.console.data.context import Context
from tuirunner.console.dialogs.form import Entry, Form
from tuirunner.jobspec.faults import FieldError
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import MARK
from tuirunner.present.text import plain

Setter = Callable[[Queue, int | None], None]


async def open_limits(
    data: Context,
    group: str | None,
    project: str | None,
    key: str | None,
    runner: str | None,
    *,
    skip_workers: bool,
) -> None:
    """With `skip_workers`, the cursor starts on the group, project or key, if there is one."""
    status, keys, of_group = await data.backend.writes.call(
        lambda queue: (queue.status(), queue.keys() if key else [], group and queue.group(group))
    )
    entries: list[Entry] = []
    setters: dict[str, Setter] = {}

    def offer(
        label: str, about: str, now: int | None, setter: Setter, empty: str = "as in the settings"
    ) -> None:
        about, text = f"{about}. Empty means {empty}; lowering stops nothing.", str(now or "")
        entries.append(Entry(label, plain(label), about, text, empty, _limit, selected=True))
        setters[label] = setter

    workers = [each.max_workers for each in status.runners if runner in (None, each.name)]
    offer(
        f"workers of {runner}" if runner else "workers",
        "Jobs that a runner runs at once",
        max(workers, default=status.max_workers),
        partial(Queue.set_limit, runner=runner),
    )
    if project:
        limit = next((each.limit for each in status.projects if each.name == project), None)
        about = "Jobs of this project that run at once"
        offer(f"project {project}", about, limit, partial(Queue.set_limit, project=project))
    if key:
        limit = next((each.limit for each in keys if each.name == key), 1)
        about = "Jobs with this key that run at once"
        offer(f"key {key}", about, limit, partial(Queue.set_limit, key=key))
    if of_group and group:
        about, setter = "Jobs of this group that run at once", partial(Queue.set_limit, group=group)
        offer(f"group {MARK}{group}", about, of_group.limit, setter, "no limit")
    about = "The limit of projects that have none of their own"
    offer("any project", about, status.max_per_project, partial(Queue.set_limit, per_project=True))

    async def apply(filled: dict[str, Entry]) -> None:
        for entry in (entry for entry in filled.values() if entry.changed):
            limit = _limit(entry.text) if entry.text.strip() else None
            try:
                await data.changes.make(partial(_set, setters[entry.name], limit))
            except BadInput as error:
                raise FieldError(entry.name, str(error)) from None
            entry.initial = entry.text
            data.activity.say("Changed the limits")

    selected = entries[-2] if group else entries[1]
    first = selected.name if skip_workers and len(entries) > 2 else None
    Form(data, "Limits", "apply", entries, apply, subject="limits", widest=64, first=first).open()


def _limit(text: str) -> int:
    if text.strip() == "0":
        raise BadInput("the least is 1. To start nothing, pause: p for a project, or P for all")
    return parse_limit(text)


def _set(setter: Setter, limit: int | None, queue: Queue) -> None:
    setter(queue, limit)
