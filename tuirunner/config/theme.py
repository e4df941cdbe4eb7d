"""Themes for the console: TOML files that come with it, and those in the user's config folder."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tuirunner.config.bundled import bundled
from tuirunner.jobspec import values
from tuirunner.jobspec.faults import Faults, key_name, suggestion
from tuirunner.jobspec.files import file_name, read_toml
from tuirunner.model.errors import BadInput
from tuirunner.model.states import STATES
from tuirunner.model.units import shown

DEFAULT_THEME = "dark"
COLORS = ("background", "surface", "cursor", "border", "text", "muted", "accent", *STATES)
KEYS = ("base", "dark", "projects", "colors")
MAX_PROJECT_COLORS = 256


class Theme(NamedTuple):
    name: str
    dark: bool  # decides the shades in which jobs' own colours are shown
    colors: Mapping[str, str]  # has every one of COLORS, as #rrggbb
    projects: tuple[str, ...]


def theme_names(config_dir: str | None) -> list[str]:
    return list(_files(config_dir))


def load_theme(name: str, config_dir: str | None) -> Theme:
    """The user's theme of this name, or else the bundled one."""
    files = _files(config_dir)
    wanted = _proper(name)
    if wanted not in files:
        raise BadInput(f"there is no theme {shown(name)}{suggestion(wanted, files)}")
    return read_theme(files[wanted])


def read_theme(path: str) -> Theme:
    """What a file leaves out comes from its `base`, or from the bundled dark or light theme."""
    faults = Faults()
    table = _known(read_toml(path), KEYS, file_name(path), faults)
    given: dict[str, Any] = {}
    for key, parse in (("base", _base), ("dark", values.truth), ("projects", _project_colors)):
        try:
            if key in table:
                given[key] = parse(table[key])
        except BadInput as error:
            faults.add(f"{file_name(path)}: {key}", error)
    colors = _colors(table.get("colors", {}), f"{file_name(path)}: colors", faults)
    faults.raise_any()

    name = _proper(os.path.basename(path))
    if "background" in colors:
        given.setdefault("dark", _is_dark(colors["background"]))
    if "dark" in given and "projects" in given and len(colors) == len(COLORS):
        return Theme(name, given["dark"], colors, given["projects"])
    base = load_theme(given.get("base") or ("dark" if given.get("dark", True) else "light"), None)
    colors = {**base.colors, **colors}
    return Theme(name, given.get("dark", base.dark), colors, given.get("projects", base.projects))


def _files(config_dir: str | None) -> dict[str, str]:
    folders = [bundled("themes"), *([os.path.join(config_dir, "themes")] if config_dir else [])]
    files = {}
    for folder in folders:
        with suppress(OSError):
            for entry in sorted(os.listdir(folder)):
                if entry.lower().endswith(".toml") and not entry.startswith("."):
                    files[_proper(entry)] = os.path.join(folder, entry)
    return files


def _proper(name: str) -> str:
    name = name.strip().lower().removesuffix(".toml")
    return re.sub("[ _]", "-", name).replace("color-blind", "colour-blind")


def _known(
    table: Mapping[str, object], keys: tuple[str, ...], place: str, faults: Faults
) -> dict[str, object]:
    known = {}
    for spelled, value in table.items():
        key = key_name(spelled).replace("colours", "colors").replace("canceled", "cancelled")
        if key in known:
            faults.add(place, f"{shown(spelled)} is given twice")
        elif key in keys:
            known[key] = value
        else:
            faults.add(place, f"unknown key {shown(spelled)}{suggestion(key, keys)}")
    return known


def _colors(table: object, place: str, faults: Faults) -> dict[str, str]:
    if not isinstance(table, dict):
        faults.add(place, "expected a [colors] table")
        return {}
    colors = {}
    for key, value in _known(table, COLORS, place, faults).items():
        try:
            colors[key] = _color(value)
        except BadInput as error:
            faults.add(f"{place}.{key}", error)
    return colors


def _color(value: object) -> str:
    match = isinstance(value, str) and re.fullmatch(
        "#?((?:[0-9a-f]{3}){1,2})", value.strip().lower()
    )
    if not match:
        raise BadInput(f'{shown(value)} is not a colour such as "#7ab8ff"')
    return "#" + (match[1] if len(match[1]) == 6 else "".join(digit * 2 for digit in match[1]))


def _is_dark(color: str) -> bool:
    red, green, blue = bytes.fromhex(color[1:])
    return 0.3 * red + 0.59 * green + 0.11 * blue < 128


def _project_colors(value: object) -> tuple[str, ...]:
    if not (colors := tuple(map(_color, values.items(value, MAX_PROJECT_COLORS)))):
        raise BadInput("needs at least one colour")
    return colors


def _base(value: object) -> str:
    return load_theme(values.word(value), None).name
