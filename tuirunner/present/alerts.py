"""The message that tells of some alerts. It holds no control character but the line feed."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuirunner.model.alerts import Alert, Kind, leading
from tuirunner.model.views import Job
from tuirunner.present.reasons import state_and_why
from tuirunner.present.text import command_text, output_text, plain

MOST_LISTED = 20
MOST_DESCRIBED = 3  # alerts whose job and last lines are given
LAST_LINES, LAST_BYTES = 10, 4000
_LONGEST_LINE = 200
_NEWS: dict[Kind, str] = {
    "failed": "failed",
    "late": "late",
    "recovered": "recovered",
    "runner_lost": "lost",
}


class Evidence(NamedTuple):
    job: Job  # as it is when the message is sent
    end_of_output: bytes


def facts(alerts: Sequence[Alert], evidence: Mapping[int, Evidence]) -> dict[str, object]:
    """What `on_alert` is told. `evidence` is by the alert's id."""
    first = leading(alerts)
    job = evidence[first.id].job if first.id in evidence else None
    return {
        "ALERT": first.kind,
        "ALERT_COUNT": sum(1 + alert.more for alert in alerts),
        "ALERT_TITLE": _line(f"tuirunner: {_title(alerts)}"),
        "ALERT_BODY": _body(alerts, evidence),
        "SCHEDULE": first.schedule,
        "RUNNER": first.runner,
        "JOB_ID": first.job,
        "JOB_NAME": job and job.name,
        "PROJECT": job and job.project,
    }


def _title(alerts: Sequence[Alert]) -> str:
    counts = Counter[Kind]()
    for alert in alerts:
        counts[alert.kind] += 1 + alert.more
    if counts.total() == 1:
        return alerts[0].text
    return ", ".join(f"{count:,} {_NEWS[kind]}" for kind, count in counts.items())


def _body(alerts: Sequence[Alert], evidence: Mapping[int, Evidence]) -> str:
    lines = []
    for alert in alerts[:MOST_LISTED]:
        lines.append(f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(alert.at))} {alert.text}")
        if alert.id in evidence:
            lines += [*_described(*evidence[alert.id]), ""]
    if rest := sum(alert.more for alert in alerts) + len(alerts[MOST_LISTED:]):
        lines.append(f"And {rest:,} more. `tuirunner history` lists them.")
    return "\n".join(map(_line, lines)).rstrip()


def _described(job: Job, end_of_output: bytes) -> list[str]:
    where = f" on {job.runner}" if job.runner else ""
    said = end_of_output.rstrip().split(b"\n")[-LAST_LINES:] if end_of_output.strip() else []
    return [
        f"  job {job.id} of {job.project}{where}: {state_and_why(job)}",
        f"  $ {command_text(job.spec)}",
        *(f"  | {output_text(line)}" for line in said),
    ]


def _line(text: str) -> str:
    return plain(text if len(text) <= _LONGEST_LINE else f"{text[: _LONGEST_LINE - 3]}...")
