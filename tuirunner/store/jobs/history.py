"""Recording who did what. An entry is written in the transaction that does the thing."""

from collections.abc import Collection

from tuirunner.model.history import Entry
from tuirunner.model.ids import Ids
from tuirunner.store.jobs import submitter
from tuirunner.store.jobs.transaction import Transaction
from tuirunner.store.query import history
from tuirunner.store.query.rows import storable

_LONGEST = 500  # characters in a target or a detail
_CUT = " ..."
_ONE_BURST = 600.0

Several = Ids | Collection[str]


def actor() -> str:
    return storable(submitter.who())


def record(ledger: Transaction, action: str, target: str | Several, detail: str = "") -> int:
    """One entry, however many ids or names the target has, and none if it has none. Returns the
    entry's id."""
    text, count = _described(target)
    if not count:
        return 0
    entry_id: int = ledger.db.value("SELECT coalesce(max(id), 0) + 1 FROM history")
    ledger.write(
        f"INSERT INTO history ({history.COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)",
        Entry(entry_id, ledger.now, actor(), action, text, count, _shortened(detail)),
    )
    return entry_id


def record_in_a_burst(ledger: Transaction, action: str, target: Several, detail: str) -> None:
    """For what a runner finds, maybe thousands of times a second. It joins the latest entry if that
    is recent and says the same."""
    for last in history.entries(ledger.db, limit=1) if target else ():
        if (last.action, last.detail) == (action, detail) and ledger.now - last.at < _ONE_BURST:
            _extend(ledger, last.id, target)
            return
    record(ledger, action, target, detail)


class Bulk:
    """An action that may take many transactions. It is one entry, which is true after each."""

    def __init__(self, action: str, detail: str = "", entry_id: int = 0) -> None:
        self._action, self.detail = action, detail
        self.id = entry_id

    def add(self, ledger: Transaction, target: Several) -> None:
        if not self.id:
            self.id = record(ledger, self._action, target, self.detail)
        elif target:
            _extend(ledger, self.id, target)


def _extend(ledger: Transaction, entry_id: int, more: Several) -> None:
    for text in ledger.db.column("SELECT target FROM history WHERE id = ?", (entry_id,)):
        if not text.endswith(_CUT):
            both = Ids.from_text(f"{text} {more}") if isinstance(more, Ids) else [text, *more]
            text = _described(both)[0]
        ledger.write(
            "UPDATE history SET target = ?, targets = targets + ? WHERE id = ?",
            (text, len(more), entry_id),
        )


def _described(target: str | Several) -> tuple[str, int]:
    if isinstance(target, str):
        return _shortened(target), 1
    text = str(target.ascending()) if isinstance(target, Ids) else ", ".join(target)
    return _shortened(text), len(target)


def _shortened(text: str) -> str:
    if len(text) > _LONGEST:
        text = text[:_LONGEST].rsplit(" ", 1)[0] + _CUT
    return storable(text)
