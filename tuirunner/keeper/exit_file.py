"""The file in which a keeper leaves the exits that no runner has stored."""

import json
import os
import time

from tuirunner.keeper.protocol import Inventory


def write(path: str, inventory: Inventory) -> None:
    """The file appears whole or not at all."""
    descriptor = os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "w", encoding="ascii") as file:
        json.dump([_clock_offset(), *inventory], file)
        file.flush()
        os.fsync(descriptor)
    os.replace(f"{path}.new", path)


def read(path: str) -> Inventory | None:
    try:
        with open(path, encoding="ascii") as file:
            offset, *values = json.load(file)
    except (FileNotFoundError, ValueError):
        return None
    # The monotonic clock starts again when the machine does.
    inventory = Inventory.from_values(*values)
    shift, now = offset - _clock_offset(), time.monotonic()
    exits = [
        each._replace(ended=each.ended and min(each.ended + shift, now)) for each in inventory.exits
    ]
    return inventory._replace(exits=exits)


def _clock_offset() -> float:
    return time.time() - time.monotonic()
