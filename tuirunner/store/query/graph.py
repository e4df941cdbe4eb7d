"""The jobs that are linked to a job or a group by `needs` and `after`, directly or not."""

from collections import defaultdict

from tuirunner.model.eligibility import is_barrier
from tuirunner.model.groups import is_group
from tuirunner.model.outline import Entry, Graph, Subject
from tuirunner.store.db.database import Database, marks
from tuirunner.store.query import groups, job_views
from tuirunner.store.query.finder import Finder
from tuirunner.store.query.folds import Headings

MOST_NODES = 300
_MOST_EDGES = 10_000  # read in one direction at one step


def around(finder: Finder) -> Graph:
    """A group that something needs is one node, which waits for those of its jobs that are here."""
    db, seeds = finder.db, list(finder.ids(MOST_NODES + 1))
    nodes, edges, is_whole = _explore(db, seeds[:MOST_NODES])
    jobs = job_views.describe_ids(finder.obstacles, sorted(node for node in nodes if node > 0))
    needed = {node: groups.of_parent(db, node) for node in nodes if is_group(node)}
    entries: dict[Subject, Entry] = {job.id: Entry(job) for job in jobs}
    for name, heading in Headings(finder.obstacles).describe(needed.values(), ()).items():
        entries[name] = heading
    parents: defaultdict[Subject, set[Subject]] = defaultdict(set)
    for child, node in edges:
        parent = needed[node].name if node in needed else node
        if child in entries and parent in entries:
            parents[child].add(parent)
    # A job that another of its group waits for is tied to the group through that one.
    tied = {(job.group, parent) for job in jobs for parent in parents[job.id]}
    for job in jobs:
        if job.group and job.group in entries and (job.group, job.id) not in tied:
            parents[job.group].add(job.id)
    linked = {subject: parents[subject] for subject in entries}
    return Graph(entries, linked, is_whole and len(seeds) <= MOST_NODES)


def _explore(db: Database, seeds: list[int]) -> tuple[set[int], set[tuple[int, int]], bool]:
    """The nodes, the edges as a job and its parent, and whether those are all that there are."""
    nodes, edges, is_whole = set(seeds), set[tuple[int, int]](), True
    fresh = seeds
    while fresh:
        found = set(_needed_groups_of(db, fresh))
        for end in ("job", "parent"):
            linked = db.query(
                f"""SELECT job, parent FROM dependencies WHERE {end} IN ({marks(fresh)})
                    LIMIT {_MOST_EDGES}""",
                fresh,
            )
            is_whole &= len(linked) < _MOST_EDGES
            edges.update(linked)
            found.update(node for edge in linked for node in edge if not is_barrier(node))
        new = sorted(found - nodes)
        fresh = new[: MOST_NODES - len(nodes)]
        is_whole &= fresh == new
        nodes.update(fresh)
    return nodes, edges, is_whole


def _needed_groups_of(db: Database, ids: list[int]) -> list[int]:
    names = db.column(f"SELECT DISTINCT group_name || '' FROM jobs WHERE id IN ({marks(ids)})", ids)
    return [group.parent for group in groups.by_names(db, names) if group.told]
