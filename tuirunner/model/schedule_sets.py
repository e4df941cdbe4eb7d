"""All the schedules of one source, such as a file, and what it takes to make a store have them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from tuirunner.model.spec import ScheduleSpec


class Origin(NamedTuple):
    """Where schedules were read from. With no source they are added, and none is removed."""

    source: str | None = None
    path: str | None = None  # the file's real path
    in_work_tree: str | None = None  # the git work tree's name and the file's path in it

    def gave(self, source: str | None) -> bool:
        """Whether a stored schedule with this source is one of its own. Stores of formats 1 and 2
        know every file by its full path, which may be that of another checkout."""
        if source is None or self.source is None:
            return False
        if self.in_work_tree and source.startswith("/"):
            return source == self.source or source.endswith(f"/{self.in_work_tree}")
        return source in (self.source, self.path)


class ScheduleSet(NamedTuple):
    specs: Sequence[ScheduleSpec]
    origin: Origin = Origin()
    # For each name, a digest of the schedule as it was written. Unlike its spec, that does not
    # depend on the zone, the time or the directory in which it was read.
    digests: Mapping[str, str] = {}
    spared: Collection[str] = ()  # not to be removed, since their lines could not be read
    is_crontab: bool = False


class ScheduleChange(NamedTuple):
    mark: Literal["+", "~", "-"]  # added, changed or removed
    name: str
    fields: tuple[str, ...] = ()  # those that changed


class Applied(NamedTuple):
    """What making a store have a set did, or in a dry run would do."""

    changes: list[ScheduleChange]
    # By name, the directory of each schedule that was left to run in another checkout.
    other_directories: dict[str, str]

    def marked(self, *marks: str) -> list[str]:
        return [change.name for change in self.changes if change.mark in marks]
