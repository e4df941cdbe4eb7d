"""Makes a small home of the present format, with a job in every stage, and what it must read as.

Run `python -m tests.released.sample` once for each new format. Never remake a released one.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import tuirunner
from tests.store.simulation import PaperRunner
from tuirunner.keeper.private_files import open_private
from tuirunner.store.db import schema
from tuirunner.store.query import logs

FOLDER = Path(__file__).parent


def contents(queue):
    """All that a user stored, without what depends on the time of reading."""

    def plain(value):
        if hasattr(value, "_asdict"):
            return {name: plain(each) for name, each in value._asdict().items() if name != "why"}
        return [*map(plain, value)] if isinstance(value, list | tuple) else value

    jobs = []
    for details in map(queue.details, queue.ids()):
        read = [queue.log(details.job.id, each.number).read(0, 9999) for each in details.attempts]
        output = [data.decode("latin-1") for data in read]
        jobs.append({**plain(details.job), "attempts": plain(details.attempts), "output": output})
    return {
        "jobs": jobs,
        "schedules": [plain(each[:4]) for each in queue.schedules()],
        "projects": plain(queue.status().projects),
        "keys": plain(queue.keys()),
    }


def _fill(queue):
    def submit(command, **fields):
        job = {"command": command, "project": "sample", "cwd": "/", "shell": "/bin/sh", **fields}
        [job_id] = queue.submit_many([job], environ={"INHERITED": "kept", "PATH": "/usr/bin:/bin"})
        return job_id

    done = submit("echo done", unique="once", tags=["a", "b"])
    dead = submit(["cat", "caf\u00e9", "\udcff"], name="dead letter")
    flaky = submit("exit 1", retries=3, backoff="1h")
    submit("sleep 1", key="gpu", timeout="1h")
    runner = PaperRunner(home=queue.settings.home, max_workers=4, runner_name="sample")
    runner.step()
    with open(logs.log_path(queue._db, dead, 1), "wb", opener=open_private) as file:
        file.write(b"in a file \xff\n")
    brief = runner.result(done)._replace(output=b"done\n", cpu_time=0.5, peak_memory=10**8)
    runner.step(brief, runner.result(dead, "exit"), runner.result(flaky, "timeout"))
    runner.close()
    submit("true", needs=[dead])
    queue.cancel(submit("true"), "with a message")
    ready = submit("echo $INHERITED $NAMED", env={"NAMED": "too"}, priority="high")
    submit("true", needs=[ready], after=[dead])
    submit("true", hold=True, tty=True, runs_on=["gpu"])
    submit("true", at="2060-01-01T00:00:00Z")
    submit("true", project="paused")
    queue.pause("paused")
    queue.set_limit(2, key="gpu")
    queue.set_limit(3, project="sample")
    with mock.patch.dict(os.environ, clear=True):
        fields = {"project": "sample", "cwd": "/", "timezone": "Europe/Lisbon"}
        queue.schedule("nightly", "true", cron="30 2 * * *", **fields)


def main():
    (target := FOLDER / f"format-{schema.VERSION}").mkdir()
    with tempfile.TemporaryDirectory() as home:
        host = mock.patch("os.uname", return_value=mock.Mock(nodename="sample"))
        with host, tuirunner.connect(home, max_workers=4) as queue:
            _fill(queue)
            (target / "contents.json").write_text(json.dumps(contents(queue), indent=1) + "\n")
        shutil.copy(Path(home, "store.db"), target)
        shutil.copytree(Path(home, "logs"), target / "logs")


if __name__ == "__main__":
    main()
