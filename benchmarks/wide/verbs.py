"""The verbs, run in this process with their output thrown away. The suite `scale` times what a
process of their own adds, which is the same whatever is stored."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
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
}
# The demo has a store of its own, `screens` times the console, and `migrate` needs an empty server.
_NOT_TIMED = {"demo", "console", "migrate", "backup"}
_NOT_TIMED |= {"attach", "send", "restart", "restore"}  # these wait for a keeper, or copy the store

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
    history --since 12h
    status
    status --json
    summary
    summary --since 30m
    logs {middle}
    logs --state failed --tail 20
    export --project mine
    metrics
    events --after {cursor}
    check jobs.toml
    completions bash --after -- cancel ''
    completions bash --after -- list --project p1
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
    "list --match 'some text'",
    "summary --since 30d",
    "export --all",
    "discard --all --dry-run",
    "doctor",
)
_WITH_A_RUNNER = ("add --follow --project mine true", "run jobs.toml", "status", "drain")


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
    values = {"middle": scene.size // 2, "cursor": scene.queue.event_cursor()}
    with _shell(scene.store):
        for line in map(str.strip, _PROMPT):
            watch(line, _run, line.format(succeeded=succeeded, **values))


def long(scene: Scene, watch: Stopwatch) -> None:
    """Those that read every job."""
    with _shell(scene.store):
        for line in _LONG if scene.store.url else (*_LONG, "backup copy.db"):
            watch(line, _run, line)


def with_a_runner(store: Store, watch: Stopwatch) -> None:
    """It is a real one, and takes only one project, so that the store keeps its shape."""
    with _shell(store), ExitStack() as stack:
        watch("serve", stack.enter_context, store.serve("--project=mine"))
        for line in _WITH_A_RUNNER:
            watch(line, _run, line)
        _run("discard --project mine")
