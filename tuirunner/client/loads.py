"""A submission that takes several transactions, whose groups must not end before it does."""

import threading
from contextlib import suppress

from tuirunner.client.renewal import keep_renewing
from tuirunner.model.errors import StoreError
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import dependencies, drafts, groups
from tuirunner.store.jobs.ledger import Ledger


class Load:
    def __init__(self, db: Database, draft: int) -> None:
        self.draft = draft
        self._db = db
        self._ended = threading.Event()
        keep_renewing(db, draft, until=self._ended)

    def complete(self) -> None:
        try:
            more = True
            while more:
                with Ledger(self._db) as ledger:
                    more = groups.complete_load(ledger, self.draft)
        finally:
            self.stop()

    def stop(self) -> None:
        """The groups for which it is not complete are cut short."""
        self._ended.set()
        with suppress(StoreError):  # the draft will expire, with the same effect
            with Ledger(self._db) as ledger:
                drafts.end_load(ledger, self.draft)
            dependencies.settle_all(self._db)
