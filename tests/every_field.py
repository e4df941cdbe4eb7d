"""Two jobs that between them give every field a value of its own, as a person would type it."""

from tuirunner.model.spec import STORED_FIELDS

_SHARED = {
    "name": "whole",
    "project": "web",
    "priority": "7",
    "needs": "1",
    "after": "2",
    "timeout": "90s",
    "retries": "2",
    "backoff": "7s",
    "key": "db",
    "on_conflict": "skip",
    "cwd": "/usr",
    "env": "A=1",
    "tags": "ci",
    "hold": True,
    "runs_on": "big",
    "background": "leave",
    "cpus": "1.5",
    "memory": "12GiB",
    "gpus": "0.25",
    "resources": "licence=2",
    "group": "fit",
    "group_limit": "3",
    "inherit_env": "false",
    "inputs": "*.c",
    "outputs": "app",
    "force": True,
    "params": "lr=0.10",
}
JOBS = {
    "command": _SHARED
    | {
        "command": "make $@",
        "args": "all",
        "shell": "/bin/bash",
        "tty": True,
        "interactive": True,
        "at": "2099-01-31T09:00",
        "unique": "once",
    },
    "call": _SHARED
    | {
        "call": "tasks:resize",
        "call_args": '["a.png"]',
        "call_kwargs": '{"width": 80}',
        "python": "/usr/bin/python3",
        "python_path": "/opt",
        "stdin": "in.txt",
        "delay": "1h",
    },
}
assert {*JOBS["command"], *JOBS["call"]} == {field.name for field in STORED_FIELDS}


def with_parents(queue):
    """Stores the jobs that `needs` and `after` name."""
    for _ in range(2):
        queue.submit("true", hold=True)


def submit(queue, fields):
    [job_id] = queue.submit_many([fields | {"args": fields.get("args", "").split()}])
    return job_id


def spec_of(queue, job_id):
    return dict(queue.specs(job_id))[job_id]


def remove(queue, job_id):
    """So that its `unique` is free for the next."""
    queue.cancel(job_id)
    queue.discard(job_id)
