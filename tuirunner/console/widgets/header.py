"""The top of the screen: the workers and meters, the views, and a banner if something is amiss."""

from tuirunner.console.actions import GROUPS
from tuirunner.console.data.monitor import Monitor
from tuirunner.console.lines import (
    Line,
    Span,
    fit,
    join,
    length,
    meter,
    sparkline,
    spread,
    tint,
    wrap,
)
from tuirunner.console.widgets.framed import BOXED_FROM
from tuirunner.console.widgets.meters import are_asked_for, meters
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.words import clock, hint
from tuirunner.model.states import State
from tuirunner.model.views import Runner, Status
from tuirunner.present.health import fault_text, loss_text
from tuirunner.present.text import GLYPHS, counted, plain

NAME = " tuirunner "
MOST_OUTAGE_ROWS = 4
MOST_CONCERN_ROWS = 2
ALL_LABELS_FIT, FIRST_WORDS_FIT = 90, 76
METERS_FIT = 190  # on the top line
METERS_FROM = 20  # rows, below which the jobs need the room
GAP = Span("   ")
COUNTED: tuple[State, ...] = ("queued", "blocked", "scheduled", "failed", "succeeded")


class Header(Pane):
    DEFAULT_CSS = "Header { height: 2; }"

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self._monitor = monitor
        self.tab = "show_jobs"  # the action of the tab that is highlighted
        self._resources_matter = False

    def draw(self, width: int, height: int) -> list[Line]:
        top = [self._top_line(width), *self._meter_row(width)]
        lines = [*(tint(line, "on_surface") for line in top), self._tabs(width)]
        if outage := self._monitor.backend.outage:
            lines += _outage(plain(outage), width)
        elif banner := self._banner(width):
            lines.append(banner)
        lines += [] if outage else self._concerns(width)[:MOST_CONCERN_ROWS]
        self.resize_to(height=len(lines))
        return lines

    def _top_line(self, width: int) -> Line:
        name = [Span(NAME, "accent badge bold")]
        status, throughput = self._monitor.status, self._monitor.throughput
        if status is None:
            return spread(name, [], width)
        roomy = width >= 140
        running, workers = status.counts["running"], status.max_workers
        left = [
            *name,
            Span("  workers ", "muted"),
            *_workers(running, workers, 16 if roomy else 8),
            Span(f" {running}/{workers}", "bold"),
            GAP,
            *sparkline(throughput.rates, 20 if roomy else 8),
            Span(f" {throughput.per_minute:,.0f}", "bold"),
            Span("/min ", "muted"),
        ]
        if width >= METERS_FIT:
            left += [Span("  "), *meters(status.runners, width // 3)]
        options = _counts(status, words=True), _counts(status, words=False)
        right = next((each for each in options if length(left + each) < width), [])
        return spread(left, [*right, Span(" ")], width)

    def _meter_row(self, width: int) -> list[Line]:
        """On a short screen it comes once a job asks for something. It then stays, so that the
        rows below it keep still."""
        runners = self._monitor.runners
        self._resources_matter |= are_asked_for(runners)
        wanted = self.app.size.height >= (METERS_FROM if self._resources_matter else BOXED_FROM)
        if not (runners and wanted and width < METERS_FIT):
            return []
        margin = len(NAME) + 2 if width >= FIRST_WORDS_FIT else 1
        return [fit([Span(" " * margin), *meters(runners, width - margin - 1)], width)]

    def _tabs(self, width: int) -> Line:
        tabs: Line = []
        for action in GROUPS["Views"]:
            key, here = action.keys[0], action.name == self.tab
            label = action.help.split()[0] if width >= FIRST_WORDS_FIT else ""
            if width >= ALL_LABELS_FIT or (here and not label):
                label = action.help
            label += " " * (here or width >= ALL_LABELS_FIT)
            tabs.append(Span(f" {key} ", "on_cursor accent bold" if here else "accent", key))
            tabs.append(Span(label, "on_cursor bold" if here else "muted", key))
        role = self._role()
        return spread(tabs, role if length(tabs + role) <= width else [], width)

    def _role(self) -> Line:
        runners = self._monitor.runners
        if self._monitor.hosted:
            others = f" and {len(runners) - 1} more" if len(runners) > 1 else ""
            role = f"hosting the runner{others}"
        else:
            role = f"attached to {counted(len(runners), 'runner')}" if runners else ""
        return [Span(f"{role} ", "muted")]

    def _banner(self, width: int) -> Line:
        monitor = self._monitor
        draining = [runner for runner in monitor.runners if runner.state == "draining"]
        drained = [runner for runner in monitor.runners if runner.state == "drained"]
        if monitor.status is None:
            return []
        if database := monitor.status.migrated_to:
            said = [Span(f"Its jobs are in the PostgreSQL database {plain(database)}. Set ")]
            return _banner(width, "MIGRATED", "blocked", [*said, Span("database_url", "bold")])
        if draining:
            then = self._offer_for(draining, "abort, extend, force")
            return _banner(width, "DRAINING", "blocked", self._countdown(draining, width), then)
        if drained:
            said = [*self._whom(drained), Span("Nothing more starts; waiting jobs are kept.")]
            return _banner(width, "DRAINED", "succeeded", said, self._offer_for(drained, "resume"))
        if not monitor.runners:
            ways = (
                "Jobs wait. Run "
                if self._monitor.backend.read_only or self._monitor.backend.is_cluster
                else "Jobs wait. Reopen the console, or run "
            )
            said = [Span(ways), Span("tuirunner serve --detach", "bold")]
            return _banner(width, "NO RUNNER", "blocked", said)
        if monitor.status.paused:
            said = [Span("No project starts a job.")]
            return _banner(width, "PAUSED", "blocked", said, self._offer("P", "resume"))
        if paused := [runner for runner in monitor.runners if runner.paused]:
            who = plain(paused[0].name) if len(paused) == 1 else counted(len(paused), "runner")
            said = [Span("No job starts on "), Span(who, "bold"), Span(".")]
            return _banner(width, "PAUSED", "blocked", said, _see("5"))
        return []

    def _concerns(self, width: int) -> list[Line]:
        """A row for each kind of thing that is amiss. Each names the first, and counts the rest."""
        if self._monitor.status is None:
            return []
        concerns, now, rows = self._monitor.status.concerns, self._monitor.now, []

        def add(word: str, text: str, count: int, offer: Line) -> None:
            more = [Span(f" +{count - 1:,} more ", "bold")] if count > 1 else []
            style = "blocked" if word == "LATE" else "failed"
            rows.append(_banner(width, word, style, [Span(plain(text))], [*more, *offer]))

        for first in concerns.troubles[:1]:
            count, text = concerns.late + concerns.failing, f"{first.schedule}: {first.why}"
            add(first.health.upper(), text, count, _see("6"))
        for fault in concerns.faults[:1]:
            add("HOOK FAILS", fault_text(fault, now), len(concerns.faults), [])
        if lost := [each for each in concerns.lost_runners if not each.is_back]:
            add("LOST", loss_text(lost[0], now), len(lost), _see("5"))
        return rows

    def _countdown(self, runners: list[Runner], width: int) -> Line:
        line = self._whom(runners)
        last = max(runners, key=lambda runner: runner.drain_deadline or float("inf"))
        if last.drain_deadline is None or last.drain_started_at is None:
            line.append(Span("no deadline", "muted"))
        else:
            left = max(0, last.drain_deadline - int(self._monitor.now))
            whole = last.drain_deadline - last.drain_started_at
            line.append(Span(f"{clock(left)} ", "bold"))
            line += meter([(min(left, whole), "blocked")], whole, width // 5)
        line.append(Span(f"  {sum(runner.running for runner in runners)} to go", "bold"))
        return [*line, Span(", then quit")] if self._monitor.quit_after_drain else line

    def _whom(self, runners: list[Runner]) -> Line:
        if len(self._monitor.runners) == 1:
            return []
        whom = plain(runners[0].name) if len(runners) == 1 else counted(len(runners), "runner")
        return [Span(f"{whom}  ", "bold")]

    def _offer_for(self, runners: list[Runner], words: str) -> Line:
        """Outside the runners screen, `d` is for this home's runner."""
        is_here = any(runner.is_here for runner in runners)
        return self._offer("d", words) if is_here else _see("5")

    def _offer(self, key: str, words: str) -> Line:
        return [] if self._monitor.backend.read_only else hint(key, words)


def _see(key: str) -> Line:
    """For a view's key. In the footer's form, "6 schedules" would read as a count."""
    return [Span(" press", "muted", key), Span(f" {key} ", "accent bold", key)]


def _banner(width: int, word: str, style: str, said: Line, offer: Line | None = None) -> Line:
    left = [Span(f" {word} ", f"{style} badge bold"), Span(" "), *said]
    return tint(spread(left, offer or [], width), "on_surface")


def _outage(message: str, width: int) -> list[Line]:
    """The message is wrapped and not cut, because its end says what to do."""
    word = "RECONNECTING"
    margin = len(word) + 3
    first, *rest = wrap(message, width - margin)[:MOST_OUTAGE_ROWS]
    below = [tint(fit([Span(" " * margin), *line], width), "on_surface") for line in rest]
    return [_banner(width, word, "failed", first), *below]


def _workers(running: int, workers: int, room: int) -> Line:
    """A cell for each worker, if they fit."""
    cells = min(workers, room)
    busy = min(cells, -(-running * cells // max(1, workers)))
    return [Span("■" * busy, "running"), Span("·" * (cells - busy), "muted")]


def _counts(status: Status, *, words: bool) -> Line:
    parts = [
        [Span(f"{GLYPHS[state]} {number:,}", state), Span(f" {state}" * words, "muted")]
        for state in COUNTED
        if (number := status.counts[state])
    ]
    return join(parts, GAP if words else Span("  "))
