"""The manual is current, and its examples run."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from scripts import command_docs
from tests.support import TUIRUNNER, until
from tuirunner.cli.verbs import index
from tuirunner.client.queue import Queue
from tuirunner.config.addresses import address_problems
from tuirunner.config.settings import load_settings
from tuirunner.model.spec import JobSpec
from tuirunner.model.states import STATES
from tuirunner.runner.host import RunnerThread

DOCS = command_docs.PAGE.parent
MONITORING = (DOCS / "monitoring.md").read_text(encoding="utf-8")

# These need a terminal, a job on one, a database server or no runner, and have tests of their own.
TESTED_ELSEWHERE = ("console", "demo", "migrate", "attach", "send", "restart", "restore")
STAND_INS = {
    **dict.fromkeys(["make", "ffmpeg", "gzip", "train", "backup"], "true"),
    "crontab": "echo '@daily ./backup'",
    "notify-send": 'echo "$1" >> "$NOTICES"',
    "tuirunner": f'exec {shlex.join(TUIRUNNER)} "$@"',
}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MONITORING, re.DOTALL)


def examples():
    names = [name for name in index.VERBS if name not in TESTED_ELSEWHERE]
    lines = [line for name in names for line in index.load(name).examples]
    switching = (DOCS / "switching.md").read_text(encoding="utf-8")
    lines += [cell.replace("\\|", "|") for cell in re.findall(r" \| `([^`]+)` \|\n", switching)]
    lines += "".join(blocks("sh")).splitlines()
    pipelines = (DOCS / "pipelines.md").read_text(encoding="utf-8")
    lines += "".join(re.findall(r"```sh\n(.*?)```", pipelines, re.DOTALL)).splitlines()
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    lines += "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)).splitlines()
    return list(dict.fromkeys(re.sub(r" +# .*", "", line) for line in lines))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for name, script in STAND_INS.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    """A home in which job 1 and 3 succeeded, 2 failed, 4 is held, and 5 to 7 are due later."""
    home = tmp_path_factory.mktemp("lived-in")
    settings = load_settings({"home": str(home)}, {})
    runner = RunnerThread(settings)
    runner.start()
    with Queue(settings) as queue:
        jobs = ["true", "echo error; false", "true"]
        queue.wait(
            queue.submit_many([{"command": job, "project": "web", "cwd": "/"} for job in jobs])
        )
        queue.submit("true", hold=True, cwd="/")
        queue.submit_many([{"command": "true", "delay": "1d", "cwd": "/"}] * 3)
        queue.schedule("backup", "true", every="1d", cwd="/")
    runner.drain()
    runner.wait()
    return home


@pytest.fixture
def workplace(home, lived_in, stand_ins, folder, monkeypatch):
    shutil.copytree(lived_in, home, ignore=shutil.ignore_patterns("wake"))
    for name in ("train", "backup"):
        (folder / name).symlink_to(stand_ins / name)
    (folder / "a.wav").touch()
    (folder / "tasks.py").write_text("def resize(path, width):\n    return width\n")
    (folder / "files.txt").write_text("a.wav\n")
    (folder / "runs.csv").write_text("lr,data\n0.1,a.wav\n")
    (folder / "commands.txt").write_text("make\n")
    (folder / "jobs.toml").write_text('[[job]]\ncommand = "make"\n')
    (folder / "my.crontab").write_text("@daily ./backup\n")
    monkeypatch.setenv("PATH", f"{stand_ins}:{os.environ['PATH']}")
    monkeypatch.setenv("EDITOR", "true")


def test_the_page_of_commands_is_current():
    assert command_docs.PAGE.read_text(encoding="utf-8") == command_docs.page(), (
        "run scripts/command_docs.py"
    )


@pytest.mark.parametrize("line", examples())
def test_example(line, workplace, call, start, serve, queue, background):
    words = shlex.split(line)
    if words[1] == "serve" and not {"--detach", "--print-unit"} & set(words):
        assert "is ready" in start(*words[1:]).stderr.readline()
        queue.wait_drained(queue.drain())
        return
    if words[1] not in ("serve", "run"):
        serve(total_cpus=8, total_memory="16GB", gpu_devices="0")
    if words[1] == "wait" or "last" in words:
        queue.discard(queue.cancel([4, 5, 6, 7]).ids)
        queue.discard(2)
        queue.submit("true", delay="1d" if words[1] == "front" else None)
    before = set(queue.ids())
    if words[1] == "serve" or re.search(r"[|&<>$]", re.sub("'.*?'", "", line)):
        subprocess.run(["bash", "-c", line], stdin=subprocess.DEVNULL, check=True)
    else:
        call(*words[1:])
    added = [job for job in queue.jobs() if job.id not in before]
    assert queue.wait(
        [job.id for job in added if job.reason != "held" and not job.due_at], timeout=30
    ).ok


def test_the_hooks_in_the_manual_work(workplace, home, serve, queue, folder, monkeypatch):
    alerts, config = blocks("toml")
    Path(home, "config.toml").write_text(alerts)
    assert list(address_problems(load_settings())) == []  # which sends nothing
    Path(home, "config.toml").write_text(config)
    notices = folder / "notices"
    notices.touch()
    monkeypatch.setenv("NOTICES", str(notices))
    serve()
    job_id = queue.submit("false")
    expected = {f"Job {job_id} failed: exit", "The queue is done"}
    until(lambda: set(notices.read_text().splitlines()) == expected)


def test_the_manual_has_the_real_metrics_and_keys(workplace, home, call):
    printed = set(re.findall(r"^# TYPE (\w+)", call("metrics").out, re.MULTILINE))
    assert set(re.findall(r"tuirunner_\w+", MONITORING)) == printed
    event, entry = map(json.loads, blocks("json"))
    assert json.loads(call("events").out.splitlines()[0]).keys() == event.keys()
    logged = map(json.loads, Path(home, "runner.log").read_text().splitlines())
    assert entry.keys() in [line.keys() for line in logged]


def test_the_manual_names_every_json_key(workplace, call):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*(keys(v) for k, v in value.items() if k != "causes"))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    named = {*re.findall(r"`(\w+)`", command_docs.OPENING), *STATES, *JobSpec._fields}
    for line in ("list", "show 2", "status", "summary", "schedule list"):
        assert keys(call(*line.split(), "--json").json) <= named, line
