"""Input that is stored with a job. Its `stdin` then holds the input's name in place of a path."""

from typing import TypeGuard

MAX_INPUT = 10_000_000  # bytes

_PREFIX = "stored:"
_DIGITS = 32


class StoredInput(str):
    """The name of some input, which carries the bytes with it on their way into or out of a store.

    The name comes from the bytes, so that all the jobs with the same input share one copy.
    """

    data: bytes


def stored_input(data: bytes) -> StoredInput:
    from hashlib import sha256

    named = StoredInput(_PREFIX + sha256(data).hexdigest()[:_DIGITS])
    named.data = data
    return named


def is_stored(stdin: str | None) -> TypeGuard[str]:
    return stdin is not None and stdin.startswith(_PREFIX) and len(stdin) == len(_PREFIX) + _DIGITS
