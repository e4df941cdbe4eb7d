"""The columns of a table, and the placeholders that stand for them."""

from collections.abc import Collection, Sequence
from unicodedata import normalize

from tuirunner.jobspec.placeholders import FORMS, NUMBER, Form, readings
from tuirunner.jobspec.values import MAX_LABEL
from tuirunner.model.errors import BadInput
from tuirunner.model.params import loose
from tuirunner.model.units import shown

MAX_COLUMNS = 500
_LISTED = 12


class Columns:
    def __init__(self, header: Sequence[str], place: str) -> None:
        """A cell of `header` is empty if its column has no name. `place` says where it stands."""
        self._place = place
        self._written = [normalize("NFC", " ".join(cell.split())) for cell in header]
        # What the jobs' parameters are called.
        self.names = [name or str(number) for number, name in enumerate(self._written, 1)]
        self._by_spelling: dict[str, dict[str, int]] = {}
        for index, name in enumerate(self._written):
            if name:
                self._by_spelling.setdefault(loose(name), {})[name] = index

    @property
    def spellings(self) -> list[str]:
        """The names that can stand in braces."""
        return [name for name in self._written if self._named(name)]

    def check(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise BadInput(f"{self._place}: has more than the limit of {MAX_COLUMNS} columns")
        for index, name in enumerate(self.names):
            if len(name) > MAX_LABEL:
                raise BadInput(
                    f"{self._place}: {shown(name)} is longer than the limit of {MAX_LABEL} "
                    "characters for a column's name"
                )
            if (first := self.names.index(name)) < index:
                raise BadInput(
                    f"{self._place}: columns {first + 1} and {index + 1} are both named "
                    f"{shown(name)}; rename one"
                )

    def keywords(self) -> list[tuple[int, str | None]]:
        """Each column that has a name, from 0, with that as Python would write it. If none has a
        name, all of them."""
        named: list[tuple[int, str | None]] = [
            (index, name if name.isidentifier() else loose(name))
            for index, name in enumerate(self._written)
            if name
        ]
        return named or [(index, None) for index in range(len(self.names))]

    def has(self, name: str) -> bool:
        return loose(name) in self._by_spelling

    def count_named(self, keys: Collection[str]) -> int:
        """How many of these placeholders use a column's name."""
        return sum(any(self._named(name) for name, _ in readings(key)) for key in keys)

    def find(self, key: str) -> tuple[int, Form] | None:
        """The column, from 0, and the path form that `{key}` stands for."""
        for name, form in readings(key):
            if _is_position(name) and 1 <= int(name) <= len(self.names):
                return int(name) - 1, form
            if len(found := self._named(name)) > 1:
                raise BadInput(
                    f"{self._place}: {{{key}}} could be {' or '.join(map(shown, found))}; "
                    "spell it as the header does"
                )
            for index in found.values():
                return index, form
        return None

    def _named(self, name: str) -> dict[str, int]:
        if _is_position(name) or name == NUMBER or name in FORMS:
            return {}
        alike = self._by_spelling.get(loose(name := normalize("NFC", name)), {})
        return {name: alike[name]} if name in alike else alike

    def describe(self) -> str:
        """For a message about a placeholder that is none of them."""
        if not any(self._written):
            last = f" to {{{len(self.names)}}}" if len(self.names) > 1 else ""
            return f"{self._place} has only {{1}}{last}"
        listed = ", ".join(shown(f"{{{name}}}")[1:-1] for name in self.names[:_LISTED])
        return f"{self._place} has {listed}{' and more' * (len(self.names) > _LISTED)}"


def _is_position(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 10
