"""Whether a runner needs a restart, and restarting one that is on another machine."""

from collections.abc import Iterable
from typing import NamedTuple

from tuirunner.keeper.directory import Directory
from tuirunner.model.errors import Refused
from tuirunner.model.runner import Runner
from tuirunner.model.settings import Settings
from tuirunner.model.version import __version__

_TIME_TO_COME_BACK = 120.0


class Drift(NamedTuple):
    """How a live runner differs from one that would be started here and now."""

    runner: Runner
    settings: list[str]  # their names; known only for a runner of this home

    def __str__(self) -> str:
        parts = []
        if self.runner.version != __version__:
            parts.append(f"has version {self.runner.version}, and {__version__} is installed here")
        if self.settings:
            parts.append(f"was started with other settings ({', '.join(self.settings)})")
        return f"{self.runner.name} {'; it '.join(parts)}"


def drifts(settings: Settings, runners: Iterable[Runner]) -> list[Drift]:
    """A setting that a flag or a variable gives, here or to the runner, is not compared."""
    records = filter(None, (directory.read() for directory in Directory.all_in(settings.home)))
    theirs = {(record.name, record.pid): record.settings for record in records}
    ours, found = settings.checksums(), []
    for runner in runners:
        known = theirs.get((runner.name, runner.pid), {})
        changed = [name for name, value in ours.items() if known.get(name, value) != value]
        if changed or runner.version != __version__:
            found.append(Drift(runner, changed))
    return found


def restart_through_the_store(settings: Settings, name: str) -> Runner:
    """Returns the new runner once it is live."""
    from contextlib import closing

    from tuirunner.client.waiting import Watch, polls
    from tuirunner.store.db.connect import open_database
    from tuirunner.store.dispatch import registry
    from tuirunner.store.jobs.ledger import Ledger
    from tuirunner.store.query import runners

    with closing(open_database(settings)) as db:
        with Ledger(db) as ledger:
            [old] = runners.chosen(db, name)
            registry.ask_for_restart(ledger, old.name)
        watch, polling = Watch(db), polls(_TIME_TO_COME_BACK)
        while True:
            try:
                next(polling)
            except TimeoutError:
                raise Refused(f"{name} has not come back; see runner.log on {old.host}") from None
            with watch:
                for runner in runners.live(db):
                    if runner.name == old.name and runner.started_at != old.started_at:
                        return runner
                if refusal := runners.restart_refusal(db, old.name):
                    raise Refused(f"runner {name} was not restarted: {refusal}")
