"""Numbers from a file that remember how they were written, for the fields that take text.

`3.10` is a version as often as a quantity, and a job must not be given `3.1` in its place.
"""

from typing import Any


class Written:
    text: str

    def __repr__(self) -> str:
        """Jobs in bulk are compared by the `repr` of their fields, so it shows the spelling."""
        return self.text


class WrittenFloat(Written, float):
    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return float.__repr__(self)


class WrittenInteger(Written, int):
    def __str__(self) -> str:
        return int.__repr__(self)


def with_spellings(value: Any, quoted: Any) -> Any:
    """`quoted` is the same document as `value`, but with text for some integers and all dates."""
    if isinstance(value, dict):
        return {key: with_spellings(item, quoted[key]) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_spellings, value, quoted))
    if isinstance(value, int) and isinstance(quoted, str):
        number = WrittenInteger(value)
        number.text = quoted
        return number
    return quoted
