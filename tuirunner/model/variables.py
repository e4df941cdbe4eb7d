"""The environment variables that a runner gives to what it starts."""

from collections.abc import Mapping

MARKER = "TUIRUNNER_MARKER"

JOB_VARIABLES = frozenset(
    f"TUIRUNNER_{name}"
    for name in (
        *("JOB_ID", "ATTEMPT", "PROJECT", "SLOT", "KEY_SLOT", "MARKER"),
        *("JOB_NAME", "STATE", "CAUSE", "EXIT_CODE", "MESSAGE", "RUN_TIME", "RUNNER"),
    )
)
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


def submitters(environ: Mapping[str, str]) -> dict[str, str]:
    """What a job inherits from its submitter, which may itself be a job."""
    return {name: value for name, value in environ.items() if name not in JOB_VARIABLES}


def runners(environ: Mapping[str, str]) -> dict[str, str]:
    """What a job or a hook inherits from the runner: nothing that opens the database."""
    return {name: value for name, value in submitters(environ).items() if name not in _CREDENTIALS}
