"""Reading who did what."""

from tuirunner.model.history import Entry
from tuirunner.store.db.database import Database

KEPT = 100_000
COLUMNS = "id, at, actor, action, target, targets, detail"


def entries(db: Database, since: float | None = None, limit: int | None = None) -> list[Entry]:
    """The latest `limit` of those in the last `since` seconds, oldest first."""
    recent, params = ("", []) if since is None else ("WHERE at >= ?", [db.now() - since])
    found = db.query(
        f"SELECT {COLUMNS} FROM history {recent} ORDER BY id DESC LIMIT ?",
        (*params, 2 * KEPT if limit is None else limit),
    )
    return [*map(Entry._make, reversed(found))]
