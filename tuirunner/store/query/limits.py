"""The limits in force. A flag or a variable beats `tuirunner limit`, which beats config.toml until
that file is changed again."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tuirunner.model.settings import Settings
from tuirunner.store.db.database import Database
from tuirunner.store.query import runners
from tuirunner.store.query.rows import storable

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


def from_settings(settings: Settings) -> Iterator[tuple[LimitName, int]]:
    yield ("max_workers", ""), settings.max_workers
    if settings.max_per_project is not None:
        yield ("max_per_project", ""), settings.max_per_project
    for name, value in settings.project_limits.items():
        yield ("project_limits", storable(name)), value
    for name, value in settings.key_limits.items():
        yield ("key_limits", storable(name)), value


def stored(db: Database) -> Limits:
    rows = db.query("SELECT scope, name, value, set_at FROM limits")
    return Limits({(scope, name): Limit(value, set_at) for scope, name, value, set_at in rows})


def at_a_start(db: Database, *, alone: bool) -> Limits:
    """The limits once a runner with this connection's settings has started. It keeps those that
    came from other runners' settings, unless it is `alone`."""
    settings = db.settings
    limits = Limits(
        {name: limit for name, limit in stored(db).items() if limit.set_at or not alone}
    )
    for name, value in from_settings(settings):
        scope, _ = name
        set_at = limits[name].set_at if name in limits else None
        if (
            set_at is None
            or scope in settings.forced
            or (scope in settings.configured and settings.configured_at > set_at)
        ):
            limits[name] = Limit(value)
    return limits


def in_force(db: Database, any_live: bool | None = None) -> Limits:
    """The stored limits or, with no runner live, those that a runner would start with."""
    if any_live is None:
        any_live = bool(runners.live(db))
    return stored(db) if any_live else at_a_start(db, alone=True)
