import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import finished, until
from tuirunner import Refused, TuirunnerError
from tuirunner.cli.main import execute
from tuirunner.client.queue import Queue
from tuirunner.store.admin import audit
from tuirunner.store.admin.restore import restore

RELEASED = Path(__file__).parents[2] / "released"


@pytest.fixture
def backup(tmp_path):
    return str(tmp_path / "backup.db")


def test_nothing_runs_again_until_it_is_released(queue, paper, db, clock, backup):
    queue.submit_many(["done", "running"])
    runner = paper()
    runner.step()
    runner.finish(1)
    waiting = [{"command": "x", **how} for how in ({}, {"needs": [2]}, {"delay": 5}, {"hold": 1})]
    queue.submit_many(waiting)
    queue.schedule("tick", "x", every="1h")
    queue.backup(backup)
    before = Path(backup).read_bytes()
    later = queue.submit("x")
    runner.close()
    clock.advance(7300)

    assert list(queue.restore(backup, dry_run=True).held) == [2, 3, 4, 5]
    assert queue.count() == 7
    held, kept = queue.restore(backup)
    assert [job.reason for job in queue.jobs()] == [None, *["held"] * 5]
    assert "may have run since" in queue.job(3).why
    assert (audit.miscounts(db), Path(backup).read_bytes()) == ([], before)
    assert db.column("SELECT target FROM history WHERE action = 'restore'") == [backup]
    runner = paper()
    assert runner.step() == []
    assert queue.submit("x", hold=True) > later
    queue.release(held)
    assert sorted(runner.run_all()) == [2, 3, 4, 5]
    runner.close()

    assert os.stat(kept).st_mode & 0o077 == 0
    queue.restore(kept)
    assert queue.job(later).spec.command == "x"


def test_it_is_refused_under_a_runner_and_while_a_dead_ones_jobs_run(
    queue, serve_process, gate, backup, tmp_path
):
    queue.backup(backup)
    runner, job_id = serve_process(), queue.submit(f"touch {tmp_path}/began; {gate.command}")
    until((tmp_path / "began").exists)
    with pytest.raises(TuirunnerError, match="a runner is live"):
        queue.restore(backup)
    runner.kill()
    runner.wait()
    with pytest.raises(Refused, match="jobs are still running"):
        queue.restore(backup)
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    queue.restore(backup)
    assert queue.count() == 0


@pytest.mark.parametrize("store", ["damaged", "missing"])
def test_it_needs_no_working_store(settings, backup, capsys, store):
    with Queue(settings) as queue:
        queue.submit("x")
        queue.backup(backup)
    path = Path(settings.home, "store.db")
    path.write_bytes(b"noise" * 1000) if store == "damaged" else shutil.rmtree(settings.home)
    assert execute(["restore", backup]) == 0
    assert capsys.readouterr().out == "1\n"
    kept = [each.read_bytes() for each in Path(settings.home).glob("store-replaced-*")]
    assert kept == [b"noise" * 1000] * (store == "damaged")
    with Queue(settings) as queue:
        assert queue.job(1).reason == "held"


def test_what_is_not_a_whole_backup_changes_nothing(queue, settings, backup, write):
    queue.submit_many(["x"] * 500)
    queue.backup(backup)
    whole = Path(backup).read_bytes()
    with closing(sqlite3.connect(backup)) as newer:
        newer.execute("PRAGMA user_version = 99")
    files = set(os.listdir(settings.home))
    for path, cause in (
        (write(b"", "empty"), "not a tuirunner store"),
        (write("text" * 100, "text"), "not a tuirunner store"),
        (write(whole[: len(whole) // 2], "half"), "damaged"),
        (write(whole[:-8192] + b"\xff" * 8192, "spoilt"), "damaged"),
        (backup, "newer tuirunner"),
        (f"{backup}.missing", "not a file"),
        (os.path.join(settings.home, "store.db"), "the store itself"),
    ):
        with pytest.raises(TuirunnerError, match=cause) as raised:
            queue.restore(path)
        assert path in str(raised.value)
    assert queue.status().counts["queued"] == 500
    assert set(os.listdir(settings.home)) - files <= {"runner.lock"}
    with pytest.raises(Refused, match="pg_restore"):
        restore(settings._replace(database_url="postgresql://"), backup)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_backup_of_an_earlier_format(queue, db, release):
    held, _ = queue.restore(RELEASED / release / "store.db")
    assert {job.reason for job in queue.jobs(held)} == {"held"}
    assert (bool(queue.schedules()), audit.miscounts(db)) == (True, [])
