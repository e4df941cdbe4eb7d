"""The environment variables that a runner gives to what it starts."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from tuirunner.model.inheritance import from_locale

MARKER = "TUIRUNNER_MARKER"
# Lists the variables that stand for a job's CPUs and GPUs, which its own jobs must not inherit.
_GRANTED = "TUIRUNNER_GRANTED"
_THREAD_COUNTS = (
    *("TUIRUNNER_JOB_CPUS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS"),
    *("POLARS_MAX_THREADS", "RAYON_NUM_THREADS", "JULIA_NUM_THREADS", "GOMAXPROCS"),
)

JOB_VARIABLES = frozenset(
    f"TUIRUNNER_{name}"
    for name in (
        *("JOB_ID", "ATTEMPT", "PROJECT", "SLOT", "KEY_SLOT", "MARKER"),
        *("JOB_NAME", "STATE", "CAUSE", "EXIT_CODE", "MESSAGE", "RUN_TIME", "RUNNER"),
        *("SCHEDULE", "ALERT", "ALERT_COUNT", "ALERT_TITLE", "ALERT_BODY"),
    )
)
# The addresses of `notify` hold secrets, so they are neither stored with a job nor given to one.
_NOT_INHERITED = JOB_VARIABLES | {_GRANTED, "TUIRUNNER_NOTIFY"}
CRON_PATH = "/usr/bin:/bin"
_CREDENTIALS = frozenset({"TUIRUNNER_DATABASE_URL", "PGPASSWORD", "PGSSLPASSWORD"})


def marker(runner_token: str, job_id: int, attempt: int) -> str:
    """Unique to one attempt, so that its processes can be found wherever they have gone."""
    return f"{runner_token}.{job_id}.{attempt}"


def keepers_marker(runner_token: str) -> str:
    return f"{runner_token}.keeper"


def token_in(marker: str) -> str:
    return marker.partition(".")[0]


def is_of_a_hook(marker: str) -> bool:
    return marker.split(".")[1] == "0"


def granted(cpus: int, gpus: Sequence[str] | None, own: Collection[str]) -> dict[str, str]:
    """What tells a job of the CPUs and the cards that it has named. `own` are the names in its
    `env`, which may choose a count of threads but not a card."""
    found = {}
    if cpus:
        found = {name: str(cpus) for name in _THREAD_COUNTS if name not in own}
    if gpus is not None:
        # In this order, CUDA gives the cards the numbers that nvidia-smi does.
        found |= {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return found and found | {_GRANTED: " ".join(map("=".join, found.items()))}


def alerts_marker(of_a_hook: str) -> str:
    return f"{of_a_hook}.alert"


def is_of_an_alert(marker: str) -> bool:
    return marker.endswith(".alert")


def submitters(environ: Mapping[str, str]) -> dict[str, str]:
    """What a job inherits from its submitter, which may itself be a job."""
    grants = (entry.partition("=") for entry in environ.get(_GRANTED, "").split())
    # One that the submitter has changed since is its own choice, and is passed on.
    left_out = {*_NOT_INHERITED, *(n for n, _, value in grants if environ.get(n) == value)}
    return {name: value for name, value in environ.items() if name not in left_out}


def runners(environ: Mapping[str, str]) -> dict[str, str]:
    """What a job or a hook inherits from the runner: nothing that opens the database."""
    return {name: value for name, value in submitters(environ).items() if name not in _CREDENTIALS}


def as_from_cron(shell: str) -> dict[str, str]:
    """What a job starts from if it inherits nothing."""
    user, home = user_name(), from_locale(os.path.expanduser("~"))
    return {"HOME": home, "LOGNAME": user, "USER": user, "PATH": CRON_PATH, "SHELL": shell}


@cache
def user_name() -> str:
    """It goes by the user's id, since any shell may set $USER."""
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # as in many containers
        return str(os.geteuid())


def user_at_host() -> str:
    return f"{user_name()}@{os.uname().nodename}"
