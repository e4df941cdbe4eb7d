import gc
import os
import shutil
import signal
import sqlite3
import subprocess
import time

import hypothesis
import pytest
import tzlocal

from tests.postgres import Server
from tests.support import (
    SOAK,
    TUIRUNNER,
    Gate,
    dismiss_keepers,
    limit_sqlite_as_on_rhel_8,
    scratch_in_memory,
    stop_at_once,
    until,
)
from tuirunner.client.queue import Queue
from tuirunner.config.settings import load_settings
from tuirunner.runner import keepers
from tuirunner.runner.host import RunnerThread
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.sqlite.connection import STORE_FILE

# A shell's `&` and `nohup` ignore these, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)

if _in_memory := scratch_in_memory():
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _in_memory)  # where `tmp_path` lies

hypothesis.settings.register_profile(
    "ours",
    max_examples=2000 if SOAK else 50,
    derandomize=not SOAK,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "unshrunk", hypothesis.settings.get_profile("ours"), phases=[hypothesis.Phase.generate]
)
hypothesis.settings.load_profile("ours")


@pytest.fixture(scope="session", autouse=True)
def _a_run_that_passes_leaves_no_files(request, tmp_path_factory):
    """They may be in memory."""
    yield
    if not request.session.testsfailed:
        shutil.rmtree(tmp_path_factory.getbasetemp(), ignore_errors=True)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would go through all the modules and tests again
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test sees the settings, the store or the shell of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(("TUIRUNNER_", "PG")):
            monkeypatch.delenv(name)
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / name.lower()))
    monkeypatch.setenv("SHELL", "/bin/sh")


@pytest.fixture(autouse=True)
def _default_limits_of_an_old_sqlite(monkeypatch):
    """Some builds of it raise them, and would hide a statement that is too large for the rest."""
    if sqlite3.sqlite_version_info < (3, 32):
        limit_sqlite_as_on_rhel_8(monkeypatch)


@pytest.fixture(autouse=True)
def _no_keeper_is_left(request):
    """Jobs outlive the runners that a test kills, but must not outlive the test."""
    folder = "tmp_path" in request.fixturenames and request.getfixturevalue("tmp_path")
    yield
    if folder:
        dismiss_keepers(folder)


@pytest.fixture
def keeper_fault(monkeypatch):
    """Runs this Python first in each keeper that a runner in this process starts."""

    def inject(code):
        prelude = f"import sys; sys.path += sys.argv[5:]\n{code}\n"
        monkeypatch.setattr(keepers, "_PROGRAM", prelude + keepers._PROGRAM)

    return inject


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_HOME", str(tmp_path / "home"))
    return str(tmp_path / "home")


@pytest.fixture(scope="session")
def postgres():
    with Server.or_skip() as server:
        yield server


@pytest.fixture
def on_postgres(request, postgres, monkeypatch):
    """Points the test at a database of its own. Ask for it before `settings`.

    It has no tables yet, unless the test or one of its fixtures asks for `migrated`.
    """
    with postgres.database(migrated="migrated" in request.fixturenames) as url:
        monkeypatch.setenv("TUIRUNNER_DATABASE_URL", url)
        yield url


@pytest.fixture
def database(request):
    """SQLite, unless the test is marked with `both_databases`."""
    if (name := getattr(request, "param", "sqlite")) == "postgres":
        request.getfixturevalue("on_postgres")
    return name


@pytest.fixture
def settings(home, database):
    return load_settings()


@pytest.fixture(scope="session")
def _empty_sqlite_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    open_database(load_settings({"home": str(folder)}, {})).close()
    return folder / STORE_FILE


@pytest.fixture
def migrated(settings, _empty_sqlite_store):
    """A home that has no store yet gets a copy of an empty one, which is quicker than migrating."""
    if not settings.database_url and not os.path.exists(f"{settings.home}/{STORE_FILE}"):
        os.makedirs(settings.home, 0o700, exist_ok=True)
        shutil.copy(_empty_sqlite_store, settings.home)


@pytest.fixture
def queue(settings, migrated):
    with Queue(settings) as opened:
        yield opened


@pytest.fixture
def serve(settings):
    """Starts a runner in a thread of this process."""
    started = []

    def start(stay=False, **overrides):
        runner = RunnerThread(load_settings(overrides), stay)
        runner.start()
        started.append(runner)
        return runner

    yield start
    for runner in started:
        stop_at_once(runner)


@pytest.fixture
def serve_process(queue):
    """Starts `tuirunner serve`, and returns the process once its runner is live."""
    started = []

    def start(*args, env=None, wrap=(), **options):
        options.setdefault("stderr", subprocess.DEVNULL)
        process = subprocess.Popen(
            [*wrap, *TUIRUNNER, "serve", *args],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            **options,
        )
        started.append(process)
        until(lambda: process.poll() is not None or process.pid in [r.pid for r in queue.runners()])
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def cli(home):
    def run(*args, input=None, env=None, **options):  # noqa: A002
        return subprocess.run(
            [*TUIRUNNER, *map(str, args)],
            input=input or "",
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            **options,
        )

    return run


@pytest.fixture
def gate(tmp_path):
    yield (opened_at_the_end := Gate(tmp_path))
    opened_at_the_end.open()


@pytest.fixture
def in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        tzlocal.reload_localzone()
        yield
    time.tzset()
    tzlocal.reload_localzone()


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes in the test's folder, and gives the path."""

    def save(content, name="jobs.toml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """The module of functions to call, in a working directory of the test's own."""
    (folder := tmp_path / "work").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    return shutil.copy2(os.path.join(os.path.dirname(__file__), "client", "tasks.py"), folder)
