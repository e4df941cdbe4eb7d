"""The only truth and the only channel: the schema, its queries and who goes next.

A module is imported when it is first used as `store.paging`, so each verb loads only its own.
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # fmt: off
    from tuirunner.store import (  # noqa: F401, I001
        changing, copying, dependencies, describing, finding, inbox, ledger, limits, linking, logs,
        paging, placing, reports, rows, runners, schedules, submissions, summaries, superseding,
    )
    # fmt: on
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        __import__(f"{__name__}.{name}")
        return sys.modules[f"{__name__}.{name}"]
