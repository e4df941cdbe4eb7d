"""The settings in force, wherever each came from."""

import os
from collections.abc import Mapping
from typing import NamedTuple


class Settings(NamedTuple):
    home: str  # absolute; holds the store and the logs
    config_dir: str  # absolute; holds config.toml and the user's themes
    max_workers: int = max(4, os.cpu_count() or 1)
    max_per_project: int | None = None  # None leaves only `max_workers`
    project_limits: Mapping[str, int] = {}
    key_limits: Mapping[str, int] = {}
    grace: float = 30.0
    kill_grace: float = 5.0
    timeout: float | None = None
    fair_share: int = 10
    max_queued: int = 50_000_000
    max_log: int = 1_000_000_000
    keep: float = 30 * 86400.0
    on_finish: str | None = None
    on_idle: str | None = None
    hook_timeout: float = 60.0
    bell: bool = False
    database_url: str | None = None
    lease: float = 120.0
    # For a runner only: its name, the labels it carries and the projects it serves (none: all).
    runner_name: str | None = None
    labels: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    # Where values came from decides whether they beat a limit that was changed while running.
    forced: frozenset[str] = frozenset()  # names given by a flag or a variable
    configured: frozenset[str] = frozenset()  # names given in config.toml
    configured_at: float = 0.0  # when config.toml last changed

    def __repr__(self) -> str:
        # `database_url` may hold a password.
        return f"<Settings of {self.home}>"
