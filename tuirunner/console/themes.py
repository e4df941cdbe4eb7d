"""Choosing the theme to open in, and remembering a new choice."""

from contextlib import suppress
from pathlib import Path

from tuirunner.config.theme import DEFAULT_THEME, Theme, load_theme
from tuirunner.model.errors import BadInput
from tuirunner.model.settings import Settings

CHOICE_FILE = "console-theme"


def opening_theme(settings: Settings, asked_for: str | None) -> tuple[Theme, str | None]:
    """The theme to open in, and what was wrong if that is not the one that was wanted."""
    try:
        return load_theme(asked_for or _remembered(settings), settings.config_dir), None
    except BadInput as error:
        return load_theme(DEFAULT_THEME, None), str(error)


def remember(settings: Settings, theme: Theme) -> None:
    path = Path(settings.home, CHOICE_FILE)
    with suppress(OSError):  # a full disk should not keep the colours from changing
        path.touch(0o600)
        path.write_text(f"{theme.name}\n", "utf-8", "replace")


def _remembered(settings: Settings) -> str:
    try:
        name = Path(settings.home, CHOICE_FILE).read_text("utf-8-sig", "replace")
    except OSError:
        return DEFAULT_THEME
    return name.strip() or DEFAULT_THEME
