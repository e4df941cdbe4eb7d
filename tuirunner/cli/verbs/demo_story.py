"""The demo's story: as hints for a person, and as a play for a pipe. Its cast is demo.toml."""

import json
import os
import sys
import time
from collections.abc import Callable

from tuirunner.cli.output.messages import Painter, style_of
from tuirunner.cli.verbs.summary import print_summary
from tuirunner.client.queue import Queue
from tuirunner.config.bundled import bundled
from tuirunner.model.selection import Selection
from tuirunner.model.units import format_duration
from tuirunner.model.views import Event, Job
from tuirunner.present.text import counted, plain, title

NOISY, NOISY_LIMIT = "photos", 2

# Each hint, which fits two lines of 80 columns, and the actions that move on from it.
_HINTS = (
    (
        "1/5 Reprioritise. Three jobs wait for the GPU that train holds. "
        'Move down to "evaluate large" with the arrow keys, and press t to put it first.',
        {"front", "priority_up", "priority_down"},
    ),
    (
        "2/5 Cancel. Move up to train, and press c and y. "
        "It saves a checkpoint, and the job that you moved gets the GPU.",
        {"cancel"},
    ),
    (
        "3/5 Compare. @fit is a sweep of learning rates. Move down to it, and "
        "press C for its results, which fill in as its runs end.",
        {"results"},
    ),
    (
        '4/5 Restart. Press Esc, then s, type "tuirunner restart" and press Enter. '
        "The runner is replaced, as for an upgrade, and every job keeps going.",
        {"submit"},
    ),
    (
        "5/5 Drain. Press d, then Enter. Nothing more starts, and running jobs get "
        'a few seconds. "stubborn export" ignores TERM, so it is killed.',
        {"drain"},
    ),
    (
        "That was the tour. Once drained, d and Enter resume. Try 2 for the timeline, "
        "3 for what failed, 8 for who did what, ? for every key.",
        {"submit", "help"},
    ),
)
# These move on only from their own hint, since a person may try them at any time.
_LOOKING_AROUND = {"results", "submit", "help"}

_SWEPT = Selection(groups=("fit",), states=("succeeded",))
_BEST_SHOWN = 3
_RESTART = (sys.executable, "-P", "-m", "tuirunner", "restart")
_GRACE = 2.0
_POLL = 0.02
_MOST_NAMED = 8


def submit_samples(queue: Queue) -> None:
    queue.set_limit(NOISY_LIMIT, project=NOISY)
    queue.submit_file(os.path.join(bundled("sample_jobs"), "demo.toml"))


class Guide:
    """Told of each action done, it gives the hint to show. A person may skip ahead."""

    def __init__(self) -> None:
        self._step = 0

    def __call__(self, action: str | None) -> str:
        for step, (_, actions) in enumerate(_HINTS):
            skips_ahead = self._step < step and action not in _LOOKING_AROUND
            if action in actions and (self._step == step or skips_ahead):
                self._step = step + 1
                break
        return _HINTS[self._step][0] if self._step < len(_HINTS) else ""


def play(queue: Queue, check_interrupt: Callable[[], None]) -> None:
    """Do what the hints ask of a person, and print what comes of it."""
    log = _EventLog(queue, check_interrupt)
    cast = {job.name: job.id for job in queue.jobs()}
    urgent, moved, train = cast["urgent cover"], cast["evaluate large"], cast["train"]
    noisy = queue.count(Selection(projects=(NOISY,)))

    log.narrate(
        f"Four projects share {counted(queue.status().max_workers, 'worker')}. `{NOISY}` has "
        f"{counted(noisy)}, but is held to {NOISY_LIMIT} at once."
    )
    log.follow_until(lambda: queue.job(urgent).attempt and queue.job(cast["deploy"]).final)
    passed = queue.count(Selection(projects=(NOISY,), states=("queued", "blocked")))
    log.narrate(f"`urgent cover` came last, with high priority, and passed {counted(passed)}.")
    log.follow_until(lambda: queue.job(urgent).final)

    log.narrate(
        "Reprioritise: `evaluate large` is third in line for the GPU. It goes to the front."
    )
    queue.front(moved)
    log.narrate("Cancel: `train` gets TERM, cleans up and frees the GPU.")
    queue.cancel(train, "the GPU is wanted")
    log.follow_until(lambda: queue.job(moved).attempt)

    log.follow_until(lambda: queue.count(_SWEPT) >= _BEST_SHOWN)
    log.narrate("Compare: `@fit` is a sweep of learning rates. These are its best runs so far.")
    for row in queue.results(_SWEPT, sort="loss", limit=_BEST_SHOWN):
        print(f"lr={row.params['lr']:6} seed={row.params['seed']}  {json.dumps(row.result)}")
    print()

    log.narrate("Restart: a job has its own runner replaced, as for an upgrade.")
    restart = queue.submit(list(_RESTART), name="tuirunner restart", project="ops", priority="high")
    log.follow_until(lambda: queue.job(restart).final)
    log.narrate(plain(queue.job(restart).last_line or ""))
    survivor = queue.job(cast["stubborn export"])
    log.narrate(f"`{survivor.name}` is still {survivor.state}, in attempt {survivor.attempt}.")

    log.narrate(f"Drain: nothing more starts, and running jobs get {format_duration(_GRACE)}.")
    log.narrate("`stubborn export` ignores TERM, so it will be killed.")
    queue.drain(_GRACE)
    log.follow_until(lambda: all(runner.state == "drained" for runner in queue.runners()))
    log.narrate("Drained. Jobs that had not started would wait for the next runner.")
    print()
    print_summary(sys.stdout, queue.summary())


class _EventLog:
    def __init__(self, queue: Queue, check_interrupt: Callable[[], None]) -> None:
        self._queue = queue
        self._check_interrupt = check_interrupt
        self._paint = Painter(sys.stdout)
        self._cursor = 0
        self._began = queue.events(limit=1)[0].at
        self._after_event = False

    def narrate(self, words: str) -> None:
        print("\n" * self._after_event + self._paint(f"# {words}", "bold"), flush=True)
        self._after_event = False

    def follow_until(self, reached: Callable[[], object]) -> None:
        while True:
            self._check_interrupt()
            done = reached()  # asked first, so that the events that led to it are all printed
            for event in self._queue.events(self._cursor):
                self._cursor = event.cursor
                self._report(event)
            if done:
                return
            time.sleep(_POLL)

    def _report(self, event: Event) -> None:
        if len(event.job_ids) > _MOST_NAMED:
            self._print(event, "", counted(len(event.job_ids)))
            return
        for job in self._queue.jobs(event.job_ids):
            self._print(event, job.project, title(job.spec) + self._remark(event, job))

    def _remark(self, event: Event, job: Job) -> str:
        if event.state in ("succeeded", "running", "queued") or event.state != job.state:
            return ""
        attempts = self._queue.details(job.id).attempts
        last_line = attempts[-1].last_line if attempts else None
        return plain(f" ({job.why})" + (f": {last_line}" if last_line else ""))

    def _print(self, event: Event, project: str, words: str) -> None:
        state = f"{self._paint.glyph(event.state)} {event.state:9}"
        painted = self._paint(state, style_of(event.state))
        print(f"{event.at - self._began:5.1f}s  {painted}  {project:8} {words}", flush=True)
        self._after_event = True
