"""Storing alerts. Each channel gets its own copy, which stays until it has been delivered there."""

from collections.abc import Sequence

from tuirunner.model.alerts import Alert, hold_for
from tuirunner.model.ids import Ids
from tuirunner.present.reasons import why_ended
from tuirunner.present.text import title
from tuirunner.store.jobs.transaction import Transaction
from tuirunner.store.query import alerts, rows
from tuirunner.store.query.alerts import Channel
from tuirunner.store.query.rows import JobRow

_DEAD_LETTERS_NAMED = 10  # of those that wait for one channel; the rest are counted
_LONGEST_TITLE = 60


def store(ledger: Transaction, news: Sequence[Alert], dead_letters: Sequence[JobRow] = ()) -> None:
    """With no channel, nobody wants them and nothing is stored."""
    db = ledger.db
    channels = alerts.channels(db) if news or dead_letters else []
    news = _with_their_attempts(ledger, news) if channels else []
    for channel in channels:
        last = "SELECT coalesce(max(id), 0) FROM alerts WHERE channel = ?"
        new = [*news, *_name_some(ledger, channel, dead_letters)]
        copies = [
            (channel.name, *alert._replace(id=number, at=ledger.now))
            for number, alert in enumerate(new, db.value(last, (channel.name,)) + 1)
        ]
        if copies:
            db.insert("alerts", ("channel", *Alert._fields), copies)
        if not (channel.sender or channel.failures):
            time_next_message(ledger, channel, {alert.kind for alert in new})


def time_next_message(ledger: Transaction, channel: Channel, kinds: set[str]) -> None:
    """Given the kinds of some alerts that wait. The runners hear of it only if it changes."""
    wait = hold_for(channel.gap, same_kind=kinds <= {channel.last_kind})
    send_at = min(channel.sent_at, ledger.now) + wait  # the clock may have been set back
    if kinds and (channel.send_at is None or send_at < channel.send_at):
        ledger.write("UPDATE channels SET send_at = ? WHERE name = ?", (send_at, channel.name))
        ledger.order()


def _with_their_attempts(ledger: Transaction, news: Sequence[Alert]) -> list[Alert]:
    """A job may be retried before its alert is sent, which must still quote the right output."""
    jobs = {row.id: row for row in rows.by_ids(ledger.db, [each.job for each in news if each.job])}
    return [
        alert._replace(attempt=row.attempt, runner=row.runner or "")
        if (row := jobs.get(alert.job or 0))
        else alert
        for alert in news
    ]


def _name_some(ledger: Transaction, channel: Channel, failed: Sequence[JobRow]) -> list[Alert]:
    if not failed:
        return []
    under_way = Ids.from_text(channel.sending)
    waiting = ledger.db.column(
        "SELECT id FROM alerts WHERE channel = ? AND schedule = '' AND kind = 'failed' ORDER BY id",
        (channel.name,),
    )
    waiting = [alert_id for alert_id in waiting if alert_id not in under_way]
    named = [*map(_of_dead_letter, failed[: max(0, _DEAD_LETTERS_NAMED - len(waiting))])]
    if named:
        named[-1] = named[-1]._replace(more=len(failed) - len(named))
    else:
        ledger.db.execute(
            "UPDATE alerts SET more = more + ? WHERE channel = ? AND id = ?",
            (len(failed), channel.name, waiting[-1]),
        )
    return named


def _of_dead_letter(row: JobRow) -> Alert:
    name = title(rows.spec_of(row))[:_LONGEST_TITLE]
    text = f"job {row.id} ({name}) failed: {why_ended(row.cause, row.message, row.exit_code)}"
    return Alert("failed", text, runner=row.runner or "", job=row.id, attempt=row.attempt)
