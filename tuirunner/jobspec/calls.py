"""Reading the fields of a call: the function's name, and arguments that JSON keeps as they are."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tuirunner.jobspec import values
from tuirunner.jobspec.faults import FieldError
from tuirunner.model.calls import MAX_DEPTH, MAX_SIZE, to_json
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import shown

_ARGUMENTS_AT = JobSpec._fields.index("call_args")  # `call_kwargs` comes next
_SCALARS = frozenset({str, int, float, bool, type(None)})
_WAYS_TO_WRITE: tuple[tuple[Any, str], ...] = (
    (set | frozenset, "pass sorted(value)"),
    (os.PathLike, "pass str(path)"),
    (bytes | bytearray, "pass text, or the path of a file that holds them"),
)
_NOT_IN_MAIN = (
    "is in the program that is being run, which a worker cannot import: move it to a module, such "
    "as tasks.py, and import it from there"
)


def function_name(value: object) -> str:
    """`module:function`, from that text or from the function itself."""
    name = _name_of(value) if callable(value) else values.label(value)
    module, colon, function = name.partition(":")
    if module == "__main__":
        raise BadInput(f"{function} {_NOT_IN_MAIN}")
    parts = f"{module}.{function}".split(".")
    if all(map(str.isidentifier, parts)) and parts[-len(function.split(".")) - 1] != "py":
        return name
    module, function = (module, function) if colon else name.rpartition(".")[::2]
    module = module.removesuffix(".py").removeprefix("./").replace("/", ".")
    guess = f"{module}:{function.partition('(')[0]}"
    is_plausible = all(map(str.isidentifier, guess.replace(":", ".").split(".")))
    example = guess if is_plausible else "tasks:resize"
    raise BadInput(f"expected MODULE:FUNCTION, such as {example}, not {shown(name)}")


def _name_of(function: Callable[..., object]) -> str:
    module, path = getattr(function, "__module__", None), getattr(function, "__qualname__", None)
    if not (module and path):
        raise BadInput(
            f"{shown(function)} has no name to import it by: give a function of a module, and its "
            "arguments after it"
        )
    if "<" in path:
        what = "a lambda" if "<lambda>" in path else "a function inside another"
        raise BadInput(f"{what} cannot be imported: write it with def, at the top of a module")
    if module in ("__main__", "__mp_main__"):
        raise BadInput(f"{path} {_NOT_IN_MAIN}")
    found: object = sys.modules.get(module)
    for attribute in path.split("."):
        found = getattr(found, attribute, None)
    if found != function:
        raise BadInput(
            f"importing {module}:{path} would not give {shown(function)}: call a function at the "
            "top of a module, which makes the objects that it needs"
        )
    return f"{module}:{path}"


def arguments(value: object) -> str:
    return _as_json(value, list | tuple, 'a list, such as ["a.png", 80]')


def keywords(value: object) -> str:
    return _as_json(value, dict, 'a table, such as {"width": 80}')


def _as_json(value: Any, kind: Any, expected: str) -> str:
    """Text is JSON already, as it is in an option."""
    if isinstance(value, str):
        _check_size(value)
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise BadInput(f"{shown(value)} is not JSON; expected {expected}") from None
    if not isinstance(value, kind):
        raise BadInput(f"expected {expected}, not {shown(value)}")
    _check(value, MAX_DEPTH, [MAX_SIZE])
    try:
        text = to_json(value)
    except ValueError:
        raise BadInput("JSON has no nan, inf or number this long: pass it as text") from None
    _check_size(text)
    return text


def _check_size(text: str) -> None:
    if len(text) > MAX_SIZE or len(text.encode("utf-8", "backslashreplace")) > MAX_SIZE:
        raise _too_large()


def _too_large() -> BadInput:
    return BadInput(
        f"is larger than the limit of {MAX_SIZE:,} bytes of JSON: put the data in a file, and "
        "pass its path"
    )


def _check(value: Any, depth: int, room: list[int]) -> None:
    """`room` counts down, so that a small value whose parts are shared many times is refused before
    it is written out."""
    if not depth:
        raise BadInput(f"is nested past the limit of {MAX_DEPTH} levels, or holds itself")
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise BadInput(f"JSON would turn the key {shown(key)} into text: pass str(key)")
        value = [*value, *value.values()]
    for item in value:
        room[0] -= len(item) + 1 if type(item) is str else 1
        if room[0] < 0:
            raise _too_large()
        if type(item) in _SCALARS or isinstance(item, str | int | float):
            continue
        if not isinstance(item, list | tuple | dict):
            raise BadInput(f"{shown(item)} is a {type(item).__name__}, not JSON: {_advice(item)}")
        _check(item, depth - 1, room)


def _advice(value: object) -> str:
    for kind, way in _WAYS_TO_WRITE:
        if isinstance(value, kind):
            return way
    if hasattr(value, "isoformat"):
        return "pass value.isoformat()"
    return "pass numbers, text, lists and dicts, such as an id to look it up by"


def folders(value: object) -> tuple[str, ...]:
    return tuple(os.path.expanduser(values.filled_word(each)) for each in values.items(value))


def check_call(spec: JobSpec) -> None:
    """A job has a command or a call, and the fields of only that one."""
    if spec.call and spec.command:
        raise FieldError("call", "cannot be given with a command: choose one")
    if spec.call and spec.args:
        raise FieldError("args", "is for a command; a call takes `call_args`")
    for name in () if spec.call else ("call_args", "call_kwargs"):
        if getattr(spec, name) != JobSpec._field_defaults[name]:
            raise FieldError(name, "needs `call`, the function to give them to")


def with_one_more(args: str, value: object) -> str:
    return to_json([*json.loads(args), value])


def with_keyword(kwargs: str, name: str, value: str) -> str:
    if name in (given := json.loads(kwargs)):
        raise BadInput(f"has {shown(name)}, which the matrix or the table would give too")
    return to_json(given | {name: value})


def texts_in(text: str) -> list[str]:
    found: list[str] = []
    map_texts(text, found.append)
    return found


def map_texts(text: str, change: Callable[[str], object]) -> object:
    """The value of this JSON, with this done to each text in it that is not a key."""

    def changed(value: object) -> object:
        if isinstance(value, Mapping):
            return {key: changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if isinstance(value, str) else value

    return changed(json.loads(text))


def with_arguments(like: JobSpec, args: object, kwargs: object) -> JobSpec:
    """This runs for each call of a `map`, so it avoids `_replace`, which is slower."""
    own = arguments(args), keywords(kwargs) if kwargs else "{}"
    return tuple.__new__(JobSpec, like[:_ARGUMENTS_AT] + own + like[_ARGUMENTS_AT + len(own) :])
