"""The placeholders that a job has by name: those of its matrix, and the columns of its table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tuirunner.jobspec.faults import FieldError, as_fault_of
from tuirunner.jobspec.lookalikes import Known
from tuirunner.jobspec.placeholders import Form, in_braces, readings
from tuirunner.model.units import shown

if TYPE_CHECKING:
    from tuirunner.jobspec.tables import Table

# For each key, the place of its value in a combination or a row, and its path form.
Places = dict[str, tuple[int, Form]]


class NamedValues:
    def __init__(self, parsed: Mapping[str, Any], folder: str, written: set[str]) -> None:
        """`written` is all that the job has in braces."""
        self.matrix: dict[str, tuple[str, ...]] = parsed.get("matrix", {})
        places = {name: place for place, name in enumerate(self.matrix)}
        self.of_matrix: Places = {
            key: (places[name], form)
            for key in written
            for name, form in readings(key)
            if name in places
        }
        self.of_table: Places = {}
        self.table: Table | None = None
        self.known = Known([*self.matrix, *self.of_matrix])
        if "table" in parsed:
            self._open_table(parsed, folder, written - self.of_matrix.keys())

    def _open_table(self, parsed: Mapping[str, Any], folder: str, keys: set[str]) -> None:
        from tuirunner.jobspec.tables import read_table

        with as_fault_of("table"):
            self.table = read_table(parsed, folder, keys)
            columns = self.table.columns
            self.of_table = {key: found for key in sorted(keys) if (found := columns.find(key))}
        self.known = Known(
            [*self.known.keys, *self.of_table, *columns.spellings], columns.describe()
        )
        for name in self.matrix:
            if columns.has(name):
                raise FieldError("matrix", f"{name} is a column of the table too; rename one")
        if isinstance(argv := parsed.get("command"), tuple):
            for key in in_braces(" ".join(argv)):
                if key not in keys and columns.has(key):
                    raise FieldError(
                        "command",
                        f"{shown(key)} in braces was split at its space; put it in quotes, or "
                        "write _ for the space",
                    )

    def add_unused(self, keys: set[str]) -> list[tuple[str | None, str]]:
        """Make placeholders for the matrix's names that these keys leave out, and for the table's
        columns if they use none. Returns each key, after its keyword if it has a name."""
        added: list[tuple[str | None, str]] = []
        if self.table and keys.isdisjoint(self.of_table):
            for place, keyword in self.table.columns.keywords():
                self.of_table[key := str(place + 1)] = place, str
                added.append((keyword, key))
        used = {self.of_matrix[key][0] for key in keys & self.of_matrix.keys()}
        for place, name in enumerate(self.matrix):
            if place not in used:
                self.of_matrix[name] = place, str
                added.append((name.replace("-", "_"), name))
        self.known = self.known._replace(keys=[*self.known.keys, *(key for _, key in added)])
        return added

    def check_used(self, keys: set[str]) -> None:
        """Values that nothing uses would make the same job again and again."""
        for name in self.missing_from(keys):
            if name in self.matrix:
                raise FieldError("matrix", f"nothing uses {name}; put {{{name}}} in the command")
            raise FieldError(
                "table", f"nothing uses a column; put one in the command: {self.known.columns}"
            )

    def missing_from(self, keys: set[str]) -> list[str]:
        """The names that these keys lack to tell the jobs apart. Any one column will do."""
        used = {self.of_matrix[key][0] for key in keys & self.of_matrix.keys()}
        missing = [name for place, name in enumerate(self.matrix) if place not in used]
        if self.table and keys.isdisjoint(self.of_table):
            missing.append(next(iter(self.of_table), "1"))
        return missing
