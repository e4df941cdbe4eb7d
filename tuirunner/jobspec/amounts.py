"""Parsers for how much of a machine a job needs, and how much a runner has."""

import math
import re
from collections.abc import Callable

from tuirunner.jobspec import values
from tuirunner.model.errors import BadInput
from tuirunner.model.units import format_size, parse_size, shown, spelling

STEPS = 1000  # every amount is a whole number of thousandths, so that sums can be exact
MAX_AMOUNT = 10**9
MIN_MEMORY = 10**6  # bytes
MAX_RESOURCES = 16  # for one job
MAX_RESOURCE_NAME = 40  # characters

_BUILT_IN = ("cpus", "memory", "gpus")


def _amount(value: object) -> float:
    """Rounded down, so that three jobs that each need 1/3 fit in 1. A whole one is an int."""
    if not re.fullmatch(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?", text := spelling(value)):
        raise BadInput(f"{shown(value)} is not an amount: write it like 4 or 0.5")
    if (number := float(text)) > MAX_AMOUNT:
        raise BadInput(f"{shown(value)} is more than the limit of {MAX_AMOUNT:,}")
    if 0 < number < 1 / STEPS:
        raise BadInput(f"{shown(value)} is less than the least allowed, {1 / STEPS}")
    steps = math.floor(round(number * STEPS, 3))
    return steps / STEPS if steps % STEPS else steps // STEPS


def positive(value: object) -> float:
    if not (amount := _amount(value)):
        raise BadInput("must be more than 0")
    return amount


def gpus(value: object) -> float:
    if (amount := _amount(value)) > 1 and amount % 1:
        raise BadInput(f"{shown(value)} is neither a whole number nor a fraction of one card")
    return amount


def share(value: object) -> float:
    """A percentage. It needs its sign, since 0.5 could be meant either way."""
    if (text := spelling(value)) == "0":
        return 0.0
    if not text.endswith("%") or (percent := _amount(text[:-1])) > 100:
        raise BadInput(f"{shown(value)} is not a percentage from 0% to 100%")
    return percent / 100


def memory(value: object) -> int:
    if (size := parse_size(value)) < MIN_MEMORY:
        raise BadInput(
            f"{shown(value)} is less than the least allowed, {format_size(MIN_MEMORY)}: "
            "a number with no unit is bytes"
        )
    return size


def needed_resources(value: object) -> tuple[tuple[str, float], ...]:
    """Sorted, so that two jobs with the same needs have equal values."""
    return tuple(sorted(_named_amounts(value, MAX_RESOURCES, positive).items()))


def total_resources(value: object) -> dict[str, float]:
    return _named_amounts(value, values.MAX_ITEMS, _amount)


def _named_amounts(value: object, limit: int, parse: Callable[[object], float]) -> dict[str, float]:
    if isinstance(value, str):  # the console's form parts them with spaces
        value = values.labels(value)
    return values.numbers_by_name(value, "NAME=AMOUNT", limit, _resource_name, parse)


def _resource_name(key: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", name := values.label(key, MAX_RESOURCE_NAME)):
        raise BadInput("cannot name a resource: use letters, digits, _ and -")
    if name.lower() in _BUILT_IN:
        raise BadInput("is built in, and has a field and a setting of its own")
    return name


def gpu_devices(value: object) -> tuple[str, ...]:
    if isinstance(value, str) and value.strip().lower() == "none":
        return ()
    devices = values.labels(value)
    for device in devices:
        if not re.fullmatch(r"0|[1-9][0-9]{0,3}|(?:GPU|MIG)-[\w/-]+", device):
            raise BadInput(f"{shown(device)} is neither a card's number nor its UUID")
    return devices
