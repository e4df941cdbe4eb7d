"""The settings in force, wherever each came from."""

import os
from binascii import crc32
from collections.abc import Mapping
from typing import NamedTuple

_NOT_FOR_A_RUNNER = ("home", "config_dir", "bell", "forced", "configured", "configured_at")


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
    on_alert: str | None = None
    notify: tuple[str, ...] = ()
    hook_timeout: float = 60.0
    bell: bool = False
    database_url: str | None = None
    lease: float = 120.0
    # For a runner only: its name, the labels it carries and the projects it serves (none: all).
    runner_name: str | None = None
    labels: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    # What the runner has. None leaves it to be found from the machine.
    total_cpus: float | None = None
    total_memory: int | None = None
    gpu_devices: tuple[str, ...] | None = None
    total_resources: Mapping[str, float] = {}
    min_free_memory: float = 0.05  # as a share of all
    avoid_busy_gpus: bool = True
    # Where values came from decides whether they beat a limit that was changed while running.
    forced: frozenset[str] = frozenset()  # names given by a flag or a variable
    configured: frozenset[str] = frozenset()  # names given in config.toml
    configured_at: float = 0.0  # when config.toml last changed

    def store_key(self) -> str:
        """Tells apart the stores that one home may be used with, and the hosts that share it.
        Two spellings of one URL count as two stores, as they do for the paths of logs."""
        if self.database_url is None:
            return "sqlite"
        return f"{os.uname().nodename} {_checksum(self.database_url):x}"

    def checksums(self) -> dict[str, int]:
        """Of each setting that an edit of config.toml would change for a runner."""
        return {
            name: _checksum(sorted(value.items()) if isinstance(value, Mapping) else value)
            for name, value in self._asdict().items()
            if name not in (*_NOT_FOR_A_RUNNER, *self.forced)
        }

    def __repr__(self) -> str:
        # `database_url` and `notify` may hold passwords.
        return f"<Settings of {self.home}>"


def _checksum(value: object) -> int:
    return crc32(ascii(value).encode())
