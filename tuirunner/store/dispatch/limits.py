"""Limits. A flag or a variable beats `tuirunner limit`, which beats config.toml until that file
is changed again."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import fronts
from tuirunner.store.query import runners
from tuirunner.store.query.rows import storable

if TYPE_CHECKING:  # `status` and `list` load nothing that writes
    from tuirunner.store.jobs.ledger import Ledger

Scope = Literal["max_workers", "max_per_project", "project_limits", "key_limits"]
LimitName = tuple[Scope, str]


class Limit(NamedTuple):
    value: int
    set_at: float | None = None  # None when it came from the settings


class Limits(dict[LimitName, Limit]):
    def value(self, scope: Scope, name: str = "") -> int | None:
        limit = self.get((scope, name))
        return limit.value if limit else None

    def project(self, name: str) -> int | None:
        return self.value("project_limits", name) or self.value("max_per_project")

    def key(self, name: str) -> int:
        return self.value("key_limits", name) or 1


def _from_settings(settings: Settings) -> Iterator[tuple[LimitName, int]]:
    yield ("max_workers", ""), settings.max_workers
    if settings.max_per_project is not None:
        yield ("max_per_project", ""), settings.max_per_project
    for name, value in settings.project_limits.items():
        yield ("project_limits", storable(name)), value
    for name, value in settings.key_limits.items():
        yield ("key_limits", storable(name)), value


def _stored(db: Database) -> Limits:
    rows = db.query("SELECT scope, name, value, set_at FROM limits")
    return Limits({(scope, name): Limit(value, set_at) for scope, name, value, set_at in rows})


def _at_a_start(db: Database, *, alone: bool) -> Limits:
    """A runner that joins others keeps what their settings gave; one that is alone does not."""
    settings = db.settings
    limits = Limits(
        {name: limit for name, limit in _stored(db).items() if limit.set_at or not alone}
    )
    for name, value in _from_settings(settings):
        set_at = limits[name].set_at if name in limits else None
        if (
            set_at is None
            or name[0] in settings.forced
            or (name[0] in settings.configured and settings.configured_at > set_at)
        ):
            limits[name] = Limit(value)
    return limits


def in_force(db: Database, any_live: bool | None = None) -> Limits:
    """With no runner live, those that one started with this connection's settings would have."""
    if any_live is None:
        any_live = bool(runners.live(db))
    return _stored(db) if any_live else _at_a_start(db, alone=True)


def adopt_settings(ledger: "Ledger") -> Limits:
    """Store the limits of a runner that is starting."""
    limits = _at_a_start(ledger.db, alone=not (ledger.db.shared and runners.live(ledger.db)))
    before = _stored(ledger.db)
    ledger.write("DELETE FROM limits")
    ledger.db.insert(
        "limits",
        ("scope", "name", "value", "set_at"),
        [(*name, *limit) for name, limit in limits.items()],
    )
    for key in ledger.db.column("SELECT name FROM keys"):
        ledger.lanes.gate(key)
    for name in {*before, *limits}:
        if before.value(*name) != limits.value(*name):
            _tell_fronts(ledger.db, *name)
    return limits


def _tell_fronts(db: Database, scope: Scope, name: str) -> None:
    if scope == "project_limits":
        fronts.copy_limits(db, [name])
    elif scope == "max_per_project":
        fronts.copy_limits(db)


def change(ledger: "Ledger", scope: Scope, name: str, value: int | None) -> None:
    """None goes back to the settings' value."""
    name = storable(name)
    limit = Limit(value, ledger.now) if value is not None else None
    if limit is None and (configured := dict(_from_settings(ledger.settings)).get((scope, name))):
        limit = Limit(configured)
    ledger.write("DELETE FROM limits WHERE scope = ? AND name = ?", (scope, name))
    if limit:
        ledger.write("INSERT INTO limits VALUES (?, ?, ?, ?)", (scope, name, *limit))
    _tell_fronts(ledger.db, scope, name)
    if scope == "key_limits":
        ledger.lanes.gate(name)
    elif scope == "max_workers" and limit:
        ledger.write("UPDATE runners SET max_workers = ?", (limit.value,))
    ledger.order()


def pause(ledger: "Ledger", projects: tuple[str, ...], paused: bool) -> None:
    """With no project, everything; resuming everything resumes each project too."""
    names = [storable(project) for project in projects]
    if not projects:
        ledger.state.paused = int(paused)
        names = [] if paused else ledger.db.column("SELECT name FROM projects WHERE paused = 1")
    elif ledger.state.paused and not paused:
        # "Resume this one" must work whichever way it was paused, and leave the others paused.
        ledger.state.paused = 0
        pause(ledger, tuple(ledger.db.column("SELECT name FROM projects")), True)
    ledger.db.execute_many(
        """INSERT INTO projects (name, paused) VALUES (?, ?)
           ON CONFLICT (name) DO UPDATE SET paused = excluded.paused""",
        [(name, int(paused)) for name in names],
    )
    ledger.lanes.refresh(names)
    ledger.order()
