"""What each column says of a job, or of a group."""

from math import ceil

from tuirunner.console.data.monitor import Monitor
from tuirunner.console.labels import LONGEST_CELL, latest_line, one_line
from tuirunner.console.lines import Line, Span, join, meter
from tuirunner.console.words import DOT, clock, job_reason, job_state, job_time, moment, outcomes
from tuirunner.model.outline import Entry, Fold
from tuirunner.model.states import State
from tuirunner.model.views import Job
from tuirunner.present.reasons import returned
from tuirunner.present.result_table import short_text
from tuirunner.present.text import GLYPHS, plain

NEXT = [Span("next", "queued bold")]
_MOST_VALUES = 8  # of a result, in a note


def entry_state(entry: Entry) -> State:
    if entry.heading and entry.job.final:
        ends: tuple[State, ...] = ("failed", "cancelled", "succeeded")
        return next(state for state in ends if entry.heading.group.counts[state])
    if entry.heading and entry.job.state == "blocked" and entry.heading.group.counts["queued"]:
        return "queued"
    return entry.job.state


def state_cell(entry: Entry, bar: int) -> Line:
    if not (fold := entry.heading):
        return job_state(entry.job)
    state, unfinished = entry_state(entry), fold.group.unfinished
    return [
        Span(f"{GLYPHS[state]} ", state),
        *outcomes(fold.group.counts, unfinished, bar),
        Span(f" {_rounded(fold.size - unfinished)}", "" if unfinished else "muted"),
        Span(f"/{_rounded(fold.size)}", "muted"),
    ]


def _rounded(count: int) -> str:
    """Downwards, so that a group never looks done before it is."""
    if count >= 10**6:
        return f"{count // 10**5 / 10:g}M"
    return f"{count // 1000}k" if count >= 10_000 else str(count)


def time_cell(entry: Entry, now: float) -> Line:
    if not entry.heading or entry.job.state == "scheduled":
        return job_time(entry.job, now)
    left = entry.heading.group.time_left
    return [Span(f"~{clock(ceil(left))}")] if left else []


def note_cell(entry: Entry, monitor: Monitor, bar: int) -> Line:
    job = entry.job
    if entry.heading:
        return _group_note(entry.heading, job, monitor.now)
    if reason := _reason(job):
        return reason
    if job.state == "running":
        text, share = latest_line(job.last_line or "")
        progress = [] if share is None else [*meter([(share, "running")], 1, bar), Span(" ")]
        return [*progress, Span(text, "muted" if share is None else "")] if text else []
    return _result(job) or _ended_at(job, monitor.now)


def _reason(job: Job) -> Line:
    style = job.state if job.state in ("blocked", "failed") else "muted"
    reason = job_reason(job, beside_countdown=True)
    return [Span(reason[:LONGEST_CELL], style)] if reason else []


def _result(job: Job) -> Line:
    if not (isinstance(job.result, dict) and job.result):
        return [Span(plain(value))] if (value := returned(job)) else []
    values = [
        [Span(f"{one_line(key)}=", "muted"), Span(one_line(short_text(("result", key), value)))]
        for key, value in list(job.result.items())[:_MOST_VALUES]
    ]
    return join(values, Span(" "))


def _ended_at(job: Job, now: float) -> Line:
    ended = job.final and job.finished_at
    return [Span(f"at {moment(ended, now)}", "muted")] if ended else []


def _group_note(fold: Fold, head: Job, now: float) -> Line:
    group = fold.group
    ends: tuple[State, ...] = ("failed", "cancelled")
    parts = [
        [Span(f"{group.counts[state]:,} {state}", state)] if group.counts[state] else []
        for state in ends
    ]
    if group.halted and group.unfinished:
        parts.append([Span("halted", "failed")])
    elif group.cut_short:
        parts.append([Span("cut short", "failed")])
    elif group.loading:
        parts.append([Span("loading", "muted")])
    elif head.state in ("blocked", "scheduled") and not group.counts["queued"]:
        parts.append(_reason(head))
    if group.limit and group.unfinished:
        parts.append([Span(f"{group.limit:,} at once", "muted")])
    return join([*parts, _ended_at(head, now)], DOT)
