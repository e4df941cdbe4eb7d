"""`list`: jobs as a table, as ids or as JSON."""

import sys
import time
from collections.abc import Iterable
from typing import TextIO, get_args

from tuirunner.cli.connection import settings_of
from tuirunner.cli.output.messages import Painter, print_ids, say, style_of
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.output.table import Cell, print_table, terminal_size
from tuirunner.cli.parsing.arguments import JSON, Arguments, Option, Verb, whole_number
from tuirunner.cli.parsing.selection import (
    SELECTION_OPTIONS,
    check_references,
    search,
    selection_of,
)
from tuirunner.client.reader import QueueReader
from tuirunner.jobspec.values import one_of
from tuirunner.model.errors import Refused
from tuirunner.model.groups import MARK
from tuirunner.model.selection import ALL, Order, Selection
from tuirunner.model.units import format_duration, format_priority
from tuirunner.model.views import Job
from tuirunner.present.reasons import returned, why_beside_state
from tuirunner.present.text import title

_ORDERS: tuple[Order, ...] = get_args(Order)
MAX_SORTED = 100_000  # they are held in memory, where jobs in order of id are streamed
_LINES_AROUND_A_PAGE = 4


@Verb(
    "[SELECTION]",
    *SELECTION_OPTIONS,
    Option("limit", "N", "At most N jobs"),
    Option("order", "ORDER", f"One of: {', '.join(_ORDERS)}"),
    Option("ids", None, "Print only ids, one on each line"),
    JSON,
    examples="""
        tuirunner list
        tuirunner list last
        tuirunner list --state failed --since 1d
        tuirunner list --order time --limit 5    # the five slowest
        tuirunner list -p web --json
    """,
)
def list_jobs(args: Arguments) -> int:
    """List jobs. A terminal gets one page in `line` order: running jobs, then waiting ones as they
    will start, then the latest to finish. A pipe, `--ids` and `--json` get every job, by id
    unless `--order` is given. To sort more than 100,000, give `--limit`.
    """
    args.at_most_one("ids", "json")
    selection = selection_of(args)
    limit = args.value("limit", whole_number)
    paged = sys.stdout.isatty() and not args.flag("ids") and not args.flag("json")
    order = args.value("order", one_of(_ORDERS)) or ("line" if paged else "oldest")
    if paged and limit is None:
        limit = max(terminal_size(sys.stdout).lines - _LINES_AROUND_A_PAGE, 10)
    with QueueReader(settings_of(args)) as queue:
        if args.flag("ids") and order == "oldest" and not limit:
            print_ids(search(queue, selection))
            return 0
        with Meter("Searching", unprompted=selection != ALL or args.flag("order")):
            jobs = _jobs(queue, selection, order, limit)
            is_all = isinstance(jobs, list) and len(jobs) != limit
            more = queue.count(selection) - limit if limit and paged and not is_all else 0

        if args.flag("json"):
            from tuirunner.present.json_views import job_json, print_json_array

            print_json_array(map(job_json, jobs))
        elif args.flag("ids"):
            print_ids(job.id for job in jobs)
        elif not print_jobs(
            sys.stdout,
            jobs,
            with_groups=paged and len(selection.groups) != 1,
            with_runners=bool(queue.settings.database_url),
        ):
            say(
                "No jobs. `tuirunner add COMMAND` queues one."
                if selection == ALL
                else "No jobs match."
            )
    if more > 0:
        say(f"and {more:,} more. Narrow the selection, or raise --limit.", "dim")
    return 0


def _jobs(
    queue: QueueReader, selection: Selection, order: Order, limit: int | None
) -> Iterable[Job]:
    if order == "oldest":
        return queue.jobs(selection, limit=limit)
    check_references(queue, selection)
    if not limit and queue.count(selection) > MAX_SORTED:
        raise Refused(f"more than {MAX_SORTED:,} jobs to sort: give --limit, or select fewer")
    return queue.page(selection, limit=limit or MAX_SORTED, order=order)


def print_jobs(
    stream: TextIO, jobs: Iterable[Job], *, with_groups: bool = False, with_runners: bool = False
) -> int:
    paint, now = Painter(stream), time.time()
    rows = (
        [
            str(job.id),
            job.project,
            MARK + job.group if with_groups and job.group else "",
            state_cell(job, paint),
            job.runner or "" if with_runners else "",
            format_priority(job.priority) if job.priority else "",
            run_time(job, now),
            title(job.spec),
            (why_beside_state(job) or returned(job), "dim"),
        ]
        for job in jobs
    )
    return print_table(
        stream,
        [">ID", "PROJECT", "?GROUP", "STATE", "?RUNNER", "?PRIORITY", "?>TIME", "JOB", "?WHY"],
        rows,
    )


def state_cell(job: Job, paint: Painter) -> Cell:
    return f"{paint.glyph(job.state)} {job.state}", style_of(job.state)


def run_time(job: Job, now: float) -> str:
    if job.started_at is None or not (job.final or job.state == "running"):
        return ""
    return format_duration(max((job.finished_at or now) - job.started_at, 0))
