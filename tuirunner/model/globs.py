"""The patterns of `inputs` and `outputs`, which are a shell's: `*`, `?`, `[...]` and `**`."""

import re

_ESCAPED = re.compile(r"\[([*?[])\]")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


def escape(text: str) -> str:
    """A pattern that matches only this text."""
    return text.replace("[", "[[]").replace("*", "[*]").replace("?", "[?]")


def as_path(pattern: str) -> str | None:
    """The one path that the pattern stands for, or None if it has a wildcard."""
    if "[" not in pattern:
        return None if "*" in pattern or "?" in pattern else pattern
    return None if _WILDCARD.search(_ESCAPED.sub("_", pattern)) else _ESCAPED.sub(r"\1", pattern)
