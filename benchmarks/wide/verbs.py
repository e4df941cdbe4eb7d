"""The verbs, run in this process with their output thrown away. The suite `scale` times what a
process of their own adds, which is the same whatever is stored."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import get_args
from unittest import mock

from benchmarks.harness import Store
from benchmarks.wide.scene import Scene, Stopwatch
from tuirunner.cli.main import execute
from tuirunner.cli.verbs.index import VERBS
from tuirunner.model.selection import Order

_FILES = {
    "jobs.toml": '[[job]]\ncommand = "true"\nproject = "mine"\n',
    "schedules.toml": '[[schedule]]\nname = "a"\ncommand = "true"\ncron = "@yearly"\n',
    "crontab": "@yearly true\n",
    "runs.csv": "lr,data\n0.1,a\n0.01,b\n",
    "commands": "true\ntrue\n",
    "build.toml": '[[job]]\nname = "made"\ncommand = "touch made"\noutputs = ["made"]\n'
    'project = "mine"\n',
}
# The demo has a store of its own, `screens` times the console, and `migrate` needs an empty server.
# `attach` needs a terminal, so `calls` times it. Only SQLite has the last two.
_NOT_TIMED = {"demo", "console", "migrate", "attach", "backup", "restore"}

_PROMPT = (
    *(f"list --limit 20 --order {order}" for order in get_args(Order)),
    *"""
    list --limit 20 --json
    list --limit 20 --state queued
    list --limit 20 --state blocked
    list --state failed --since 1d
    list --since 30m --ids
    list --project mine --match true
    list --tag mine
    list --cause exit
    show {middle}
    results --project mine --sort -run_time
    groups --limit 20
    groups --unfinished --limit 20
    list @{group} --limit 20
    list @{group} --state queued --limit 20
    results @{group} --limit 20
    list --schedule yearly
    history --since 12h
    status
    status --json
    summary
    summary --since 30m
    logs {middle}
    logs --state failed --tail 20
    logs --state failed --stderr --timestamps
    export --project mine
    metrics
    events --after {cursor}
    check jobs.toml
    completions bash --after -- cancel ''
    completions bash --after -- list --project p1
    add --project mine --table runs.csv --matrix seed=1..5 -j 2 echo {{lr}} {{seed}}
    edit last --set timeout=1h
    cancel last
    retry last --downstream --fresh-env
    add --project mine --commands commands --max-failures 1 --group mine
    limit 1 --group mine
    add --project mine --needs @{group} --name report true
    list report --project mine
    add --project mine --cpus 2 --memory 1GB --gpus 1 true
    cancel last
    add --project mine --call operator:neg --call-args [1]
    add --file jobs.toml
    add --project mine --needs last true
    priority high last
    front last
    hold last
    release last
    edit last
    edit last --set retries=2
    cancel last
    retry last
    cancel last
    discard last
    wait {succeeded}
    freeze --all
    thaw --all
    pause default
    resume
    limit
    limit 2 --key gpu
    limit default --key gpu
    drain --abort
    schedule add yearly --cron @yearly --project mine true
    schedule list
    schedule show yearly
    schedule export
    schedule apply --dry-run schedules.toml
    schedule pause yearly
    schedule resume yearly
    schedule run yearly
    schedule remove yearly
    schedule import --dry-run crontab
    """.strip().splitlines(),
)
_LONG = (
    "list",
    "groups",
    "list --match 'some text'",
    "summary --since 30d",
    "export --all",
    "discard --all --dry-run",
    "doctor",
)
_WITH_A_RUNNER = (
    "add --follow --project mine true",
    "add --wait --project mine --cpus 1 --memory 1GB true",
    "add --project mine --interactive 'read word'",
    "send last word",
    "run jobs.toml",
    "run --force build.toml",
    "run --only made build.toml",
    "status",
    "restart",
    "drain",
)


def untimed(steps: Iterable[str]) -> set[str]:
    timed = {" ".join(step.split()[:words]) for step in steps for words in (1, 2)}
    return set(VERBS) - timed - _NOT_TIMED


@contextmanager
def _shell(store: Store) -> Iterator[None]:
    for name, text in _FILES.items():
        Path(store.home, name).write_text(text)
    editor = {"VISUAL": "echo 'retries = 1' >>"}
    with mock.patch.dict(os.environ, store.env | editor), chdir(store.home):
        yield


def _run(line: str) -> None:
    with open(os.devnull, "w") as out, redirect_stdout(out), redirect_stderr(StringIO()) as said:
        status = execute(shlex.split(line))
    if status:
        raise RuntimeError(f"`{line}` ended with status {status}: {said.getvalue()}")


def prompt(scene: Scene, watch: Stopwatch) -> None:
    """Those that should cost the same whatever is stored."""
    succeeded = max(scene.runner.running)
    scene.runner.finish(succeeded)
    values = {"middle": scene.size // 2, "cursor": scene.queue.event_cursor(), "group": scene.group}
    with _shell(scene.store):
        for line in map(str.strip, _PROMPT):
            watch(line, _run, line.format(succeeded=succeeded, **values))


def long(scene: Scene, watch: Stopwatch) -> None:
    """Those that read every job."""
    with _shell(scene.store):
        for line in _LONG:
            watch(line, _run, line)


def with_a_runner(store: Store, watch: Stopwatch) -> None:
    with _shell(store):
        for line in _WITH_A_RUNNER:
            watch(line, _run, line)
        _run("discard --project mine")


def copies(store: Store, watch: Stopwatch) -> None:
    """Of a SQLite store that no runner has."""
    with _shell(store):
        for line in ("backup copy.db", "restore copy.db"):
            watch(line, _run, line)
