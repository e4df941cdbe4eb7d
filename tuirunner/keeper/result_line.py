"""A job's result: the last line of its standard output, if that is a JSON object."""

import json
import math
from typing import Any

from tuirunner.keeper.log_format import STYLE, last_line
from tuirunner.model.results import MAX_RESULT, MAX_RESULT_NESTING

_TRAILER = 1024  # bytes of blank lines and terminal codes that may follow the line
_TOO_LONG = f"no result was kept: its last line is longer than the limit of {MAX_RESULT:,} bytes"
_TOO_DEEP = f"no result was kept: it is nested past the limit of {MAX_RESULT_NESTING} levels"


class ResultLine:
    """Follows the stream itself, so the result does not depend on what the log keeps."""

    def __init__(self) -> None:
        self._end = b""

    def feed(self, data: bytes) -> None:
        end = self._end + data
        trailer = max(0, len(end) - _TRAILER)
        line_start = end.rfind(b"\n", 0, trailer) + 1
        self._end = end[max(line_start, trailer - MAX_RESULT - 1) :]

    def read(self) -> tuple[str | None, str | None]:
        """The result as strict JSON, or else why a line that looks like one is not kept."""
        line = last_line(STYLE.sub(b"", self._end)) if b"}" in self._end else None
        if not line or not line.endswith("}"):
            return None, None
        if len(line.encode()) > MAX_RESULT:
            return None, _TOO_LONG
        if not (line := line.removeprefix("\ufeff")).startswith("{"):
            return None, None
        try:
            value = json.loads(line, parse_float=_finite, parse_constant=_finite)
        except RecursionError:
            return None, _TOO_DEEP
        except ValueError:
            return None, None
        if _is_too_deep(value):
            return None, _TOO_DEEP
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")), None


def _finite(text: str) -> float | None:
    """Python prints a loss that has diverged as NaN or Infinity, which other readers of JSON
    refuse."""
    return number if math.isfinite(number := float(text)) else None


def _is_too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_RESULT_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
    return bool(level)
