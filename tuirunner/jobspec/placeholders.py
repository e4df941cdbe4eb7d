"""The placeholders of `each`, `matrix` and `table`, and what each stands for."""

import re
from collections.abc import Callable, Iterable, Iterator

NUMBER = "#"

Form = Callable[[str], str]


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
FORMS: dict[str, Form] = {
    "": str,
    ".": _without_extension,
    "/": _base,
    "//": _folder,
    "/.": lambda path: _without_extension(_base(path)),
}


def readings(key: str) -> Iterator[tuple[str, Form]]:
    """The ways to take a key such as `photo/.` as a name and a path form."""
    for ending, form in FORMS.items():
        if key.endswith(ending) and key != ending:
            yield key.removesuffix(ending), form


def in_braces(text: str) -> list[str]:
    """All that could be the key of a placeholder."""
    return re.findall(r"(?<!\$)\{([^{}]+)\}", text)


def placeholder_pattern(keys: Iterable[str]) -> re.Pattern[str]:
    """Matches these placeholders, with the key as its group. `${name}` is the shell's own."""
    return re.compile(rf"(?<!\$)\{{({'|'.join(map(re.escape, keys))})\}}")
