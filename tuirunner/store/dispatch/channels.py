"""Delivering alerts: one runner takes a channel's next message, and later says how that went.

A message is taken in the name of the process that will send it. A runner that adopts the process
can so report for it, and if none does, the message is free again once the process must be over.
"""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tuirunner.model import variables
from tuirunner.model.alerts import Alert, gap_after, leading, next_message
from tuirunner.model.backoff import backoff_delay
from tuirunner.model.ids import Ids
from tuirunner.store.db.database import Database
from tuirunner.store.jobs.alerts import time_next_message
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import alerts, rows, runners

_FIRST_RETRY, _SLOWEST_RETRY = 2.0, 300.0
_TIME_TO_REPORT = 10.0


class Due(NamedTuple):
    """A channel for which alerts wait."""

    at: float  # on the monotonic clock
    before_leaving: bool  # whether a drain should send them at once, and wait for that


def open_those_of(ledger: Ledger, names: Collection[str]) -> None:
    """A runner does this first of all, so that it can tell of the deaths that it finds."""
    for name in set(names) - {channel.name for channel in alerts.channels(ledger.db)}:
        _save(ledger, alerts.Channel(name))


def declare(ledger: Ledger, runner: str, names: Collection[str], kept: Collection[str]) -> None:
    """For a runner that has just registered with these channels, and whose keepers hold the
    processes with the `kept` markers. Its settings may be new, so what failed is tried at once."""
    db = ledger.db
    ledger.write("UPDATE runners SET channels = ? WHERE name = ?", (rows.to_json([*names]), runner))
    wanted = {
        name for each in db.column("SELECT channels FROM runners") for name in json.loads(each)
    }
    stored = {channel.name: channel for channel in alerts.channels(db)}
    for name in stored.keys() - wanted:
        db.execute("DELETE FROM channels WHERE name = ?", (name,))
        db.execute("DELETE FROM faults WHERE name = ?", (name,))
    db.execute(
        "DELETE FROM faults WHERE runner = ? AND name NOT IN (SELECT name FROM channels)", (runner,)
    )
    others = {token for name, token in runners.tokens(db).items() if name != runner}
    for name in names:
        channel = stored[name]
        if channel.sender not in kept and variables.token_in(channel.sender) not in others:
            waits = db.query("SELECT 1 FROM alerts WHERE channel = ? LIMIT 1", (name,))
            send_at = ledger.now if waits else None
            _save(ledger, channel._replace(send_at=send_at, sender="", sending="", failures=0))


def due(db: Database, token: str, names: Collection[str], clock_offset: float) -> Mapping[str, Due]:
    found = alerts.channels(db, "WHERE send_at IS NOT NULL") if names else []
    return {
        channel.name: Due(
            (channel.send_at or 0) - clock_offset,
            not channel.failures and variables.token_in(channel.sender) in ("", token),
        )
        for channel in found
        if channel.name in names
    }


def take(ledger: Ledger, name: str, sender: str, *, hurry: bool) -> list[Alert]:
    """The alerts of the next message, or none if it is not time or another runner was quicker."""
    for channel in alerts.channels(ledger.db, "WHERE name = ? AND send_at IS NOT NULL", name):
        is_only_held = not (channel.sender or channel.failures)
        if (channel.send_at or 0) > ledger.now and not (hurry and is_only_held):
            break
        if not (message := next_message(alerts.waiting(ledger.db, name))):
            _save(ledger, channel._replace(send_at=None, sender="", sending="", failures=0))
            break
        settings = ledger.settings
        over_at = ledger.now + settings.hook_timeout + settings.kill_grace + _TIME_TO_REPORT
        channel = channel._replace(
            send_at=over_at,
            sender=sender,
            sending=str(Ids(alert.id for alert in message)),
            last_kind=leading(message).kind,
        )
        if is_only_held:
            was_held = message[0].at < channel.sent_at + channel.gap
            channel = channel._replace(gap=gap_after(channel.gap, was_held=was_held))
        _save(ledger, channel)
        return message
    return []


def settle(ledger: Ledger, runner: str, sender: str, problem: str | None) -> None:
    """The process with this marker has delivered its message, or has met this problem."""
    for channel in alerts.channels(ledger.db, "WHERE sender = ?", sender):
        name, sent = channel.name, Ids.from_text(channel.sending)
        channel = channel._replace(sender="", sending="")
        ledger.write("DELETE FROM faults WHERE name = ?", (name,))
        if problem:
            note_fault(ledger, name, runner, problem)
            wait = min(backoff_delay(_FIRST_RETRY, channel.failures + 1), _SLOWEST_RETRY)
            _save(
                ledger, channel._replace(send_at=ledger.now + wait, failures=channel.failures + 1)
            )
            continue
        ledger.db.execute_many(
            "DELETE FROM alerts WHERE channel = ? AND id BETWEEN ? AND ?",
            [(name, run[0], run[-1]) for run in sent.runs],
        )
        _save(ledger, channel := channel._replace(send_at=None, failures=0, sent_at=ledger.now))
        kinds = ledger.db.column("SELECT DISTINCT kind FROM alerts WHERE channel = ?", (name,))
        time_next_message(ledger, channel, set(kinds))


def note_fault(ledger: Ledger, name: str, runner: str, problem: str | None) -> None:
    """Of a hook or an address. None says that it works again."""
    ledger.write("DELETE FROM faults WHERE name = ? AND runner = ?", (name, runner))
    if problem:
        ledger.write(
            "INSERT INTO faults (name, runner, at, problem) VALUES (?, ?, ?, ?)",
            (name, runner, ledger.now, rows.storable(problem)),
        )


def _save(ledger: Ledger, channel: alerts.Channel) -> None:
    ledger.write("DELETE FROM channels WHERE name = ?", (channel.name,))
    ledger.db.insert("channels", channel._fields, [channel])
    ledger.order()
