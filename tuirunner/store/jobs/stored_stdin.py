"""Input that is stored with jobs. Each is stored once, and goes with its last use."""

from tuirunner.model.stored_input import StoredInput, is_stored
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import stored_stdin


def count_uses(ledger: Ledger, stdin: str | None, change: int) -> None:
    """Jobs or schedules with this `stdin` have come or gone. A path needs no counting."""
    if not is_stored(stdin):
        return
    name = str(stdin)
    uses = ledger.db.value("SELECT uses FROM stdin_uses WHERE name = ?", (name,))
    if uses is None and change > 0:
        if not isinstance(stdin, StoredInput):
            raise stored_stdin.missing(name)
        ledger.write("INSERT INTO stdin_uses VALUES (?, ?)", (name, change))
        ledger.write("INSERT INTO stdin_data VALUES (?, ?)", (name, stdin.data))
    elif (uses or 0) + change > 0:
        ledger.write("UPDATE stdin_uses SET uses = uses + ? WHERE name = ?", (change, name))
    else:
        ledger.write("DELETE FROM stdin_uses WHERE name = ?", (name,))
        ledger.write("DELETE FROM stdin_data WHERE name = ?", (name,))
        # Should this be rolled back, the next job that needs the file makes it again.
        stored_stdin.remove_file(ledger.db, name)
