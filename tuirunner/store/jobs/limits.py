"""Changing limits, and pausing projects."""

from tuirunner.store.db.database import Database
from tuirunner.store.jobs import bundles, keys
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import runners
from tuirunner.store.query.limits import Limit, Limits, Scope, at_a_start, from_settings, stored
from tuirunner.store.query.rows import storable


def adopt_settings(ledger: Ledger) -> Limits:
    """Store the limits of a runner that is starting."""
    limits = at_a_start(ledger.db, alone=not runners.live(ledger.db))
    before = stored(ledger.db)
    ledger.write("DELETE FROM limits")
    ledger.db.insert(
        "limits",
        ("scope", "name", "value", "set_at"),
        [(*name, *limit) for name, limit in limits.items()],
    )
    for key in ledger.db.column("SELECT name FROM keys"):
        keys.refresh(ledger.db, key)
    for name in {*before, *limits}:
        if before.value(*name) != limits.value(*name):
            _copy_to_bundles(ledger.db, *name)
            ledger.withdraw_below()
    return limits


def _copy_to_bundles(db: Database, scope: Scope, name: str) -> None:
    if scope == "project_limits":
        bundles.copy_limits(db, [name])
    elif scope == "max_per_project":
        bundles.copy_limits(db)


def change(ledger: Ledger, scope: Scope, name: str, value: int | None) -> None:
    """Set a limit. None goes back to the value in the settings."""
    name = storable(name)
    limit = Limit(value, ledger.now) if value is not None else None
    if limit is None and (configured := dict(from_settings(ledger.settings)).get((scope, name))):
        limit = Limit(configured)
    ledger.write("DELETE FROM limits WHERE scope = ? AND name = ?", (scope, name))
    if limit:
        ledger.write("INSERT INTO limits VALUES (?, ?, ?, ?)", (scope, name, *limit))
    _copy_to_bundles(ledger.db, scope, name)
    ledger.withdraw_below()
    if scope == "key_limits":
        keys.refresh(ledger.db, name)
    elif scope == "max_workers" and limit:
        ledger.write("UPDATE runners SET max_workers = ?", (limit.value,))
    ledger.order()


def pause(ledger: Ledger, projects: tuple[str, ...], paused: bool) -> None:
    """Pause or resume these projects, or with none, everything. Resuming everything also resumes
    each project that was paused by name."""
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
    bundles.sum_up_projects(ledger.db, names)
    ledger.withdraw_below()
    ledger.order()


def forget_migration(ledger: Ledger) -> None:
    ledger.write("UPDATE state SET migrated_to = NULL")
