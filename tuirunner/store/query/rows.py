"""A job's row, and a JobSpec to and from it."""

import json
import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from tuirunner.model.calls import arguments_in, call_text
from tuirunner.model.eligibility import MET, is_barrier
from tuirunner.model.errors import BadInput, NoSuchJob
from tuirunner.model.groups import MARK, is_group
from tuirunner.model.resources import shape_of
from tuirunner.model.spec import AT_BOOT, NO_TIMEOUT, JobSpec
from tuirunner.model.states import UNFINISHED, Cause, Stage
from tuirunner.model.unique import text_and_directory
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import groups


class JobRow(NamedTuple):
    id: int = 0
    stage: Stage = "held"
    sort_key: float = 0
    project: str = ""
    priority: int = 0
    key: str = ""
    runs_on: str = ""
    command: str = ""
    args: str = ""
    name: str = ""
    params: str = ""
    options: str = ""
    environment: int | None = None
    submitted_at: float = 0
    due_at: float | None = None
    queued_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    hold: int = 0  # a sum of the HELD_BY values
    attempt: int = 0
    failures: int = 0
    cause: Cause | None = None
    message: str | None = None
    exit_code: int | None = None
    runner: str | None = None
    slot: int | None = None
    key_slot: int | None = None
    frozen: int = 0
    has_needs: int = 0
    needed: int = 0
    unique_key: str | None = None
    schedule: str | None = None
    fired_for: float | None = None
    submission: int | None = None  # of a named job: the first id of those submitted with it
    group_name: str = ""
    limited_group: str = ""  # the same, if the group had a limit when the job was last queued
    shape: str = ""
    cards: str | None = None
    time_limit: float | None = None
    submitter: int | None = None

    @property
    def is_up_to_date(self) -> bool:
        return self.stage == "succeeded" and self.started_at is None

    cancelled_by: str | None = None


HELD_BY_USER, HELD_BY_FAILURES, HELD_BY_EDITOR = 1, 2, 4
MAX_ID = 2**63 - 1
MOST_LISTED = 500  # values in one statement
_MOST_INDEXED = 2000  # bytes; PostgreSQL takes 2,704 in one entry of an index
SELECT_ROWS = f"SELECT {', '.join(JobRow._fields)} FROM jobs"
# A spec begins with the fields in which the jobs of a bulk load differ. They share the others,
# which are encoded once for them all.
OWN_COLUMNS = ("command", "args", "name", "params")
# A call's arguments are kept in `command`, as part of the text that lists show and searches read.
_OWN_FIELDS = (*OWN_COLUMNS, "call_args", "call_kwargs")
# The fields that no query looks at are kept together, as JSON. So a new one needs no migration.
_STORED_APART = (
    *_OWN_FIELDS,
    "project",
    "priority",
    "key",
    "unique",
    "hold",
    "needs",
    "after",
    "group",
    "group_limit",
)
_OPTIONS = tuple(name for name in JobSpec._fields if name not in _STORED_APART)
# What a stored spec has for each field that it leaves out. Formats 1 and 2 had no `background`, and
# their jobs always had what was left of them stopped.
_BLANK = JobSpec("", background="stop")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_read_json = json.JSONDecoder().raw_decode  # twice as quick as `loads` on short texts


def select(db: Database, where: str, params: Sequence[object] = ()) -> list[JobRow]:
    return list(map(JobRow._make, db.query(f"{SELECT_ROWS} WHERE {where}", params)))


def by_ids(db: Database, ids: Sequence[int], suffix: str = "") -> list[JobRow]:
    """In the order given, without those that do not exist."""
    found = {row.id: row for row in select(db, f"id IN ({marks(ids)}) {suffix}", ids)}
    return [found[job_id] for job_id in ids if job_id in found]


def up_to_date(db: Database, ids: Sequence[int]) -> list[int]:
    return db.column(
        f"""SELECT id FROM jobs WHERE id IN ({marks(ids)}) AND stage || '' = 'succeeded'
            AND started_at IS NULL ORDER BY id""",
        ids,
    )


def holder_of(db: Database, unique: str) -> int | None:
    return holders_of(db, [unique]).get(unique)


def holders_of(db: Database, uniques: Sequence[str]) -> dict[str, int]:
    """The job that has each `unique` value, which is one that is unfinished or has succeeded.

    A value may be made of a text and a directory. A job in that directory whose value is the bare
    text then counts as having it too.
    """
    holders: dict[str, int] = {}
    for start in range(0, len(uniques), MOST_LISTED // 2):
        stored = {storable(unique): unique for unique in uniques[start : start + MOST_LISTED // 2]}
        local = {parts: stored[key] for key in stored if (parts := text_and_directory(key))}
        keys = [*stored, *(text for text, _ in local)]
        found = db.query(
            f"""SELECT unique_key, id, options FROM jobs WHERE unique_key IN ({marks(keys)})
                AND stage || '' NOT IN ('failed', 'cancelled')""",
            keys,
        )
        for key, job_id, options in found:
            if key in stored:
                holders[stored[key]] = job_id
            elif unique := local.get((key, os.path.realpath(options_of(options).cwd))):
                holders.setdefault(unique, job_id)
    return holders


def reference(db: Database, parent: int) -> int | str:
    """A dependency's parent, as `needs` has it."""
    return MARK + groups.of_parent(db, parent).name if is_group(parent) else parent


def with_parents(db: Database, job_id: int, spec: JobSpec) -> JobSpec:
    edges = db.query(
        "SELECT parent, strict FROM dependencies WHERE job = ? ORDER BY parent", (job_id,)
    )
    edges = [(reference(db, parent), strict) for parent, strict in edges if not is_barrier(parent)]
    return spec._replace(
        needs=tuple(parent for parent, strict in edges if strict),
        after=tuple(parent for parent, strict in edges if not strict),
    )


def worst_dependency(db: Database, job_id: int) -> tuple[int, int]:
    """The worst status among a job's dependencies, and a parent that has it if it is not MET."""
    found = db.query(
        """SELECT status, parent FROM dependencies WHERE job = ? AND status > 0
           ORDER BY status DESC LIMIT 1""",
        (job_id,),
    )
    return found[0] if found else (MET, 0)


def unfinished_run(
    db: Database, schedule: str, before: int = MAX_ID, *, runs_on: str | None = None
) -> int | None:
    """The schedule's latest unfinished run with an id below `before`, and these labels if given."""
    latest: int | None = db.value(
        f"""SELECT max(id + 0) FROM jobs WHERE schedule = ? AND stage IN ({marks(UNFINISHED)})
            AND id + 0 < ? AND runs_on = coalesce(?, runs_on)""",
        (schedule, *UNFINISHED, before, runs_on),
    )
    return latest


def run_in_the_way(db: Database, row: JobRow) -> int | None:
    """Another run of the job's schedule that must end first. That is an earlier one, or one that is
    queued or running already, as a later one may be when this one is retried."""
    if not row.schedule or (row.runs_on and _fires_at_boot(db, row.schedule)):
        return None
    has_turn: int | None = db.value(
        """SELECT id FROM jobs WHERE schedule = ? AND stage IN ('running', 'queued')
           AND id + 0 <> ? LIMIT 1""",
        (row.schedule, row.id),
    )
    return has_turn or unfinished_run(db, row.schedule, before=row.id)


def _fires_at_boot(db: Database, schedule: str) -> bool:
    """Its run on one machine, which may be a server that never ends, must not hold up another's."""
    spec = db.value("SELECT spec FROM schedules WHERE name = ?", (schedule,))
    return bool(spec) and json.loads(spec)["cron"] == AT_BOOT


def storable(text: str) -> str:
    """Text that both databases accept: bytes that were not UTF-8, and NUL, become escapes."""
    if not text.isascii():
        text = text.encode("utf-8", "backslashreplace").decode()
    return text.replace("\0", "\\0")


def to_json(value: object) -> str:
    """Storable JSON that loses nothing, as `storable` escapes a lone surrogate just as JSON
    does."""
    return storable(_encode(value))


def _words_json(words: Iterable[str]) -> str:
    return f"[{','.join(map(encode_basestring, words))}]"


def params_json(params: Iterable[tuple[str, str]]) -> str:
    """The members of a JSON object, without its braces."""
    return storable(
        ",".join([f"{encode_basestring(name)}:{encode_basestring(text)}" for name, text in params])
    )


def shared_fields(spec: JobSpec) -> tuple[Any, ...]:
    """The values of all its fields but those that OWN_COLUMNS hold."""
    return spec[len(_OWN_FIELDS) :]


def own_values(spec: JobSpec) -> tuple[str, str, str, str]:
    """The values of OWN_COLUMNS. This runs for each job of a bulk load, so it avoids the general
    JSON encoder, which is slower."""
    command, args, name, params = spec.command, spec.args, spec.name, spec.params
    if spec.call:
        command = call_text(spec.call, spec.call_args, spec.call_kwargs)
    return (
        storable(encode_basestring(command) if isinstance(command, str) else _words_json(command)),
        storable(_words_json(args)) if args else "",
        storable(name) if name else "",
        f"{{{params_json(params)}}}" if params else "",
    )


def cards_in(cards: str | None) -> tuple[str, ...]:
    return tuple(cards.split(",")) if cards else ()


def label_text(labels: Iterable[str]) -> str:
    """Labels as they are stored: sorted, and each in brackets so that none is part of another."""
    return "".join(f"[{storable(label)}]" for label in sorted(set(labels)))


@lru_cache(maxsize=64)
def _options_json(values: tuple[object, ...]) -> str:
    pairs = zip(_OPTIONS, values, strict=True)
    return to_json({name: value for name, value in pairs if value != getattr(_BLANK, name)})


def check_storable(spec: JobSpec) -> None:
    lane = f"{spec.project}{spec.key or ''}{label_text(spec.runs_on) if spec.runs_on else ''}"
    lane += shape_of(spec) + 2 * (
        spec.group or ""
    )  # an index of `group_backlogs` has the group twice
    for what, text in (
        ("project, key, group, resources and runs_on together", lane),
        ("unique", spec.unique),
    ):
        if text and len(storable(text).encode()) > _MOST_INDEXED:
            raise BadInput(f"{what}: longer than the limit of {_MOST_INDEXED:,} bytes")


def shared_columns(spec: JobSpec, now: float) -> dict[str, Any]:
    """The columns that follow from the fields which a batch of jobs has in common."""
    check_storable(spec)
    return {
        "project": storable(spec.project),
        "priority": spec.priority,
        "key": storable(spec.key or ""),
        "runs_on": label_text(spec.runs_on),
        "options": _options_json(tuple([getattr(spec, name) for name in _OPTIONS])),
        "due_at": spec.at if spec.delay is None else now + spec.delay,
        "shape": shape_of(spec),
        "time_limit": None if spec.timeout == NO_TIMEOUT else spec.timeout,
        "hold": int(spec.hold),
        "has_needs": int(bool(spec.needs or spec.after)),
        "unique_key": spec.unique and storable(spec.unique),
    }


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def spec_from_fields(fields: dict[str, Any]) -> JobSpec:
    return _BLANK._replace(**{name: _tuples(value) for name, value in fields.items()})


@lru_cache(maxsize=64)
def options_of(options: str) -> JobSpec:
    """A spec with only the fields that are kept in the `options` column."""
    return spec_from_fields(json.loads(options))


@lru_cache(maxsize=64)
def _stored_shared_fields(
    options: str, project: str, priority: int, key: str, hold: int, unique: str | None, group: str
) -> tuple[Any, ...]:
    held = bool(hold & ~HELD_BY_EDITOR)
    return shared_fields(
        options_of(options)._replace(
            project=project,
            priority=priority,
            key=key or None,
            hold=held,
            unique=unique,
            group=group or None,
        )
    )


def params_of(row: JobRow) -> dict[str, str]:
    return _read_json(row.params)[0] if row.params else {}


def spec_of(row: JobRow) -> JobSpec:
    """A job's spec without `needs` and `after`, which have a table of their own."""
    command, arguments = _read_json(row.command)[0], ("[]", "{}")
    if options_of(row.options).call:
        command, arguments = "", arguments_in(command)
    return JobSpec(
        command if isinstance(command, str) else tuple(command),
        tuple(json.loads(row.args)) if row.args else (),
        row.name or None,
        tuple(params_of(row).items()) if row.params else (),
        *arguments,
        *_stored_shared_fields(
            row.options,
            row.project,
            row.priority,
            row.key,
            row.hold,
            row.unique_key,
            row.group_name,
        ),
    )


def one(db: Database, job_id: int) -> JobRow:
    if 0 < job_id <= MAX_ID and (found := by_ids(db, [job_id])):
        return found[0]
    raise NoSuchJob(f"there is no job {job_id}")


def migrated_to(db: Database) -> str | None:
    """The database to which `migrate` has copied this store."""
    name: str | None = db.value("SELECT migrated_to FROM state")
    return name


def count_waiting(db: Database) -> int:
    return int(db.value("SELECT waiting FROM state"))


def count_changes(db: Database) -> int:
    return int(db.value("SELECT changes FROM state"))
