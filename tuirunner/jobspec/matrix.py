r"""The values that a name of a matrix is given in one text, such as `1..5,10` or `a\,b,c`."""

import re
from collections.abc import Iterator

from tuirunner.model.errors import BadInput
from tuirunner.model.units import shown

_WHOLE = r"(-?[0-9]{1,18})"
_RANGE = rf"{_WHOLE}\.\.{_WHOLE}(?:\.\.([0-9]{{1,18}}))?"
_ANY_NUMBER = r"[-+]?[0-9]++(?:\.[0-9]++)?(?:[eE]-[0-9]++)?"
_LIKE_A_RANGE = rf"{_ANY_NUMBER}(?: ?\.\. ?{_ANY_NUMBER})+"


def values_in(text: str) -> Iterator[str]:
    for part in re.split(r"(?<!\\),", text) if text.strip() else ():
        value = part.strip().replace("\\,", ",")
        if found := re.fullmatch(_RANGE, value):
            yield from _counted(*found.groups("1"))
        elif re.fullmatch(_LIKE_A_RANGE, value):
            raise BadInput(
                f"{shown(value)} is not a range of whole numbers, such as 1..5 or 0..100..10; "
                "list the values, or put a backslash first to keep it as text"
            )
        else:
            yield value[1:] if re.fullmatch(rf"\\{_LIKE_A_RANGE}", value) else value


def _counted(first: str, last: str, step: str) -> Iterator[str]:
    """As bash counts: up or down, and with zeros in front if either end has them."""
    if not int(step):
        raise BadInput("a range's step cannot be 0")
    is_padded = any(re.match("-?0[0-9]", end) for end in (first, last))
    width = max(len(first), len(last)) if is_padded else 0
    direction = 1 if int(first) <= int(last) else -1
    for number in range(int(first), int(last) + direction, int(step) * direction):
        yield str(number).zfill(width)
