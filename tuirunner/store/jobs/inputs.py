"""Input that is stored with jobs. Each is stored once, and goes with its last use."""

from tuirunner.model.stored_input import StoredInput, is_stored
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import inputs


def count_uses(ledger: Ledger, stdin: str | None, change: int) -> None:
    """Jobs or schedules with this `stdin` have come or gone. A path needs no counting."""
    if not is_stored(stdin):
        return
    name = str(stdin)
    uses = ledger.db.value("SELECT uses FROM inputs WHERE name = ?", (name,))
    if uses is None and change > 0:
        if not isinstance(stdin, StoredInput):
            raise inputs.missing(name)
        ledger.write("INSERT INTO inputs VALUES (?, ?)", (name, change))
        ledger.write("INSERT INTO input_data VALUES (?, ?)", (name, stdin.data))
    elif (uses or 0) + change > 0:
        ledger.write("UPDATE inputs SET uses = uses + ? WHERE name = ?", (change, name))
    else:
        ledger.write("DELETE FROM inputs WHERE name = ?", (name,))
        ledger.write("DELETE FROM input_data WHERE name = ?", (name,))
        # Should this be rolled back, the next job that needs the file makes it again.
        inputs.remove_file(ledger.db, name)
