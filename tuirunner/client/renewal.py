"""Keeping a draft from expiring: a runner on another machine cannot see that its process lives."""

import threading
from contextlib import closing, suppress

from tuirunner.model.errors import StoreError
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.database import Database
from tuirunner.store.jobs import drafts
from tuirunner.store.jobs.ledger import Ledger


def keep_renewing(db: Database, draft: int, *, until: threading.Event) -> None:
    """Returns at once. The thread has its own connection, since `db` may be busy or closed."""

    def renew(period: float) -> None:
        while not until.wait(period):
            with (
                suppress(StoreError),
                closing(open_database(db.settings)) as own,
                Ledger(own) as ledger,
            ):
                drafts.renew(ledger, draft)

    if db.lease:
        threading.Thread(target=renew, args=(db.lease / 4,), daemon=True).start()
