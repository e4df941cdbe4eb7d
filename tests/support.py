"""Helpers for tests in every folder."""

import os
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tuirunner.keeper.client import reach
from tuirunner.keeper.directory import RUNNER, Directory

SOAK = bool(os.environ.get("SOAK"))  # `make soak` asks for the long form of the tests
TUIRUNNER = [sys.executable, "-m", "tuirunner"]


def until(predicate, timeout=30):
    """Wait for something that sends no event, and return it. The timeout only ends a failure."""
    began = time.monotonic()
    while not (found := predicate()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {predicate.__code__}"
        time.sleep(min(0.005 + waited / 10, 0.03))  # each look takes CPU from what is awaited
    return found


def scratch_in_memory():
    """A folder in which a sync costs nothing, if there is one that has room and may hold programs.

    The long form of the tests keeps to the disk.
    """
    with suppress(OSError):
        found = os.statvfs(folder := "/dev/shm")
        usable = os.access(folder, os.W_OK) and not found.f_flag & os.ST_NOEXEC
        if usable and found.f_bavail * found.f_frsize > 4e9 and not SOAK:
            return folder
    return None


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def output(queue, job_id, attempt=None):
    log = queue.log(job_id, attempt)
    return log.read(0, log.size())


def wait_for_output(queue, job_id, lines=1):
    """The first words that a running job prints, once it has printed so many lines."""
    until(lambda: output(queue, job_id).count(b"\n") >= lines)
    return output(queue, job_id).decode().split()


def finished(queue, job_id):
    queue.wait(job_id, timeout=60)
    return queue.job(job_id)


def stop_at_once(runner):
    runner.interrupt()
    runner.interrupt()
    assert runner.wait(60)


def keepers_of(home):
    """The live keepers' processes, the oldest first."""
    found = []
    for directory in Directory.all_in(str(home)):
        for name in ((record := directory.read()) and record.keepers) or ():
            channel, inventory = reach(directory, name, "list")
            if channel:
                channel.close()
                with suppress(psutil.NoSuchProcess):
                    found.append(psutil.Process(inventory.pid))
    return found


def dismiss_keepers(folder):
    """Ends the keepers of the homes in this folder, with their jobs and their detached runners."""
    for depth in range(4):
        for path in Path(folder).glob("*/" * depth + "keepers/*"):
            directory = Directory(str(path.parents[1]), path.name)
            if (record := directory.read()) and record.pid not in (0, os.getpid()):
                with suppress(psutil.Error):
                    runner = psutil.Process(record.pid)
                    if directory.record_path in [file.path for file in runner.open_files()]:
                        runner.kill()
            for keeper in {socket.stem for socket in path.glob("*.sock")} - {RUNNER}:
                if channel := reach(directory, keeper, "adopt", 0)[0]:
                    with closing(channel), suppress(ConnectionError):
                        channel.send("quit")
                        while True:
                            channel.read()


def limit_sqlite_as_on_rhel_8(monkeypatch):
    """Gives this process's new connections the default limits of SQLite 3.26."""
    connect = sqlite3.connect

    def limited(*args, **options):
        connection = connect(*args, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        connection.setlimit(sqlite3.SQLITE_LIMIT_EXPR_DEPTH, 1000)
        connection.setlimit(sqlite3.SQLITE_LIMIT_COMPOUND_SELECT, 500)
        return connection

    monkeypatch.setattr(sqlite3, "connect", limited)


class Gate:
    """A command that runs until the test lets it end."""

    def __init__(self, folder, name="gate"):
        self.path = os.path.join(folder, name)
        self.command = f"while [ ! -e {self.path} ]; do sleep 0.04; done"

    def open(self):
        with open(self.path, "w"):
            pass


both_databases = pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
