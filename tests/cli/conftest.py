import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.support import TUIRUNNER
from tuirunner.cli.main import execute
from tuirunner.client.queue import Queue


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def ids(self):
        return [int(line) for line in self.out.split()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working directory outside any git work tree."""
    path = tmp_path / "work"
    path.mkdir()
    monkeypatch.chdir(path)
    for name in ("NO_COLOR", "XDG_SESSION_ID", "VISUAL", "COLUMNS", "LINES", "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)
    return path


@pytest.fixture
def call(home, capsysbinary, monkeypatch, tmp_path):
    """Runs a command line in this process. Unless told another `status` or None, it must give 0."""

    def call(*words, status=0, stdin=b""):
        (tmp_path / "stdin").write_bytes(stdin)
        with open(tmp_path / "stdin") as file:
            monkeypatch.setattr(sys, "stdin", file)
            code = execute([str(word) for word in words])
        result = Result(code, *map(os.fsdecode, capsysbinary.readouterr()))
        assert status in (result.status, None), result
        return result

    return call


@pytest.fixture
def start(home):
    """Starts the real command, with pipes. Whatever still runs at the end is killed."""
    started = []

    def start(*words, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([*TUIRUNNER, *words], text=True, **streams | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def background(settings):
    """For a test that leaves a runner of its own in the background: stops it afterwards."""
    yield
    with Queue(settings) as queue:
        if any(runner.is_here for runner in queue.runners()):
            queue.wait_drained(queue.drain(0))
