"""`restart`: new code and settings, while jobs run."""

import os
import re
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

import tuirunner
from tests.support import SOAK, both_databases, finished, output, until, wait_for_output
from tuirunner.store.db import schema

COUNTS_ALOUD = "n=0; while [ ! -e {} ]; do echo $((n += 1)); sleep 0.01; done"


def counted_without_a_gap(log):
    return log.split() == [b"%d" % n for n in range(1, log.count(b"\n") + 1)]


@both_databases
def test_an_edit_is_reported_until_a_restart_applies_it(queue, serve_process, cli, gate, home):
    process = serve_process("--kill-grace=3s")
    wait_for_output(queue, job_id := queue.submit(COUNTS_ALOUD.format(gate.path)))
    assert "restart" not in cli("status").stderr
    Path(home, "config.toml").write_text('max_workers = 7\nkill_grace = "9s"\nbell = true\n')
    assert "with other settings (max_workers)" in cli("status").stderr
    assert "with other settings (max_workers)" in cli("doctor").stdout
    assert f"(pid {process.pid}) has restarted" in cli("restart").stderr
    assert [runner.max_workers for runner in queue.runners()] == [7]
    assert cli("doctor").returncode == 0
    gate.open()
    assert (finished(queue, job_id).state, queue.job(job_id).attempt) == ("succeeded", 1)
    assert counted_without_a_gap(output(queue, job_id))


def test_a_fault_in_the_settings_leaves_the_old_runner(queue, serve_process, cli, home):
    serve_process()
    [before] = queue.runners()
    Path(home, "config.toml").write_text("max_workers = = 7\n")
    refused = cli("restart")
    assert (refused.returncode, "config.toml, line 1" in refused.stderr) == (2, True)
    Path(home, "config.toml").write_text('database_url = "postgresql:///other"\n')
    refused = cli("restart")
    assert (refused.returncode, "another store" in refused.stderr) == (1, True)
    assert queue.runners() == [before]


def test_with_no_runner_or_one_inside_a_program_it_is_refused(serve, cli):
    assert "no runner is live" in cli("restart").stderr
    serve()
    assert "cannot start another" in cli("restart").stderr


def test_a_drain_goes_on_through_a_restart(queue, serve_process, cli, gate):
    process = serve_process("-j1")
    wait_for_output(queue, queue.submit(f"echo up; {gate.command}"))
    queue.submit("true")
    draining = queue.drain("1h")
    assert cli("restart").returncode == 0
    assert queue.runners()[0].drain_deadline is not None
    gate.open()
    assert (queue.wait_drained(draining), process.wait(30)) == (True, 0)
    assert [job.state for job in queue.jobs()] == ["succeeded", "queued"]


def test_a_runner_on_another_machine_is_restarted_or_says_why_not(
    on_postgres, queue, serve_process, cli, tmp_path
):
    serve_process("--name=far", env={"TUIRUNNER_HOME": str(far := tmp_path / "far")})
    (far / "config.toml").write_text("max_workers = = 7\n")
    refused = cli("restart", "--runner", "far")
    assert (refused.returncode, "config.toml, line 1" in refused.stderr) == (1, True)
    (far / "config.toml").write_text("max_workers = 7\n")
    assert cli("restart", "--runner", "far").returncode == 0
    assert [runner.max_workers for runner in queue.runners()] == [7]


def copy_of_the_package(folder):
    leave_out = shutil.ignore_patterns("console")
    return shutil.copytree(tuirunner.__path__[0], folder / "tuirunner", ignore=leave_out)


def make_the_next_version(package, migration):
    (package / "model" / "version.py").write_text('__version__ = "99.0"\n')
    path = package / "store" / "db" / "schema.py"
    path.write_text(
        re.sub(r"(?m)^VERSION = .*", f"VERSION = {schema.VERSION + 1}", path.read_text())
    )
    (path.parent / "migrations" / f"{schema.VERSION + 1:04}.sql").write_text(migration)


@both_databases
def test_an_upgrade_with_a_migration_longer_than_the_lease(
    queue, database, serve_process, cli, gate, tmp_path
):
    package = copy_of_the_package(tmp_path / "site")
    env = {"PYTHONPATH": str(package.parent), "PYTHONSAFEPATH": "1", "TUIRUNNER_LEASE": "2s"}
    serve_process(env=env)
    wait_for_output(queue, queue.submit(COUNTS_ALOUD.format(gate.path)))
    slow = "SELECT pg_sleep(2.5);" if database == "postgres" else ""
    make_the_next_version(package, f"{slow} ALTER TABLE jobs ADD COLUMN colour TEXT;")
    assert "tuirunner restart" in cli("status", env=env).stderr
    assert cli("restart", env=env).returncode == 0
    assert '"version": "99.0"' in cli("status", "--json", env=env).stdout
    gate.open()
    assert cli("wait", 1, env=env).returncode == 0
    assert counted_without_a_gap(cli("logs", 1, env=env).stdout.encode())


def test_another_installed_version_is_reported(queue, serve, cli):
    serve()
    queue._db.execute("UPDATE runners SET version = '0.1'")
    assert "has version 0.1" in cli("status").stderr


@pytest.mark.skipif(not SOAK, reason="it builds and installs two versions")
@pytest.mark.timeout(1200)
def test_a_real_upgrade_while_a_job_counts_aloud(home, gate, tmp_path):
    source = shutil.copytree(
        Path(tuirunner.__file__).parents[1],
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "docs"),
    )
    venv.create(tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "install", "-qU"]

    def run(*args):
        command = [tmp_path / "venv/bin/tuirunner", *args]
        return subprocess.run(command, check=True, capture_output=True, cwd=tmp_path).stdout

    subprocess.run([*pip, source], check=True)
    run("serve", "--detach")
    run("add", COUNTS_ALOUD.format(gate.path))
    until(lambda: run("logs", "1"))
    make_the_next_version(source / "tuirunner", "ALTER TABLE jobs ADD COLUMN colour TEXT;")
    subprocess.run([*pip, source], check=True)
    began = time.monotonic()
    run("restart")
    took = time.monotonic() - began
    assert b'"version": "99.0"' in run("status", "--json")
    run("add", "--wait", "true")
    gate.open()
    run("wait", "1")
    log = run("logs", "1")
    assert counted_without_a_gap(log)
    run("drain")
    until(lambda: not os.listdir(f"{home}/keepers"))
    print(f"the restart took {took:.2f} s, and the job counted to {len(log.split())}")
