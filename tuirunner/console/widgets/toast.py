"""Textual's toasts, for text that may come from a job."""

from typing import Any

from textual.app import App
from textual.notifications import SeverityLevel

from tuirunner.present.text import plain

LONGEST = 300


def toast_text(message: str) -> str:
    return plain(message)[:LONGEST]


def toast(app: App[Any], title: str, message: str, severity: SeverityLevel = "error") -> None:
    """Any thread may call this."""
    app.notify(toast_text(message), title=title, severity=severity, markup=False)
