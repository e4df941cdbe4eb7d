"""What passes between a cluster's runners and whoever has the writers' lock.

A runner posts *reports* and collects *replies* with no lock (see `follower.py`). Any writer may
*absorb* the reports and the offers that have been taken, which makes the store say what they say.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from tuirunner.store.db.database import Database
from tuirunner.store.dispatch import attempts, registry
from tuirunner.store.dispatch.attempts import Claimed, Ended, Note, Result
from tuirunner.store.jobs import bundles, dependencies, offers
from tuirunner.store.jobs.lanes import lane_name
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.jobs.verdicts import Remembered, UpToDate
from tuirunner.store.query import rows
from tuirunner.store.query.rows import JobRow
from tuirunner.store.query.verdicts import Case

# A runner that has not collected its claims by then may be frozen or cut off.
_TIME_TO_COLLECT = 2.0
_MOST_OWED = (
    1000  # starts that have passed over work of lower priority, and are not yet made up for
)
# One statement, so that a result is seen together with the job that was taken in its place.
_ABSORB = """
    WITH posted AS (DELETE FROM reports WHERE id > 0 RETURNING *),
        taken AS (DELETE FROM offers WHERE runner IS NOT NULL RETURNING *)
    SELECT id, runner, token, at, body, NULL, 0 FROM posted
    UNION ALL SELECT job, runner, NULL, taken_at, NULL, slot,
        coalesce((SELECT passes_over FROM leader), 0) FROM taken ORDER BY 1"""
_BLANK = Result(0, 0)
_NO_SPEC: Any = None


class Letter(NamedTuple):
    """The body of a report. Each result's `ended` is the time from then to the posting, negated."""

    results: Sequence[Result] = ()
    notes: Sequence[Note] = ()
    wants_ended: bool = False  # for its hooks
    claiming: bool | None = None  # these two are None unless they have changed
    surroundings: tuple[bool, Sequence[str]] | None = None

    def encode(self) -> str:
        return rows.to_json(self._replace(results=[*map(_result_fields, self.results)]))


class Reply(NamedTuple):
    claimed: Sequence[Claimed] = ()
    ended: Sequence[Ended] = ()
    idle: bool = False
    must_step: bool = False  # only the runner itself can claim what waits

    def encode(self) -> str:
        ended = [
            (*each[:2], _result_fields(each.result._replace(output=None)), each.run_time)
            for each in self.ended
        ]
        return rows.to_json([self.claimed, ended, self.idle, self.must_step])

    @classmethod
    def decode(cls, body: str) -> "Reply":
        claimed, ended, *flags = json.loads(body)
        return cls(
            [
                Claimed(JobRow(*row), runner, slot, key_slot, tuple(cards))
                for row, runner, slot, key_slot, cards in claimed
            ],
            [
                Ended(JobRow(*row), stage, _result(fields), took)
                for row, stage, fields, took in ended
            ],
            *flags,
        )


def _result_fields(result: Result) -> Any:
    if result.up_to_date:  # each spec follows from its row
        cases = [
            each._replace(case=each.case._replace(spec=_NO_SPEC)) for each in result.up_to_date
        ]
        result = result._replace(up_to_date=cases)
    fields = {
        name: value
        for name, value, blank in zip(Result._fields, result, _BLANK, strict=True)
        if value != blank
    }
    return fields | {"output": result.output.hex()} if result.output else fields


def _result(fields: dict[str, Any]) -> Result:
    if output := fields.pop("output", None):
        fields["output"] = bytes.fromhex(output)
    if remembered := fields.get("remembered"):
        fields["remembered"] = Remembered(*remembered)
    if verdicts := fields.get("up_to_date"):
        fields["up_to_date"] = [
            UpToDate(Case(row := JobRow(*values), rows.spec_of(row), *case), restamped)
            for (values, _, *case), restamped in verdicts
        ]
    return _BLANK._replace(**fields)


class Absorbed(NamedTuple):
    ended: list[Ended]
    to_tell: dict[str, str]  # the token of each runner that wants to hear of them, by its name


def absorb(ledger: Ledger) -> Absorbed:
    """Pass what it returns to `answer` in the same transaction."""
    taken: dict[int, tuple[str, int, float]] = {}
    results, to_tell = [], {}
    notes: defaultdict[str, list[Note]] = defaultdict(list)
    for number, runner, token, at, body, slot, passes_over in ledger.db.query(_ABSORB):
        if body is None:
            taken[number] = runner, slot, at
            ledger.state.streak = min(ledger.state.streak + passes_over, _MOST_OWED)
            continue
        letter = Letter(*json.loads(body))
        for fields in letter.results:
            result = _result(fields)  # type: ignore[arg-type]
            results.append((runner, result._replace(ended=at + (result.ended or 0))))
        notes[runner] += [Note(*note) for note in letter.notes]
        if letter.wants_ended:
            to_tell[runner] = token
        if letter.claiming is not None:
            registry.note_claiming(ledger, runner, letter.claiming)
        if letter.surroundings:
            registry.note_surroundings(ledger, runner, *letter.surroundings)
    if taken:
        _record_starts(ledger, taken)
    for runner, its_notes in notes.items():
        if its_notes:
            attempts.annotate(ledger, runner, its_notes)
    return Absorbed(attempts.finish_all(ledger, results, ledger.now) if results else [], to_tell)


def _record_starts(ledger: Ledger, taken: dict[int, tuple[str, int, float]]) -> None:
    jobs, by_lane = rows.by_ids(ledger.db, list(taken)), defaultdict(list)
    for row in jobs:
        by_lane[lane_name(row)].append(row.id)
    ledger.lanes.remove(by_lane)
    for lane, ids in by_lane.items():
        bundles.count_started(ledger.db, lane.project, len(ids), ledger.state.next_turn())
    for row in jobs:
        runner, slot, at = taken[row.id]
        attempts.start(ledger, Claimed(row, runner, slot), at)


def answer(ledger: Ledger, absorbed: Absorbed) -> None:
    """Tell runners which of their jobs have become final. Call it when nothing more will start."""
    theirs = defaultdict(list)
    for ended in absorbed.ended:
        if ended.runner in absorbed.to_tell:
            theirs[ended.runner].append(ended)
    if theirs and ledger.timers_due():  # or the queue would seem idle while dependants are to come
        dependencies.settle(ledger)
    idle = bool(theirs) and attempts.nothing_is_due(ledger)
    for runner, its_ended in theirs.items():
        reply(ledger, runner, absorbed.to_tell[runner], Reply(ended=its_ended, idle=idle))
        idle = False


def reply(ledger: Ledger, runner: str, token: str, content: Reply) -> None:
    expires_at = ledger.now + _TIME_TO_COLLECT if content.claimed else None
    ledger.db.execute(
        "INSERT INTO replies (token, runner, expires_at, body) VALUES (?, ?, ?, ?)",
        (token, runner, expires_at, content.encode()),
    )
    ledger.db.execute(*ledger.db.call(token))


def close_offers(ledger: Ledger) -> None:
    """From here to the end of the transaction, every job in a lane is truly queued."""
    if ledger.state.offering:
        offers.withdraw_below(ledger.db, offers.ANY_LEVEL)
        answer(ledger, absorb(ledger))
        ledger.state.offering = 0


def fence(ledger: Ledger, token: str) -> list[Reply]:
    """Make the store say all that this runner has done, and void any message of its that is still
    on its way. Returns its replies, whose claims have been given back."""
    if not ledger.db.shared:
        return []
    ledger.db.execute(
        "UPDATE runners SET epoch = ? WHERE token = ?", (ledger.state.next_turn(), token)
    )
    return settle_up(ledger, token)


def settle_up(ledger: Ledger, token: str) -> list[Reply]:
    """The same, for a runner that is known to have no message on its way."""
    answer(ledger, absorb(ledger))
    return [content for _, content in _recall(ledger, "token = ?", token)]


def dismiss(ledger: Ledger, token: str) -> None:
    """Fence a runner that is going or has gone. Its successor still hears which jobs ended."""
    if not ledger.db.shared:
        return
    for content in fence(ledger, token):
        if content.ended:
            reply(ledger, "", token, content._replace(claimed=()))
    ledger.db.execute("UPDATE runners SET claiming = -1 WHERE token = ?", (token,))
    ledger.db.execute("DELETE FROM leader WHERE token = ?", (token,))


def dismiss_now(db: Database, token: str) -> None:
    """Do this before reading the jobs of a runner that has gone."""
    has_posted = """SELECT 1 FROM runners WHERE token = ? AND claiming >= 0
                    UNION ALL SELECT 1 FROM reports WHERE token = ? LIMIT 1"""
    if db.shared and db.query(has_posted, (token, token)):
        with Ledger(db) as ledger:
            dismiss(ledger, token)


def recall_expired(ledger: Ledger) -> None:
    """Such a runner is given no more until it has been heard from."""
    for runner, _ in _recall(ledger, "expires_at < ?", ledger.now):
        registry.note_claiming(ledger, runner, False)


def _recall(ledger: Ledger, which: str, value: object) -> list[tuple[str, Reply]]:
    found = ledger.db.query(f"DELETE FROM replies WHERE {which} RETURNING runner, body", (value,))
    replies = [(runner, Reply.decode(body)) for runner, body in found]
    if unheard := [
        (runner, Result(each.row.id, each.row.attempt + 1, started=False))
        for runner, content in replies
        for each in content.claimed
    ]:
        attempts.finish_all(ledger, unheard, ledger.now)
    return replies
