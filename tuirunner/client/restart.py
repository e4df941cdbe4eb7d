"""Whether a runner needs a restart, and restarting those on other machines."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tuirunner.keeper.directory import Directory, Record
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


def own_record(settings: Settings, runner: Runner) -> Record:
    """An empty one unless the runner is of this home."""
    records = filter(None, (directory.read() for directory in Directory.all_in(settings.home)))
    its_own = (each for each in records if (each.name, each.pid) == (runner.name, runner.pid))
    return next(its_own, Record())


def drifts(settings: Settings, runners: Iterable[Runner]) -> list[Drift]:
    """A setting that a flag or a variable gives, here or to the runner, is not compared."""
    ours, found = settings.checksums(), []
    for runner in runners:
        known = own_record(settings, runner).settings
        changed = [name for name, value in ours.items() if known.get(name, value) != value]
        if changed or runner.version != __version__:
            found.append(Drift(runner, changed))
    return found


def ask_through_the_store(settings: Settings, name: str | None) -> list[Runner]:
    """Ask this runner to restart, or with no name, all that are not this home's."""
    from contextlib import closing

    from tuirunner.store.db.connect import open_database
    from tuirunner.store.dispatch import registry
    from tuirunner.store.jobs.ledger import Ledger
    from tuirunner.store.query import runners

    with closing(open_database(settings)) as db:
        with Ledger(db) as ledger:
            chosen = runners.chosen(db, name, all_runners=True)
            asked = [runner for runner in chosen if name or not runner.is_here]
            for runner in asked:
                registry.ask_for_restart(ledger, runner.name)
        return asked


def successors(settings: Settings, asked: Iterable[Runner]) -> Iterator[Runner | Refused]:
    """For each that was asked, the new runner as soon as it is live, or why there is none."""
    from contextlib import closing, suppress

    from tuirunner.client.waiting import Watch, polls
    from tuirunner.store.db.connect import open_database
    from tuirunner.store.query import runners

    awaited = {runner.name: runner for runner in asked}
    with closing(open_database(settings)) as db, suppress(TimeoutError):
        watch = Watch(db)
        for _ in polls(_TIME_TO_COME_BACK):
            with watch:
                for runner in runners.live(db):
                    if (old := awaited.get(runner.name)) and runner.started_at != old.started_at:
                        del awaited[runner.name]
                        yield runner
                for name, refusal in runners.restart_refusals(db).items():
                    if awaited.pop(name, None):
                        yield Refused(f"runner {name} was not restarted: {refusal}")
            if not awaited:
                return
    for old in awaited.values():
        yield Refused(f"{old.name} has not come back; see runner.log on {old.host}")
