"""How each project has fared: from the kept figures, or counted for a selection of jobs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tuirunner.model.resources import needs_of
from tuirunner.model.selection import ALL
from tuirunner.model.states import CAUSES, FINAL, Cause, State
from tuirunner.model.views import ERRORS_SHOWN, Demand, Failure, ProjectSummary, Times
from tuirunner.store.db.database import literals
from tuirunner.store.query import job_views, rows
from tuirunner.store.query.conditions import all_of
from tuirunner.store.query.finder import Finder

_DEMANDS_READ, _DEMANDS_SHOWN = 5000, 10
_TIMES = ("attempts", "total_wait", "longest_wait", "total_run", "longest_run")

# A project's name, its jobs by state and by cause, and its `peak` and `_TIMES` by name.
Figures = tuple[str, dict[State, int], dict[Cause, int], dict[str, Any]]


def summarise(finder: Finder) -> list[ProjectSummary]:
    whole_projects = finder.selection._replace(projects=()) == ALL and not finder.group
    summaries, demands = [], _demands(finder, whole_projects)
    for name, counts, causes, row in _kept(finder) if whole_projects else _counted(finder):
        summaries.append(
            ProjectSummary(
                name=name,
                limit=finder.obstacles.project_limit(name),
                peak=row["peak"],
                counts=counts,
                causes=causes,
                wait=Times.of(row["attempts"], row["total_wait"], row["longest_wait"]),
                run=Times.of(row["attempts"], row["total_run"], row["longest_run"]),
                errors=_errors(finder, name) if counts["failed"] else [],
                demands=demands[name][:_DEMANDS_SHOWN],
            )
        )
    return summaries


def _kept(finder: Finder) -> Iterator[Figures]:
    by_cause = {f"by_{cause}": cause for cause in CAUSES}
    for name, counts, row in finder.kept.by_project("peak", *_TIMES, *by_cause):
        if any(counts.values()):
            causes = {cause: row[column] for column, cause in by_cause.items() if row[column]}
            yield name, counts, causes, row


def _counted(finder: Finder) -> Iterator[Figures]:
    """Figures counted from the selected jobs. Waits and runs are of each job's latest attempt."""
    db, (where, params) = finder.db, finder.where(along="id")
    ended = f"FROM jobs WHERE {where} AND stage || '' IN ({literals(FINAL)})"
    causes: defaultdict[str, dict[Cause, int]] = defaultdict(dict)
    for name, cause, count in db.query(
        f"SELECT project || '', cause, count(*) {ended} AND cause IS NOT NULL GROUP BY 1, 2", params
    ):
        causes[name][cause] = count
    times = {
        name: dict(zip(_TIMES, figures, strict=True))
        for name, *figures in db.query(
            f"""SELECT name, count(*), sum(wait), max(wait), sum(run), max(run) FROM (
                    SELECT project || '' AS name, finished_at - started_at AS run,
                           started_at - coalesce(queued_at, submitted_at) AS wait
                    {ended} AND started_at >= coalesce(queued_at, submitted_at)
                ) AS times GROUP BY name""",
            params,
        )
    }
    peaks = dict(
        db.query(
            f"""WITH mine AS (SELECT id, project, stage, started_at FROM jobs WHERE {where}),
                edges (project, at, change) AS (
                    SELECT project, a.started_at, 1 FROM mine JOIN attempts a ON a.job = mine.id
                    UNION ALL
                    SELECT project, finished_at, -1 FROM mine JOIN attempts a ON a.job = mine.id
                    UNION ALL SELECT project, started_at, 1 FROM mine WHERE stage = 'running')
                SELECT project, max(running) FROM (
                    SELECT project, sum(change) OVER (PARTITION BY project ORDER BY at) AS running
                    FROM edges) AS sweep GROUP BY project""",
            params,
        )
    )
    for name, counts in finder.counts().items():
        row = times.get(name, dict.fromkeys(_TIMES, 0)) | {"peak": int(peaks.get(name, 0))}
        yield name, counts, causes[name], row


def _demands(finder: Finder, whole_projects: bool) -> defaultdict[str, list[Demand]]:
    """By project, from the latest jobs that named any resource and succeeded or failed."""
    where, params = (
        all_of(finder.filters, finder.kept.in_projects("project || ''"))
        if whole_projects
        else finder.where(along="id")
    )
    latest = (
        f"""SELECT * FROM (SELECT id, project, shape, attempt FROM jobs
            WHERE stage = '{stage}' AND shape <> '' AND {where}
            ORDER BY id DESC LIMIT {_DEMANDS_READ}) AS {stage}"""
        for stage in ("succeeded", "failed")
    )
    found: defaultdict[str, list[Demand]] = defaultdict(list)
    for project, shape, jobs, cpu_time, run_time, peak in finder.db.query(
        f"""SELECT project, shape, count(*), sum(cpu_time), sum(finished_at - started_at),
                   max(peak_memory)
            FROM ({" UNION ALL ".join(latest)}) AS latest
            JOIN attempts ON job = latest.id AND number = attempt
            GROUP BY 1, 2 ORDER BY 3 DESC, 2""",
        params * 2,
    ):
        cpus = cpu_time / run_time if cpu_time is not None and run_time else None
        found[project].append(Demand(needs_of(shape), jobs, cpus, peak))
    return found


def _errors(finder: Finder, project: str) -> list[Failure]:
    (where, params), db = finder.filters, finder.db
    failed = rows.select(
        db,
        f"project = ? AND stage = 'failed' AND {where} ORDER BY sort_key LIMIT {ERRORS_SHOWN}",
        [project, *params],
    )
    last_line = "SELECT last_line FROM attempts WHERE job = ? AND number = ?"
    return [
        Failure(
            job_views.describe(finder.obstacles, row), db.value(last_line, (row.id, row.attempt))
        )
        for row in failed
    ]
