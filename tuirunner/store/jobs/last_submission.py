"""Recording what `last` stands for, when that is several jobs.

`state.last_submitted` then has the negative of their first id, and this table has all the ids.
"""

from collections.abc import Sequence

from tuirunner.model.ids import Ids
from tuirunner.store.jobs.ledger import Ledger

_MOST_REWRITTEN = 1000  # runs of ids; a list that is resumed may have a run for each job
_ADD = "INSERT INTO last_submission (jobs, group_name) VALUES (?, ?)"


def record(ledger: Ledger, earlier: Ids, added: Sequence[int], group: str) -> None:
    """Of a submission that has stored `earlier`, and now a chunk more. `group` is the one that all
    those jobs were put in, if there is one."""
    mark = -next(iter(earlier), added[0])
    if len(earlier.runs) > _MOST_REWRITTEN and ledger.state.last_submitted == mark:
        ledger.write(_ADD, (str(Ids(added)), ""))
        return
    ids = Ids(earlier)
    ids.extend(added)
    ledger.state.last_submitted = mark
    ledger.write("DELETE FROM last_submission")
    ledger.write(_ADD, (str(ids), group))
