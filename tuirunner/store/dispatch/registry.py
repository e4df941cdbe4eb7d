"""Changes to the registered runners. Each makes the runners read their orders again."""

import os
from collections.abc import Collection

from tuirunner.model.alerts import Alert
from tuirunner.model.version import __version__
from tuirunner.store.jobs import alerts, history
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import health
from tuirunner.store.query.rows import to_json


def drain(ledger: Ledger, name: str, grace: float | None) -> None:
    """With no grace, a drain that is under way keeps its deadline."""
    ledger.write(
        """UPDATE runners SET state = 'draining', drain_started_at = coalesce(drain_started_at, ?),
           drain_deadline = coalesce(?, drain_deadline) WHERE name = ? AND state <> 'drained'""",
        (ledger.now, None if grace is None else ledger.now + grace, name),
    )
    ledger.order()


def abort_drain(ledger: Ledger, name: str) -> None:
    ledger.write(
        """UPDATE runners SET state = 'running', drain_started_at = NULL, drain_deadline = NULL
           WHERE name = ?""",
        (name,),
    )
    ledger.order()


def drained(ledger: Ledger, name: str) -> None:
    ledger.write("UPDATE runners SET state = 'drained' WHERE name = ?", (name,))
    ledger.order()


def remove(ledger: Ledger, token: str) -> None:
    ledger.write("DELETE FROM runners WHERE token = ?", (token,))
    if ledger.db.shared:
        ledger.write("DELETE FROM leader WHERE token = ?", (token,))
    ledger.order()


def note_start(ledger: Ledger, name: str) -> None:
    ledger.write("UPDATE lost_runners SET is_back = 1 WHERE name = ?", (name,))
    history.record(ledger, "start", name, f"pid {os.getpid()}, version {__version__}")


def leave(ledger: Ledger, name: str, token: str) -> None:
    history.record(ledger, "stop", name)
    remove(ledger, token)


def note_death(ledger: Ledger, token: str) -> None:
    """Of a runner that is still registered, and went without a drain or a hand-over."""
    db = ledger.db
    for name, host, pid, seen_at in db.query(
        "SELECT name, host, pid, seen_at FROM runners WHERE token = ?", (token,)
    ):
        ledger.write("DELETE FROM lost_runners WHERE name = ?", (name,))
        ledger.write(
            "INSERT INTO lost_runners (name, host, seen_at, found_at) VALUES (?, ?, ?, ?)",
            (name, host, health.last_seen(db, seen_at), ledger.now),
        )
        detail = f"pid {pid} on {host}"
        history.record(ledger, "lost", name, detail)
        alerts.store(
            ledger, [Alert("runner_lost", f"runner {name} was lost ({detail})", runner=name)]
        )


def set_workers(ledger: Ledger, name: str, max_workers: int) -> None:
    ledger.write("UPDATE runners SET max_workers = ? WHERE name = ?", (max_workers, name))
    ledger.order()


def set_paused(ledger: Ledger, name: str, paused: bool) -> None:
    """A paused runner gives up its reservation, so that another can make room for that job."""
    ledger.write(
        "UPDATE runners SET paused = ?, reserved_job = NULL, reserved_level = NULL WHERE name = ?"
        " AND paused <> ?",
        (int(paused), name, int(paused)),
    )
    ledger.order()


def ask_for_restart(ledger: Ledger, name: str) -> None:
    history.record(ledger, "restart", name)
    ledger.write(
        "UPDATE runners SET restart_asked = 1, restart_refusal = NULL WHERE name = ?", (name,)
    )
    ledger.order()


def refuse_restart(ledger: Ledger, name: str, reason: str) -> None:
    ledger.write(
        "UPDATE runners SET restart_asked = 0, restart_refusal = ? WHERE name = ?", (reason, name)
    )
    ledger.order()


def note_claiming(ledger: Ledger, name: str, claiming: bool) -> None:
    ledger.db.execute("UPDATE runners SET claiming = ? WHERE name = ?", (int(claiming), name))


def note_surroundings(
    ledger: Ledger, name: str, low_memory: bool, foreign: Collection[str]
) -> None:
    """Only so that people can be told why jobs wait."""
    ledger.write(
        "UPDATE runners SET low_memory = ?, foreign_gpus = ? WHERE name = ?",
        (int(low_memory), to_json(sorted(foreign)), name),
    )
