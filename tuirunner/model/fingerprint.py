"""What a success is remembered by, and what keeps a later job from being up to date with it."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from tuirunner.model.spec import JobSpec

MAX_FILES = 100_000  # in one job's inputs, or its outputs

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class File(NamedTuple):
    digest: str  # of its contents
    stamp: str  # its size, times and inode
    # It was read so soon after a write that another could have left the stamp the same.
    racy: bool = False


Files = Mapping[str, File]  # by path, as the job would write it


class Fingerprint(NamedTuple):
    recipe: Mapping[str, str]
    inputs: Files
    outputs: Files

    def to_json(self) -> str:
        return _encode(self)

    @classmethod
    def from_json(cls, text: str) -> "Fingerprint":
        recipe, inputs, outputs = json.loads(text)
        return cls(recipe, _files(inputs), _files(outputs))


def _files(values: Mapping[str, list[object]]) -> Files:
    return {path: File._make(file) for path, file in values.items()}


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:32]


_digest_of_shared = lru_cache(maxsize=64)(_digest)  # for what the jobs of a batch have in common


def _command(spec: JobSpec) -> object:
    return (spec.call, spec.call_args, spec.call_kwargs) if spec.call else (spec.command, spec.args)


def _interpreter(spec: JobSpec) -> object:
    if spec.call:
        return spec.python, spec.python_path
    return spec.shell if isinstance(spec.command, str) else None


def target_of(spec: JobSpec) -> str:
    """Jobs with the same target are one piece of work, of which only the last run is remembered.

    That is the files that they make. A job that makes none is known by its name or its command.
    """
    if spec.outputs:
        what: object = sorted(os.path.normpath(os.path.join(spec.cwd, o)) for o in spec.outputs)
    else:
        # The calls of a `map` share a name, and their arguments are to them what parameters are.
        known_by = (spec.name, spec.call_args, spec.call_kwargs) if spec.name else _command(spec)
        what = (known_by, spec.cwd, sorted(spec.params), sorted(spec.inputs), spec.stdin)
    # Machines that do not share their files each have their own copy of the same path.
    return _digest((what, sorted(spec.runs_on)))


def recipe_of(spec: JobSpec) -> dict[str, str]:
    """All but its files that decides what a job makes, by the words for each part. The parts are
    digests, since variables may hold secrets and this outlasts the job."""
    return {
        "parameters": _digest(sorted(spec.params)),
        "command": _digest(_command(spec)),
        "directory": _digest_of_shared(spec.cwd),
        "interpreter" if spec.call else "shell": _digest_of_shared(_interpreter(spec)),
        "variables": _digest_of_shared((*sorted(spec.env), spec.inherit_env)),
        "standard input": _digest_of_shared(spec.stdin),
    }


def change_in_recipe(then: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    return next((f"its {part} changed" for part in now if then.get(part) != now[part]), None)


def change_in_files(role: str, then: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """Given a digest or a stamp for each path. The role is "input" or "output"."""
    if then == now:
        return None
    path, *others = sorted({path for path, _ in then.items() ^ now.items()})
    what = "changed" if path in then and path in now else "went" if path in then else "appeared"
    return f"{role} {path} {what}" + (f" (and {len(others):,} more differed)" if others else "")
