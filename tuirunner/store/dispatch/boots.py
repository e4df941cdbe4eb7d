"""Firing `@reboot` schedules, once for each boot of each runner's machine.

The first runner to see a boot lists the schedules that are then due for it. So, as under cron, one
that is added later waits for the next boot, and a runner that starts again fires nothing again.
"""

import json
import sys
from contextlib import suppress
from functools import cache

from tuirunner.model.spec import JobSpec
from tuirunner.store.jobs import schedules
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import rows
from tuirunner.store.query.schedules import active_at_boot


@cache
def this_boot() -> str:
    """Text that no other boot of any machine has. The time of the boot would not do, since it moves
    whenever the clock is set."""
    if sys.platform != "linux":
        import subprocess

        ask = ("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid")
        return subprocess.run(ask, capture_output=True, text=True, check=False).stdout.strip()
    parts = []
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        parts.append(file.read().strip())
    # A container has its host's id, so the tick at which its first process started is added.
    with suppress(OSError), open("/proc/1/stat", "rb") as file:
        parts.append(file.read().rpartition(b")")[2].split()[19].decode())
    return " ".join(parts)


def fire_unfired(ledger: Ledger, runner: str) -> None:
    """On a cluster each run is tied to the runner that fired it. A schedule that this runner could
    not take is left for another on the same machine."""
    db, boot = ledger.db, this_boot()
    listed = db.value("SELECT unfired FROM boots WHERE id = ?", (boot,))
    if listed == "[]":
        return
    unfired = []
    for stored in active_at_boot(db, ledger.now):
        if listed and stored.name not in json.loads(listed):
            continue
        if not db.shared:
            schedules.fire(ledger, stored, ledger.now, may_skip=True)
        elif _can_take(ledger, runner, job := stored.spec.job):
            tied = stored.spec._replace(job=job._replace(runs_on=(*job.runs_on, runner)))
            schedules.fire(ledger, stored._replace(spec=tied), ledger.now, may_skip=True)
        else:
            unfired.append(stored.name)
    note(ledger, unfired)


def _can_take(ledger: Ledger, runner: str, job: JobSpec) -> bool:
    labels, projects = ledger.settings.labels, ledger.settings.projects
    return set(job.runs_on) <= {runner, *labels} and job.project in (projects or [job.project])


def note(ledger: Ledger, unfired: list[str]) -> None:
    """Record that only these schedules are still to be fired for this boot."""
    ledger.db.execute(
        """INSERT INTO boots (id, unfired) VALUES (?, ?)
           ON CONFLICT (id) DO UPDATE SET unfired = excluded.unfired""",
        (this_boot(), rows.to_json(unfired)),
    )
