"""Giving a call that a Python program submits the means to import what that program can."""

import os
import site
import sys
from collections.abc import Mapping
from functools import lru_cache
from importlib import invalidate_caches
from importlib.machinery import PathFinder

from tuirunner.jobspec.faults import FieldError, suggestion
from tuirunner.model.inheritance import from_locale
from tuirunner.model.spec import JobSpec


def with_this_interpreter(spec: JobSpec) -> JobSpec:
    """One that names another interpreter may be meant for code that is not here, so it is taken on
    trust."""
    if not spec.call:
        return spec
    folders = spec.python_path or _own_folders(os.getcwd(), *sys.path)
    if not spec.python:
        _check(spec.call, spec.cwd, (*folders, spec.cwd, *_python_path_in(dict(spec.env))))
    return spec._replace(
        python=spec.python or from_locale(sys.executable),
        python_path=() if folders == (spec.cwd,) else folders,
    )


@lru_cache(maxsize=8)
def _own_folders(cwd: str, *entries: str) -> tuple[str, ...]:
    """Those of `sys.path` that the interpreter would not have in any program."""
    library = os.path.dirname(os.__file__)
    usual = {*site.getsitepackages(), site.getusersitepackages(), library, f"{library}/lib-dynload"}
    paths = (os.path.normpath(os.path.join(cwd, entry)) for entry in entries)
    own = (path for path in paths if path not in usual and os.path.exists(path))
    return tuple(dict.fromkeys(map(from_locale, own)))


def _python_path_in(variables: Mapping[str, str]) -> list[str]:
    return variables.get("PYTHONPATH", "").split(os.pathsep)


@lru_cache(maxsize=256)
def _check(function: str, cwd: str, folders: tuple[str, ...]) -> None:
    """Nothing is imported for this, since a submitter may want to stay light."""
    module, _, attributes = function.partition(":")
    package = module.partition(".")[0]
    invalidate_caches()
    spec = PathFinder.find_spec(package, [os.path.join(cwd, folder) for folder in folders])
    found = (finder.find_spec(package, None) for finder in sys.meta_path)
    if not (spec := spec or next(filter(None, found), None)):
        raise FieldError(
            "call",
            f"no module named {package} can be imported from here. If only the workers have it, "
            "name their interpreter with `python`",
        )
    loaded, name = sys.modules.get(module), attributes.partition(".")[0]
    is_the_same = getattr(sys.modules.get(package), "__file__", None) == spec.origin
    # The file may have been given the function since this process imported it.
    if loaded and is_the_same and not hasattr(loaded, name) and not _mentions(loaded, name):
        raise FieldError("call", f"{module} has no {name}{suggestion(name, dir(loaded))}")


def _mentions(module: object, name: str) -> bool:
    try:
        with open(getattr(module, "__file__", None) or "", "rb") as file:
            return name.encode() in file.read()
    except OSError:
        return False
