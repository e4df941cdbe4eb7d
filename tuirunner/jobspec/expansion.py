"""One job's fields with `each`, `matrix`, `table` or `commands`, expanded to many jobs, one at a
time."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count, product
from typing import TYPE_CHECKING, Any

from tuirunner.jobspec import calls, lookalikes, values
from tuirunner.jobspec.commands import Row, Template, Verbatim, read_command
from tuirunner.jobspec.faults import FieldError, as_fault_of
from tuirunner.jobspec.fields import PARSERS
from tuirunner.jobspec.files import opened_in
from tuirunner.jobspec.named_values import NamedValues
from tuirunner.jobspec.placeholders import (
    FORMS,
    NUMBER,
    in_braces,
    placeholder_pattern,
)
from tuirunner.jobspec.shell_words import check_batch
from tuirunner.model import globs
from tuirunner.model.errors import BadInput
from tuirunner.model.groups import is_automatic
from tuirunner.model.params import EACH
from tuirunner.model.spec import OF_JOB, JobSpec
from tuirunner.model.stored_input import is_stored
from tuirunner.model.unique import in_directory

if TYPE_CHECKING:
    from tuirunner.jobspec.tables import Table

MAX_COMBINATIONS = 10_000_000
# The system limits the bytes of a program's arguments and variables. This many are left free for
# those that the runner and a shell add.
HEADROOM = 16_384

_SOURCES = ("each", "table", "commands")
# A value that one of these fields takes is not added at the end of the command or the arguments.
_GIVE_A_VALUE = ("cwd", "env", "stdin")
_ARGUMENTS = ("call_args", "call_kwargs")
_GIVE_A_CALL_ITS_VALUE = (*_ARGUMENTS, *_GIVE_A_VALUE)
_AFTER_PARAMS = JobSpec._fields.index("params") + 1

Params = tuple[tuple[str, str], ...]
# What one value, batch or row gives its jobs: the rows of their command, their parameters, and
# whether they are surely small enough to skip the size check.
_Input = tuple[list[dict[str, str]], Params, bool]


class Expansion:
    def __init__(self, spec: JobSpec, parsed: Mapping[str, Any], folder: str) -> None:
        """`spec` is built from `parsed`, placeholders and all. Relative paths are in `folder`."""
        if spec.call and "each" in parsed and not _gives_value(parsed, _GIVE_A_CALL_ITS_VALUE):
            spec = spec._replace(call_args=calls.with_one_more(spec.call_args, "{}"))
            parsed = {**parsed, "call_args": spec.call_args}
        self.spec = spec
        self.folder = folder
        self.batch: int = parsed.get("batch", 1)
        self.matrix: dict[str, tuple[str, ...]] = parsed.get("matrix", {})
        self.source = _source_of(parsed)
        self.each: Iterable[object] | None = parsed.get("each")
        if self.source == "commands":
            self.each = _lines_of(parsed["commands"], folder)
        texts = {
            name: texts_of(name, parsed[name])
            for name, field in OF_JOB.items()
            if field.placeholders and name in parsed
        }
        words = [spec.command] if isinstance(spec.command, str) else spec.command
        written = {key for text in chain(words, *texts.values()) for key in in_braces(text)}
        self.named = NamedValues(parsed, folder, written)
        if spec.call:
            self.spec = spec = self._with_unused_values(texts)
            texts |= {name: texts_of(name, getattr(spec, name)) for name in _ARGUMENTS}
        named = [*self.named.of_matrix, *self.named.of_table]
        self.pattern = placeholder_pattern([NUMBER, *named, *(() if self.each is None else FORMS)])
        self.templates: dict[str, Template] = {}
        # The placeholders that each field uses.
        self.fields = {name: keys for name in texts if (keys := self._keys_in(name, texts[name]))}
        self.cwd = parsed.get("cwd")
        self._real_path = lru_cache(maxsize=1)(os.path.realpath)
        append = self.each is not None and not (spec.call or _gives_value(parsed, _GIVE_A_VALUE))
        self.command = (
            Verbatim()
            if self.source == "commands"
            else read_command(spec.command, self.pattern, spec.shell, append=append)
        )
        self.used = set(self.command.keys).union(*self.fields.values())
        self._check()

    def _with_unused_values(self, texts: Mapping[str, list[str]]) -> JobSpec:
        """The call, with an argument for each named value that nothing gives it."""
        giving = chain.from_iterable(texts.get(name, ()) for name in _GIVE_A_CALL_ITS_VALUE)
        args, kwargs = self.spec.call_args, self.spec.call_kwargs
        for keyword, key in self.named.add_unused({*chain.from_iterable(map(in_braces, giving))}):
            if keyword:
                with as_fault_of("call_kwargs"):
                    kwargs = calls.with_keyword(kwargs, keyword, f"{{{key}}}")
            else:
                args = calls.with_one_more(args, f"{{{key}}}")
        return self.spec._replace(call_args=args, call_kwargs=kwargs)

    def _keys_in(self, name: str, texts: Iterable[str]) -> set[str]:
        keys: set[str] = set()
        for text in texts:
            # In `needs` and `after`, braces may be another job's placeholders, as in
            # `test-{suite}`, so they are not checked here.
            if name not in ("needs", "after"):
                lookalikes.check_field(name, text, self.named.known)
            if (template := Template(self.pattern.split(text))).keys:
                self.templates[text] = template
                keys.update(template.keys)
        return keys

    def _check(self) -> None:
        if self.spec.args:
            raise FieldError("args", f"cannot be given with `{self.source}`, which sets them")
        if math.prod(map(len, self.matrix.values())) > MAX_COMBINATIONS:
            raise FieldError(
                "matrix", f"has more than the limit of {MAX_COMBINATIONS:,} combinations"
            )
        for words, redirected in self.command.simple_commands:
            lookalikes.check_command([word.written for word in redirected], self.named.known)
            lookalikes.check_command([word.written for word in words], self.named.known)
            if self.batch > 1:
                check_batch(words, redirected)
        self.named.check_used(self.used)
        for name, keys in self.fields.items():
            if self.batch > 1 and keys & FORMS.keys() and OF_JOB[name].syntax != "globs":
                raise FieldError(name, "cannot take the value, as a batch has many; use {#}")
        in_unique = self.fields.get("unique", set())
        if self.spec.unique is not None and NUMBER not in in_unique:
            missing = self.named.missing_from(in_unique)
            if self.each is not None and not in_unique & FORMS.keys():
                missing.append("" if self.batch == 1 else NUMBER)
            if missing:
                raise FieldError(
                    "unique", f"would make one job of many; add {{{missing[0]}}} to it"
                )

    def jobs(self) -> Iterator[JobSpec | None]:
        """Each value or row in turn with every combination, the last name changing fastest."""
        spec, table, numbers = self.spec, self.named.table, map(str, count(1))
        new, rest, fill = tuple.__new__, spec[_AFTER_PARAMS:], self.command.fill
        for given in self._table_rows(table) if table else self._values():
            if given is None:
                yield None
                continue
            rows, own, surely_fits = given
            for combination in product(*self.matrix.values()):
                number, params = next(numbers), own
                for row in rows:
                    row[NUMBER] = number
                if combination:
                    params += tuple(zip(self.matrix, combination, strict=True))
                    for key, (place, form) in self.named.of_matrix.items():
                        for row in rows:
                            row[key] = form(combination[place])
                job = new(JobSpec, (*fill(rows), spec.name, params) + rest)  # noqa: RUF005
                if not surely_fits:
                    _check_size(job)
                yield self._fill_fields(job, rows) if self.fields or spec.params else job

    def _table_rows(self, table: "Table") -> Iterator[_Input | None]:
        names, wanted = table.columns.names, [*self.named.of_table.items()]
        alone, _, _ = self._sizes()
        # In characters, each of which may take four bytes and be filled in at every placeholder.
        longest = (values.MAX_WORD - alone) // (4 * len(self.command.keys) or 1)
        with as_fault_of("table"):
            for cells in table.rows:
                if cells is None:
                    yield None
                    continue
                row = {}
                for key, (place, form) in wanted:
                    row[key] = form(cells[place])
                yield [row], tuple(zip(names, cells, strict=True)), len("".join(cells)) <= longest

    def _values(self) -> Iterator[_Input | None]:
        forms = [(key, form) for key, form in FORMS.items() if key in self.used]
        is_param = self.source == "each" and self.batch == 1 and EACH not in self.matrix
        for batch, surely_fits in self._batches():
            if batch is None:
                yield None
                continue
            rows: list[dict[str, str]] = []
            for value in batch:
                rows.append(row := {})
                for key, form in forms:
                    row[key] = form(value)
            yield rows, ((EACH, batch[0]),) if is_param else (), surely_fits

    def _sizes(self) -> tuple[int, int, int]:
        of_values = [max(map(values.byte_size, texts)) for texts in self.matrix.values()]
        widest = {key: of_values[place] for key, (place, _) in self.named.of_matrix.items()}
        return self.command.sizes(widest | {NUMBER: 20})

    def _batches(self) -> Iterator[tuple[list[str] | None, bool]]:
        """The values of each job, and whether that job is surely small enough to skip the size
        check."""
        alone, per_value, per_byte = self._sizes()
        most = min(self.batch, self.command.most_values)
        room = self._room() if most > 1 else values.MAX_WORDS
        batch: list[str] = []
        size = alone
        check = values.filled_word if self.source == "commands" else values.word
        for item in ("",) if self.each is None else self.each:
            if item is None:
                yield None, True
                continue
            try:
                value = check(item)
            except BadInput as error:
                raise FieldError(self.source, str(error)) from None
            cost = per_value + per_byte * values.byte_size(value)
            if batch and size + cost > room:
                yield batch, False
                batch, size = [], alone
            batch.append(value)
            size += cost
            if len(batch) == most:
                yield batch, size <= values.MAX_WORD
                batch, size = [], alone
        if batch:
            yield batch, False

    def _room(self) -> int:
        """The bytes of arguments that the system takes beside the job's variables."""
        variables = (*os.environ.items(), *self.spec.env)
        taken = sum(values.byte_size(f"{name}={text}") + values.POINTER for name, text in variables)
        return min(values.MAX_WORDS, os.sysconf("SC_ARG_MAX") - taken - HEADROOM)

    def _fill_fields(self, job: JobSpec, rows: Sequence[Row]) -> JobSpec:
        row = rows[0]

        def filled(text: Any) -> Any:
            return self.templates[text].fill(row) if text in self.templates else text

        changes: dict[str, Any] = {}
        for name in self.fields:
            value, parse = getattr(self.spec, name), PARSERS[name]
            try:
                if name == "cwd":
                    changes[name] = values.word(values.within(self.folder, filled(self.cwd)))
                elif name == "stdin":  # a value is only ever a path, whatever it looks like
                    path = values.filled_word(filled(value))
                    changes[name] = f"./{path}" if path == "-" or is_stored(path) else path
                elif name == "group":
                    changes[name] = _checked_group(parse(filled(value)))
                elif OF_JOB[name].syntax == "globs":
                    changes[name] = self._fill_globs(value, rows)
                elif OF_JOB[name].kind == "json":
                    changes[name] = parse(calls.map_texts(value, filled))
                elif OF_JOB[name].kind == "table":
                    changes[name] = parse([(key, filled(text)) for key, text in value])
                elif name in ("needs", "after"):
                    changes[name] = tuple(
                        values.name(filled(item)) if isinstance(item, str) else item
                        for item in value
                    )
                else:
                    changes[name] = parse(
                        filled(value) if isinstance(value, str) else [*map(filled, value)]
                    )
            except BadInput as error:
                raise FieldError(name, f"filled in for job {row[NUMBER]}: {error}") from None
        if self.spec.params:
            changes["params"] = tuple(
                dict(changes.get("params", self.spec.params) + job.params).items()
            )
        if "unique" in changes:
            folder = values.exact_label(
                self._real_path(changes.get("cwd", job.cwd)), values.MAX_WORD
            )
            changes["unique"] = in_directory(changes["unique"], folder, values.MAX_LABEL)
        return job._replace(**changes)

    def _fill_globs(self, patterns: Sequence[str], rows: Sequence[Row]) -> tuple[str, ...]:
        """Once for each value of a batch. A value is only ever a path, whatever it looks like."""
        rows = [{key: globs.escape(text) for key, text in row.items()} for row in rows]
        filled = (
            self.templates[pattern].fill(row) if pattern in self.templates else pattern
            for pattern in patterns
            for row in rows
        )
        return tuple(dict.fromkeys(map(values.filled_word, filled)))


def _source_of(parsed: Mapping[str, Any]) -> str:
    """The field whose values are gone through."""
    source, *others = [name for name in _SOURCES if name in parsed] or ["matrix"]
    if source == "commands" and parsed.keys() & {"command", "call"}:
        raise FieldError(source, "cannot be given with a command, as each of its lines is one")
    if others:
        raise FieldError(others[0], f"cannot be given with `{source}`: choose one")
    return source


def _gives_value(parsed: Mapping[str, Any], names: Iterable[str]) -> bool:
    pattern = placeholder_pattern([*FORMS])
    texts = (text for name in names if name in parsed for text in texts_of(name, parsed[name]))
    return any(map(pattern.search, texts))


def texts_of(name: str, value: Any) -> list[str]:
    if (kind := OF_JOB[name].kind) == "json":
        return calls.texts_in(value)
    items = [value] if kind == "text" else dict(value).values() if kind == "table" else value
    return [item for item in items if isinstance(item, str)]


def _lines_of(commands: Any, folder: str) -> Iterator[object]:
    if not isinstance(commands, str):
        yield from commands
        return
    from tuirunner.jobspec.lines import read_commands

    with as_fault_of("commands"), opened_in(folder, commands) as (file, name):
        yield from read_commands(file, name)


def _checked_group(name: str) -> str:
    if is_automatic(name):
        raise BadInput(f"{name} would be the group of job {name}; put a word before the value")
    return name


def _check_size(job: JobSpec) -> None:
    try:
        values.words(job.argv())
    except BadInput as error:
        raise FieldError("command", f"with its values filled in, {error}") from None
