"""Finding and reading the cgroups, of version 1 or 2, that this process is in."""

import os
from contextlib import suppress

PROC = "/proc"


def read(*path: str) -> str:
    """Empty if there is no such file, as on another system or in the other version."""
    with suppress(OSError), open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
        return file.read()
    return ""


def number(*path: str) -> int | None:
    """None for a limit that is not set, which reads `max` or `-1`."""
    return int(text) if (text := read(*path).strip()).isdigit() else None


def counters(*path: str) -> dict[str, int]:
    """Of a file with a name and a number on each line."""
    lines = (line.split() for line in read(*path).splitlines())
    return {name.rstrip(":"): int(value) for name, value, *_ in lines}


def folders(controller: str) -> list[str]:
    """That of this process's cgroup, and then those above it, whose limits hold for it too."""
    paths: dict[str, str] = {}
    for line in read(PROC, "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), path)
    # Version 2 names no controller, and has those that version 1 has not taken.
    kind, own = ("cgroup", paths[controller]) if controller in paths else ("cgroup2", paths.get(""))
    for line in read(PROC, "self/mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        mounted, *_, options = source.split()
        if own and mounted == kind and (kind == "cgroup2" or controller in options.split(",")):
            # A container may have only its own part of the hierarchy mounted.
            root, point = mount.split()[3:5]
            parts = os.path.relpath(own, root).split("/")
            if ".." not in (*parts, *own.split("/")):
                parts = [part for part in parts if part != "."]
                return [os.path.join(point, *parts[:depth]) for depth in range(len(parts), -1, -1)]
    return []
