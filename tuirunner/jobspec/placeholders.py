"""The placeholders of `each` and `matrix`, and what each stands for."""

import re
from collections.abc import Callable, Iterable

NUMBER = "#"


def _without_extension(path: str) -> str:
    stem, dot, extension = path.rpartition(".")
    return stem if dot and "/" not in extension else path


def _base(path: str) -> str:
    return path.rpartition("/")[2]


def _folder(path: str) -> str:
    """As dirname(1), which unlike `os.path.dirname` passes over slashes at the end."""
    folder = path.rstrip("/").rpartition("/")[0].rstrip("/")
    return folder or ("/" if path.startswith("/") else ".")


# By what stands between the braces. They mean what they do in GNU parallel.
FORMS: dict[str, Callable[[str], str]] = {
    "": str,
    ".": _without_extension,
    "/": _base,
    "//": _folder,
    "/.": lambda path: _without_extension(_base(path)),
}


def placeholder_pattern(keys: Iterable[str]) -> re.Pattern[str]:
    """Matches these placeholders, with the key as its group. `${name}` is the shell's own."""
    return re.compile(rf"(?<!\$)\{{({'|'.join(map(re.escape, keys))})\}}")
