"""How the console says things about jobs, times and numbers."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from tuirunner.console.actions import key_label
from tuirunner.console.labels import job_title
from tuirunner.console.lines import Line, Span, clip, fit, meter, text_of, wrap
from tuirunner.model.states import State
from tuirunner.model.units import format_priority
from tuirunner.model.views import Job
from tuirunner.present.health import TONES
from tuirunner.present.reasons import why_beside_countdown, why_beside_state
from tuirunner.present.text import GLYPHS, plain

DOT = Span(" · ", "muted")
NAMED = 5  # how many jobs a question names


def hint(key: str, words: str) -> Line:
    """A key and what it does, which a click also presses."""
    return [Span(f" {key_label(key)} ", "accent bold", key), Span(f"{words} ", "muted", key)]


def text_lines(text: str, width: int, style: str = "") -> list[Line]:
    """Any text, such as a command, with each of its lines on rows of its own."""
    lines = text.strip("\n").expandtabs(4).split("\n")
    return [row for line in lines for row in wrap(plain(line), width, style)]


def tally(number: int, style: str = "") -> Line:
    """A number for a column. Zero is a dim dot, so that the other numbers stand out."""
    return [Span(f"{number:,}", style)] if number else [Span("·", "border")]


def clock(seconds: float) -> str:
    """A length of time in at most seven cells."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour}h" if days < 100 else f"{days}d"
    return f"{hours}h {minute:02}m" if hours else f"{minute}:{second:02}"


def under_way(doing: str, seconds: float) -> Line:
    """For slow work that cannot say how far it has come."""
    return [Span(f"{doing}… {clock(seconds)}", "blocked")]


def brief(seconds: float) -> str:
    """Like `clock`, but able to tell short times apart."""
    if seconds < 1:
        return f"{max(0, seconds) * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else clock(seconds)


def moment(at: float, now: float) -> str:
    then, today = datetime.fromtimestamp(at), datetime.fromtimestamp(now)
    return then.strftime("%H:%M:%S" if then.date() == today.date() else "%Y-%m-%d %H:%M")


def job_label(job: Job, cells: int = 200) -> str:
    return f"{job.id} {text_of(clip([Span(job_title(job.spec))], cells))}"


def state_badge(state: State) -> Line:
    return [Span(f"{GLYPHS[state]} {state}", state)]


def outcomes(counts: Mapping[State, int], unfinished: int, width: int) -> Line:
    """A bar of how jobs have ended, with room left for those that have not."""
    ends: tuple[State, ...] = ("succeeded", "failed", "cancelled")
    parts = [(counts[state], state) for state in ends]
    total = unfinished + sum(number for number, _ in parts)
    # Tiny parts are left out. Each would get a whole cell, which overstates the progress.
    seen = [part for part in parts if part == max(parts) or part[0] * 2 * width >= total]
    return meter(seen, total if unfinished else sum(number for number, _ in seen), width)


def toned(word: str) -> Line:
    """A health or an action, with a glyph and a colour if it is good or bad news."""
    tone = TONES.get(word)
    return [Span(f"{GLYPHS[tone]} {word}", tone) if tone else Span(f"  {plain(word)}")]


def job_state(job: Job) -> Line:
    if job.stopping:
        return [Span("▼ stopping", "blocked")]
    if job.frozen:
        return [Span("‖ frozen", "scheduled")]
    return state_badge(job.state)


def job_lines(first: Sequence[Job], total: int) -> list[Line]:
    """For a question about `total` jobs: a line for each of the first, and a count of the rest."""
    lines = [
        [*fit(job_state(job), 11), Span(f"  {plain(job.project)}  ", "muted"), Span(job_label(job))]
        for job in first
    ]
    if total > len(first):
        lines.append([Span(f"and {total - len(first):,} more", "muted")])
    return lines


def job_reason(job: Job, *, beside_countdown: bool = False) -> str:
    """Why a job waits or how it ended, or "" if that would only repeat its state.

    This is the one place where the console shortens a reason.
    """
    if beside_countdown and job.state == "scheduled":
        return plain(why_beside_countdown(job))  # the countdown says when, and keeps moving
    return plain(job.why) if why_beside_state(job) else ""


def job_priority(job: Job) -> Line:
    if not job.priority:
        return []
    return [Span(format_priority(job.priority), "accent bold" if job.priority > 0 else "muted")]


def job_time(job: Job, now: float) -> Line:
    """How long it has run or did run, or how long until it is due."""
    if job.state == "running" and job.started_at:
        return [Span(clock(now - job.started_at))]
    if job.final and job.started_at and job.finished_at:
        return [Span(brief(job.finished_at - job.started_at), "muted")]
    if job.state == "scheduled" and job.due_at:
        return [Span(f"-{clock(job.due_at - now)}", "scheduled")]
    return []
