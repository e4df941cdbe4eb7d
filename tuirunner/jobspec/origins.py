"""Naming the source that schedules come from, and telling whether one is written as it was."""

import os
from hashlib import sha256

from tuirunner.jobspec import values
from tuirunner.jobspec.jobs import is_stream, work_tree_of
from tuirunner.model.schedule_sets import Origin


def origin_of(path: str, source: str | None = None) -> Origin:
    """Unless it is given, the source is the same in every checkout of a repository. A stream has
    none of its own."""
    source = None if source is None else values.name(source)
    if is_stream(path):
        return Origin(source)
    real = os.path.realpath(path)
    top = work_tree_of(os.path.dirname(real))
    in_work_tree = top and _as_stored(os.path.relpath(real, os.path.dirname(top)))
    return Origin(source or in_work_tree or _as_stored(real), _as_stored(real), in_work_tree)


def _as_stored(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def digest_of(*written: object) -> str:
    return sha256(ascii(written).encode()).hexdigest()[:32]
