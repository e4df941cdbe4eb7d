"""Whether a job is up to date, and what to remember of one that has run. All of this blocks."""

import json
import os
from typing import NamedTuple

from tuirunner.model import globs
from tuirunner.model.fingerprint import (
    Files,
    Fingerprint,
    change_in_files,
    change_in_recipe,
    recipe_of,
)
from tuirunner.model.spec import JobSpec
from tuirunner.model.stored_input import is_stored
from tuirunner.runner.files import Disk, Stamp, Unknowable
from tuirunner.store.jobs.verdicts import Remembered, UpToDate
from tuirunner.store.query.verdicts import Case

_NOTHING = Fingerprint({}, {}, {})


class Paths(NamedTuple):
    """The fields of a job that name its files."""

    cwd: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, spec: JobSpec) -> "Paths":
        inputs = spec.inputs
        if spec.stdin and not is_stored(spec.stdin) and spec.stdin != os.devnull:
            inputs += (globs.escape(spec.stdin),)
        return cls(spec.cwd, inputs, spec.outputs)


class Baseline(NamedTuple):
    """How things stood just before a job started."""

    paths: Paths
    fingerprint: Fingerprint  # with the outputs of its last success, which may not need reading
    doubt: str | None  # why its success could not be trusted, if that is known already

    def to_json(self) -> str:
        return json.dumps([self.paths, self.fingerprint.to_json(), self.doubt])

    @classmethod
    def from_json(cls, text: str) -> "Baseline":
        paths, fingerprint, doubt = json.loads(text)
        return cls(Paths(*paths), Fingerprint.from_json(fingerprint), doubt)


class MustRun(NamedTuple):
    why: str
    baseline: Baseline


def judge(disk: Disk, case: Case) -> UpToDate | MustRun:
    paths, recipe = Paths.of(case.spec), recipe_of(case.spec)
    last = Fingerprint.from_json(case.fingerprint) if case.fingerprint else _NOTHING
    why = _why_whatever_its_files(case) or change_in_recipe(last.recipe, recipe)
    try:
        inputs = disk.read(_find_inputs(disk, paths), last.inputs)
    except Unknowable as doubt:
        return MustRun(str(doubt), Baseline(paths, _NOTHING, str(doubt)))
    if not (why := why or _change("input", last.inputs, inputs)):
        try:
            outputs = disk.read(_find_outputs(disk, paths), last.outputs)
        except Unknowable as doubt:
            why = str(doubt)
        else:
            if not (why := _change("output", last.outputs, outputs)):
                now = Fingerprint(recipe, inputs, outputs)
                return UpToDate(case, None if now == last else now.to_json())
    return MustRun(why, Baseline(paths, Fingerprint(recipe, inputs, last.outputs), None))


def if_up_to_date(disk: Disk, case: Case) -> UpToDate | None:
    """As `judge`, for a job that is not about to start, and so needs no baseline."""
    verdict = None if _why_whatever_its_files(case) else judge(disk, case)
    return verdict if isinstance(verdict, UpToDate) else None


def remember(disk: Disk, baseline: Baseline) -> Remembered:
    """For a job that has just succeeded."""
    paths, before, doubt = baseline
    if doubt:
        return Remembered(None, doubt)
    try:
        outputs = _find_outputs(disk, paths)
        # Stamps tell of an input that was changed and then changed back, as digests would not.
        stamps = _find_inputs(disk, paths)
        change = change_in_files(
            "input",
            {path: file.stamp for path, file in before.inputs.items()},
            {path: stamp.text for path, stamp in stamps.items()},
        )
        inputs = before.inputs if change else disk.read(stamps, before.inputs)
        if change := change or _change("input", before.inputs, inputs):
            return Remembered(None, f"{change} while it ran")
        left = Fingerprint(before.recipe, inputs, disk.read(outputs, before.outputs))
    except Unknowable as error:
        return Remembered(None, f"{error} when it ended")
    return Remembered(left.to_json(), None)


def _why_whatever_its_files(case: Case) -> str | None:
    if case.retried:
        return "it was retried"
    if case.spec.force:
        return "it was forced"
    if case.doubt:
        return f"job {case.last_run} ran it last, and {case.doubt}"
    return None if case.fingerprint else "no earlier success is known"


def _change(role: str, then: Files, now: Files) -> str | None:
    if then == now:
        return None
    return change_in_files(role, *({p: f.digest for p, f in each.items()} for each in (then, now)))


def _find_inputs(disk: Disk, paths: Paths) -> dict[str, Stamp]:
    stamps, unmatched = disk.find(paths.inputs)
    for pattern in unmatched:
        if path := globs.as_path(pattern):  # a glob may well match nothing
            raise Unknowable(f"input {path} was missing")
    # A glob or a folder may take in the job's own outputs, which are then no inputs.
    named = set(map(globs.as_path, paths.inputs))
    if unnamed := [path for path in stamps if path not in named]:
        made = disk.find([pattern for pattern in paths.outputs if pattern not in paths.inputs])
        own = {os.path.normpath(disk.locate(path)) for path in made.stamps}
        for path in unnamed if own else ():
            if os.path.normpath(disk.locate(path)) in own:
                del stamps[path]
    return stamps


def _find_outputs(disk: Disk, paths: Paths) -> dict[str, Stamp]:
    stamps, unmatched = disk.find(paths.outputs)
    if unmatched:
        raise Unknowable(f"output {globs.as_path(unmatched[0]) or unmatched[0]} was missing")
    return stamps
