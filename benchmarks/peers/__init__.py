"""Other job runners, each given scratch state and its quickest documented way to submit in bulk.

Each function runs so many short jobs, 8 at once, and returns the seconds from the start of
submission to the last result. Servers and workers are started before the clock is.

The Python peers need not be installed beside tuirunner: PEERS_PYTHON names their interpreter.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from benchmarks.harness import SHORT_JOB, WORKERS, background, run, scratch, seconds, until

PYTHON = os.environ.get("PEERS_PYTHON", sys.executable)
_FOLDER = os.path.dirname(__file__)


def _lines(count: int) -> bytes:
    return f"{SHORT_JOB}\n".encode() * count


def _one_by_one(count: int, add: str, wait: str, env: dict[str, str]) -> float:
    script = f"for n in $(seq {count}); do {add}; done; {wait}"
    return seconds(lambda: run(["sh", "-ec", script], env=env))


def xargs(count: int) -> float:
    lines = _lines(count).replace(b"\n", b"\0")
    return seconds(lambda: run(["xargs", "-0", f"-P{WORKERS}", "-n1", "sh", "-c"], lines))


def gnu_parallel(count: int) -> float:
    with scratch() as store:
        env = os.environ | {"PARALLEL_HOME": store.home, "PARALLEL_SHELL": "/bin/sh"}
        argv = ["parallel", f"-j{WORKERS}", "--joblog", f"{store.home}/log"]
        return seconds(lambda: run(argv, _lines(count), env))


def task_spooler(count: int) -> float:
    with scratch() as store:
        env = os.environ | {"TS_SOCKET": f"{store.home}/socket", "TMPDIR": store.home}
        subprocess.run(["tsp", "-S", str(WORKERS)], env=env, check=True)
        try:
            return _one_by_one(count, f"tsp sh -c '{SHORT_JOB}' 2>/dev/null", "tsp -w", env)
        finally:
            # `-w` waits only for the job that was added last.
            until(lambda: b" running " not in subprocess.check_output(["tsp"], env=env))
            run(["tsp", "-K"], env=env)


def pueue(count: int) -> float:
    with scratch() as store:
        config = f"{store.home}/pueue.yml"
        shared = {"pueue_directory": store.home, "runtime_directory": store.home}
        with open(config, "w") as file:
            json.dump({"shared": shared | {"use_unix_socket": True}}, file)
        env = os.environ | {"PUEUE_CONFIG_PATH": config}
        with background(["pueued"], env):
            set_workers = ["pueue", "parallel", str(WORKERS)]
            until(lambda: not subprocess.run(set_workers, env=env, capture_output=True).returncode)
            return _one_by_one(count, f"pueue add '{SHORT_JOB}'", "pueue wait --quiet", env)


def _script(name: str, count: int, *args: str, wrap: tuple[str, ...] = ()) -> float:
    """It prints the seconds that it took."""
    return _figure_from(name, str(count), str(WORKERS), SHORT_JOB, *args, wrap=wrap)


def _figure_from(name: str, *args: str, wrap: tuple[str, ...] = ()) -> float:
    with scratch() as store:
        argv = [*wrap, PYTHON, f"{_FOLDER}/{name}.py", *args]
        done = subprocess.run(argv, cwd=store.home, capture_output=True, timeout=120)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return float(done.stdout.split()[-1])


# HyperQueue's local cluster listens on every interface, so it gets a network of its own.
_OWN_NETWORK = (
    *("unshare", "--net", "--uts", "--map-root-user", "sh", "-ec"),
    *('ip link set lo up; hostname localhost; exec "$@"', "sh"),
)


def hyperqueue(count: int) -> float:
    return _script("run_hyperqueue", count, wrap=_OWN_NETWORK)


def hyperqueue_packing(cpus: int, tasks: str) -> float:
    return _figure_from("pack_hyperqueue", str(cpus), tasks, wrap=_OWN_NETWORK)


def huey(count: int) -> float:
    return _script("run_huey", count)


def huey_calls(count: int, kind: str) -> float:
    return _figure_from("run_huey_calls", str(count), str(WORKERS), kind)


def pgqueuer(count: int, url: str) -> float:
    return _figure_from("run_pgqueuer", str(count), str(WORKERS), url)


def procrastinate(count: int, url: str, *mode: str) -> float:
    return _script("run_procrastinate", count, url, *mode)


def node(name: str, url: str, *args: object) -> list[str]:
    """The command line for one machine of a cluster of PGQueuer or procrastinate."""
    return [PYTHON, f"{_FOLDER}/node_{name.lower()}.py", url, *map(str, args)]


@cache
def works(*argv: str) -> bool:
    return bool(shutil.which(argv[0])) and not subprocess.run(argv, capture_output=True).returncode


def has_module(name: str) -> bool:
    return works(PYTHON, "-c", f"import {name}")


def has_hyperqueue() -> bool:
    return has_module("hyperqueue") and works(*_OWN_NETWORK, "true")


class Peer(NamedTuple):
    name: str
    run: Callable[[int], float]
    installed: Callable[[], bool]
    target: float  # the least that our rate should be, as a multiple of its rate
    most_jobs: int | None = None  # where the whole run would take it minutes


PEERS = (
    Peer("xargs", xargs, lambda: True, 0.85),
    Peer("huey", huey, lambda: has_module("huey"), 1),
    Peer("HyperQueue", hyperqueue, has_hyperqueue, 2),
    Peer("task-spooler", task_spooler, lambda: works("tsp", "-V"), 2),
    Peer("GNU parallel", gnu_parallel, lambda: works("parallel", "--minversion", "1"), 2),
    Peer("pueue", pueue, lambda: works("pueued", "--version"), 2, most_jobs=300),
)
