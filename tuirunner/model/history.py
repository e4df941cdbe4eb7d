"""An entry in the record of who did what."""

from typing import NamedTuple


class Entry(NamedTuple):
    id: int
    at: float
    by: str  # user@host; for what a runner did or found, the runner's
    action: str  # the verb, or what was found: `failed`, `late`, `lost` and so on
    target: str  # ids or names, cut short if they are very many
    targets: int  # how many there were
    detail: str
