"""A throwaway PostgreSQL server from the installed binaries, on a private socket, and a pooler."""

import glob
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import count

import psycopg

from tuirunner.config.settings import load_settings
from tuirunner.store.db.connect import open_database


def find_binaries():
    """The folder with `initdb`: Debian and Homebrew keep it off the PATH."""
    patterns = ("/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin")
    folders = [folder for pattern in patterns for folder in sorted(glob.glob(pattern))[::-1]]
    found = shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))
    return found and os.path.dirname(found)


def _require(found, name):
    import pytest

    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def _listens(path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(path) == 0


class Server:
    def __init__(self, *options, within=None):
        self._within = within or "/tmp"  # short, since a socket's path has at most about 100 bytes
        self._binaries = find_binaries()
        self._options = options
        self._numbers = count()

    @classmethod
    def or_skip(cls, *options):
        from tests.support import scratch_in_memory

        _require(find_binaries(), "PostgreSQL")
        # No test cuts the power, and none can count rows read if a plan changes halfway through.
        return cls("fsync=off", "autovacuum=off", *options, within=scratch_in_memory())

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="pg-", dir=self._within)
        self._as_user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._run("initdb", "--no-sync", "--auth=trust", "--username=admin", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--mode=immediate", check=False)
        shutil.rmtree(self.folder)

    def _run(self, program, *args, check=True):
        subprocess.run(
            [f"{self._binaries}/{program}", "-D", f"{self.folder}/data", *args],
            cwd=self.folder,
            env={"LC_ALL": "C"},
            stdout=subprocess.DEVNULL,
            stderr=None if check else subprocess.DEVNULL,
            check=check,
            **self._as_user,
        )

    def start(self):
        options = " ".join(f"-c {option}" for option in ("listen_addresses=", *self._options))
        self._run(
            "pg_ctl", "start", "-l", f"{self.folder}/log", "-o", f"-k {self.folder} {options}"
        )

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", f"--mode={mode}")

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}@/{database}?host={self.folder}"

    def sql(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    @cached_property
    def _from_an_empty_store(self):
        """The end of a `CREATE DATABASE` that copies one, which is far quicker than migrating."""
        self.sql("CREATE DATABASE migrated")
        settings = load_settings(
            {"home": f"{self.folder}/home", "database_url": self.url("migrated")}, {}
        )
        with closing(open_database(settings)) as db:
            has_strategies = int(db.value("SHOW server_version_num")) >= 150_000
        return "TEMPLATE migrated" + " STRATEGY file_copy" * has_strategies

    @contextmanager
    def database(self, *, migrated=False):
        name = f"queue{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {self._from_an_empty_store if migrated else ''}")
        yield self.url(name)
        self.sql(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def pooler(self, url, *options):
        """PgBouncer, on a socket in this server's folder. Gives the URL's equivalent through it."""
        from tests.support import until

        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        _require(program, "PgBouncer")
        port = 6000 + next(self._numbers)  # it only names the socket
        lines = [
            *("[databases]", f"* = host={self.folder} user=admin"),
            *("[pgbouncer]", "auth_type = any", "listen_addr =", f"listen_port = {port}"),
            *(f"unix_socket_dir = {self.folder}", *options),
        ]
        with open(config := f"{self.folder}/pgbouncer.ini", "w") as file:
            file.write("\n".join(lines))
        os.chmod(config, 0o644)
        with subprocess.Popen([program, "--quiet", config], **self._as_user) as process:
            try:
                until(lambda: _listens(f"{self.folder}/.s.PGSQL.{port}") or process.poll())
                yield f"{url}&port={port}"
            finally:
                process.terminate()
