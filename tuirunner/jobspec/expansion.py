"""One job's fields with `each`, `batch` or `matrix`, expanded to many jobs, one at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count, product
from typing import Any

from tuirunner.jobspec import lookalikes, values
from tuirunner.jobspec.commands import Row, Template, read_command
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.fields import PARSERS
from tuirunner.jobspec.placeholders import FORMS, NUMBER, placeholder_pattern
from tuirunner.jobspec.shell_words import check_batch
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import OF_JOB, JobSpec
from tuirunner.model.stored_input import is_stored
from tuirunner.model.unique import in_directory

MAX_COMBINATIONS = 10_000_000
# The system limits the bytes of a program's arguments and variables. This many are left free for
# those that the runner and a shell add.
HEADROOM = 16_384


class Expansion:
    def __init__(self, spec: JobSpec, parsed: Mapping[str, Any], folder: str) -> None:
        """`spec` is built from `parsed`, placeholders and all; a relative `cwd` is in `folder`."""
        self.spec = spec
        self.folder = folder
        self.each: Iterable[object] | None = parsed.get("each")
        self.batch: int = parsed.get("batch", 1)
        self.matrix: dict[str, tuple[str, ...]] = parsed.get("matrix", {})
        self.pattern = placeholder_pattern(
            [NUMBER, *self.matrix, *(() if self.each is None else FORMS)]
        )
        self.templates: dict[str, Template] = {}
        # The placeholders that each field uses.
        self.fields = {
            name: keys
            for name, field in OF_JOB.items()
            if field.placeholders and name in parsed and (keys := self._keys_in(name, parsed[name]))
        }
        self.cwd = parsed.get("cwd")
        self._real_path = lru_cache(maxsize=1)(os.path.realpath)
        given_otherwise = any(
            self.fields.get(name, set()) & FORMS.keys() for name in ("cwd", "env", "stdin")
        )
        append = self.each is not None and not given_otherwise
        self.command = read_command(spec.command, self.pattern, spec.shell, append=append)
        self.used = set(self.command.keys).union(*self.fields.values())
        self._check()

    def _keys_in(self, name: str, value: Any) -> set[str]:
        kind = OF_JOB[name].kind
        texts = [value] if kind == "text" else dict(value).values() if kind == "table" else value
        keys: set[str] = set()
        for text in texts:
            # In `needs` and `after`, braces may be another job's placeholders, as in
            # `test-{suite}`, so they are not checked here.
            if isinstance(text, str) and name not in ("needs", "after"):
                lookalikes.check_field(name, text, self.matrix)
            if isinstance(text, str) and (template := Template(self.pattern.split(text))).keys:
                self.templates[text] = template
                keys.update(template.keys)
        return keys

    def _check(self) -> None:
        if self.spec.args:
            raise FieldError("args", "cannot be given with `each` or `matrix`, which set them")
        if math.prod(map(len, self.matrix.values())) > MAX_COMBINATIONS:
            raise FieldError(
                "matrix", f"has more than the limit of {MAX_COMBINATIONS:,} combinations"
            )
        for words, redirected in self.command.simple_commands:
            lookalikes.check_command([word.written for word in redirected], self.matrix)
            lookalikes.check_command([word.written for word in words], self.matrix)
            if self.batch > 1:
                check_batch(words, redirected)
        for name in self.matrix:
            if name not in self.used:
                raise FieldError("matrix", f"nothing uses {name}; put {{{name}}} in the command")
        for name, keys in self.fields.items():
            if self.batch > 1 and keys & FORMS.keys():
                raise FieldError(name, "cannot take the value, as a batch has many; use {#}")
        in_unique = self.fields.get("unique", set())
        if self.spec.unique is not None and NUMBER not in in_unique:
            missing = [name for name in self.matrix if name not in in_unique]
            if self.each is not None and not in_unique & FORMS.keys():
                missing.append("" if self.batch == 1 else NUMBER)
            if missing:
                raise FieldError(
                    "unique", f"would make one job of many; add {{{missing[0]}}} to it"
                )

    def jobs(self) -> Iterator[JobSpec | None]:
        """Each value in turn with every combination, the last name changing fastest."""
        forms = [(key, form) for key, form in FORMS.items() if key in self.used]
        numbers = map(str, count(1))
        new, rest, fill = tuple.__new__, self.spec[2:], self.command.fill
        for batch, surely_fits in self._batches():
            if batch is None:
                yield None
                continue
            rows: list[dict[str, str]] = []
            for value in batch:
                rows.append(row := {})
                for key, form in forms:
                    row[key] = form(value)
            for combination in product(*self.matrix.values()):
                number = next(numbers)
                for row in rows:
                    row[NUMBER] = number
                    if combination:
                        row.update(zip(self.matrix, combination, strict=True))
                job = new(JobSpec, fill(rows) + rest)
                if not surely_fits:
                    _check_size(job)
                yield self._fill_fields(job, rows[0]) if self.fields else job

    def _batches(self) -> Iterator[tuple[list[str] | None, bool]]:
        """The values of each job, and whether that job is surely small enough to skip the size
        check."""
        widest = {name: max(map(values.byte_size, texts)) for name, texts in self.matrix.items()}
        alone, per_value, per_byte = self.command.sizes(widest | {NUMBER: 20})
        most = min(self.batch, self.command.most_values)
        room = self._room() if most > 1 else values.MAX_WORDS
        batch: list[str] = []
        size = alone
        for item in ("",) if self.each is None else self.each:
            if item is None:
                yield None, True
                continue
            try:
                value = values.word(item)
            except BadInput as error:
                raise FieldError("each", str(error)) from None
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

    def _fill_fields(self, job: JobSpec, row: Row) -> JobSpec:
        def filled(text: Any) -> Any:
            return self.templates[text].fill(row) if text in self.templates else text

        changes: dict[str, Any] = {}
        for name in self.fields:
            value, parse = getattr(job, name), PARSERS[name]
            try:
                if name == "cwd":
                    changes[name] = values.word(values.within(self.folder, filled(self.cwd)))
                elif name == "stdin":  # a value is only ever a path, whatever it looks like
                    path = values.filled_word(filled(value))
                    changes[name] = f"./{path}" if path == "-" or is_stored(path) else path
                elif name == "env":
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
        if "unique" in changes:
            folder = values.exact_label(
                self._real_path(changes.get("cwd", job.cwd)), values.MAX_WORD
            )
            changes["unique"] = in_directory(changes["unique"], folder, values.MAX_LABEL)
        return job._replace(**changes)


def _check_size(job: JobSpec) -> None:
    try:
        values.words(job.argv())
    except BadInput as error:
        raise FieldError("command", f"with its values filled in, {error}") from None
