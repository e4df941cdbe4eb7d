"""Importing at once what would otherwise be imported at first use.

A process that lives long may outlive an upgrade, and must not load the next version's files.
"""

import os
from importlib import import_module

_FOLDER = os.path.dirname(__file__)
_FOR_A_QUEUE = ("model", "jobspec", "config", "present", "store", "client")


def preload(*packages: str) -> None:
    """Every module that a queue may use, and those of these other packages."""
    for package in (*_FOR_A_QUEUE, *packages):
        for folder, _, files in os.walk(os.path.join(_FOLDER, package)):
            for file in sorted(files):
                path = os.path.relpath(os.path.join(folder, file), _FOLDER)
                # PostgreSQL's need psycopg, and are all imported when a queue connects to it.
                if file.endswith(".py") and "postgres" not in path:
                    name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                    import_module(f"tuirunner.{name}")
