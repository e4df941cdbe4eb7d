"""What is on disk, and when."""

import re
import shutil
import signal
import subprocess

import pytest

from tests.store.simulation import PaperRunner
from tests.support import TUIRUNNER, both_databases
from tuirunner import StoreError
from tuirunner.store.dispatch.steps import Report
from tuirunner.store.jobs.ledger import Ledger


def traced(tmp_path, *args):
    """What the command did, in order: w, a write to the log; s, its sync; and the rest in words."""
    trace = [
        "strace",
        "-fyo",
        tmp_path / "trace",
        "-e",
        "trace=pwrite64,write,fsync,fdatasync,execve",
    ]
    if not shutil.which("strace") or subprocess.run([*trace, "true"]).returncode:
        pytest.skip("needs strace")
    subprocess.run([*trace, *TUIRUNNER, *args], capture_output=True, check=True)
    kinds = {
        "w": r"(pwrite64|write)\(\d+<[^>]*-wal>",
        "s": r"sync\(\d+<[^>]*-wal>",
        "[id]": r'write\(1<[^>]*>, "1\\n"',
        "[job]": r'execve\("/bin/true"',
    }
    lines = (tmp_path / "trace").read_text().splitlines()
    return "".join(kind for line in lines for kind, call in kinds.items() if re.search(call, line))


def test_an_id_is_printed_and_a_job_started_only_after_a_sync(queue, tmp_path):
    queue.pause("none")  # while this connection is open, no other tidies the log away
    assert "ws[id]" in traced(tmp_path, "add", "--hold", "true")
    (tmp_path / "jobs.toml").write_text('[[job]]\ncommand = ["/bin/true"]\n')
    assert "ws[job]" in traced(tmp_path, "run", tmp_path / "jobs.toml")


def test_ctrl_z_waits_until_a_writer_has_committed(queue):
    with Ledger(queue._db):
        assert signal.SIGTSTP in signal.pthread_sigmask(signal.SIG_BLOCK, [])
    assert signal.SIGTSTP not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


@both_databases
def test_a_commit_whose_answer_is_lost_neither_strands_nor_repeats_a_job(queue, monkeypatch):
    first, second = queue.submit_many(["x", "x"])
    runner = PaperRunner(max_workers=1)
    runner.step()
    result, commit = runner.result(first), runner.db.commit

    def commit_and_hang_up(wake_up):
        commit(wake_up)
        raise StoreError("the connection was lost")

    with monkeypatch.context() as patch:
        patch.setattr(runner.db, "commit", commit_and_hang_up)
        with pytest.raises(StoreError):
            runner.duty.step(Report([result]))
    assert runner.step(result) == [second]
    assert [(job.state, job.attempt) for job in queue.jobs()] == [("succeeded", 1), ("running", 1)]
    runner.close()
