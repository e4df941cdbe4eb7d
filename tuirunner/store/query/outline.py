"""A window on the whole queue in line, with each group as one row that folds.

The *top level* has a row for each group and for each job with no group. Running ones come first,
and every other group stands where its head would. Few groups have rows below their own, so a row's
number follows from its place at the top level and a short list of those groups.
"""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from tuirunner.model.outline import NEAR_TOP, SMALL, Entry, Folds, Subject
from tuirunner.model.selection import Selection
from tuirunner.model.states import STAGES
from tuirunner.store.db.database import marks
from tuirunner.store.query import groups, job_views, pagination, rows
from tuirunner.store.query.conditions import Condition, all_of, negated
from tuirunner.store.query.counts import Part, stage_of
from tuirunner.store.query.finder import Finder
from tuirunner.store.query.folds import Headings, size_of
from tuirunner.store.query.groups import GroupRow
from tuirunner.store.query.pagination import Section, Source

_IS_ALONE: dict[str, Condition] = {
    "jobs": ("group_name = ''", []),
    "line": ("(SELECT group_name FROM jobs WHERE id = line.job) = ''", []),
}


class _Unfolded(NamedTuple):
    place: int  # at the top level
    is_open: bool
    shown: int


class Outline:
    """It reads in the snapshot of the finder, which selects every job."""

    def __init__(self, finder: Finder, folds: Folds) -> None:
        self._finder = finder
        self._db = finder.db
        self._folds = folds
        self._headings = Headings(finder.obstacles)

    @cached_property
    def total(self) -> int:
        top_level = len(self._running) + sum(section.size for section in self._sections)
        return top_level + sum(each.shown for each in self._unfolded.values())

    def page(self, offset: int, limit: int) -> list[Entry]:
        place, skipped = offset, 0  # the first row's place at the top level, and how far below it
        for each in self._unfolded.values():
            if place <= each.place + each.shown:
                place, skipped = min(place, each.place), max(0, place - each.place)
                break
            place -= each.shown
        wanted: list[tuple[str, int | None]] = []  # a group, and a job or None for the heading
        for job_id, name in self._top_level(place, limit):
            if len(wanted) >= limit:
                break
            if not skipped:
                wanted.append((name, None if name else job_id))
            if name in self._unfolded:
                below = self._below(name, max(0, skipped - 1), limit - len(wanted))
                wanted += ((name, member) for member in below)
            skipped = 0
        return self._describe(wanted)

    def position(self, subject: Subject) -> int | None:
        """The row's offset for `page`. None if it is gone, or is a job that a fold hides."""
        name = subject if isinstance(subject, str) else self._group_of(subject)
        if name is None:
            return None
        head = self._headings.heads([name]).get(name) if name else int(subject)
        if head is None or (place := self._place_of(head)) is None:
            return None
        row = place + sum(each.shown for each in self._unfolded.values() if each.place < place)
        if not name or isinstance(subject, str):
            return row
        if self._is_open(name):
            within = pagination.position(self._finder_of(name), "line", subject)
        else:
            running = self._headings.running.get(name, [])
            within = running.index(subject) if subject in running else None
        return None if within is None else row + 1 + within

    def entry(self, subject: Subject) -> Entry | None:
        """The row, wherever it is, and even if a fold hides it."""
        if isinstance(subject, str):
            return next(iter(self._describe([(subject, None)])), None)
        name = self._group_of(subject)
        return None if name is None else self._describe([(name, subject)])[0]

    def _group_of(self, job_id: int) -> str | None:
        name: str | None = self._db.value("SELECT group_name FROM jobs WHERE id = ?", (job_id,))
        return name

    def _describe(self, wanted: list[tuple[str, int | None]]) -> list[Entry]:
        found = groups.by_names(self._db, {name for name, _ in wanted if name})
        opened = [group.name for group in found if self._is_open(group.name)]
        headings = self._headings.describe(found, opened)
        ids = [job_id for _, job_id in wanted if job_id]
        jobs = {job.id: job for job in job_views.describe_ids(self._finder.obstacles, ids)}
        return [
            Entry(jobs[job_id], headings[name].fold if name else None) if job_id else headings[name]
            for name, job_id in wanted
            if not name or name in headings
        ]

    # Below the top level

    @cached_property
    def _unfolded(self) -> dict[str, _Unfolded]:
        """The groups that have rows below their own, in order."""
        first = self._top_level(0, max(NEAR_TOP, len(self._running)))
        places = {name: place for place, (_, name) in enumerate(first) if name}
        further = [name for name, is_open in self._folds.items() if is_open and name not in places]
        for name, head in self._headings.heads(further).items():
            if (place := self._place_of(head)) is not None:
                places[name] = place
        found = {}
        for group in sorted(groups.by_names(self._db, places), key=lambda each: places[each.name]):
            place, size = places[group.name], size_of(group)
            is_open = self._folds.get(group.name, size <= SMALL and place < NEAR_TOP)
            if is_open or group.running:
                found[group.name] = _Unfolded(place, is_open, size if is_open else group.running)
        return found

    def _is_open(self, name: str) -> bool:
        return name in self._unfolded and self._unfolded[name].is_open

    def _below(self, name: str, offset: int, limit: int) -> list[int]:
        if limit and self._is_open(name):
            return pagination.page(self._finder_of(name), "line", offset, limit)
        return self._headings.running.get(name, [])[offset : offset + limit]

    def _finder_of(self, name: str) -> Finder:
        return Finder(self._finder.obstacles, Selection(groups=(name,)))

    # The top level, where a group is known by its head

    def _top_level(self, offset: int, limit: int) -> list[tuple[int, str]]:
        """Jobs, each with the name of the group that it stands for, if any."""
        ids, rest = self._running[offset : offset + limit], max(0, offset - len(self._running))
        if len(ids) < limit:
            ids += pagination.read_sections(self._db, self._sections, rest, limit - len(ids))
        names: dict[int, str] = {}
        for start in range(0, len(ids), rows.MOST_LISTED):
            chunk = ids[start : start + rows.MOST_LISTED]
            found = f"SELECT id, group_name FROM jobs WHERE id IN ({marks(chunk)})"
            names |= dict(self._db.query(found, chunk))
        return [(job_id, names[job_id]) for job_id in ids if job_id in names]

    def _place_of(self, job_id: int) -> int | None:
        if job_id in self._running:
            return self._running.index(job_id)
        place = pagination.position_in(self._db, self._sections, job_id)
        return None if place is None else len(self._running) + place

    @cached_property
    def _running_groups(self) -> list[GroupRow]:
        """Oldest first, so that they keep their order while their jobs come and go."""
        names = self._headings.running.keys() - {""}
        return sorted(groups.by_names(self._db, names), key=lambda group: group.first_job)

    @cached_property
    def _running(self) -> list[int]:
        running = self._headings.running
        return [*running.get("", ()), *(running[group.name][0] for group in self._running_groups)]

    @cached_property
    def _sections(self) -> list[Section]:
        grouped, heads = self._counts()
        alone = self._finder.kept.every_part - grouped
        sections = []
        for parts in pagination.PARTS_IN_LINE[1:]:
            sources = [self._heads_in(part, heads) for part in parts if heads[part]]
            for part in parts:
                sources += self._alone_in(part, alone, grouped) if alone[part] else ()
            if sources:
                sections.append(Section(sources, sum(alone[part] + heads[part] for part in parts)))
        return sections

    def _counts(self) -> tuple[Counter[Part], Counter[Part]]:
        """For each part, how many jobs of groups it has, and how many groups stand in it."""
        db, every = self._db, self._finder.kept.every_part
        stages = [s for s in STAGES if every[s] or (s == "queued" and every["blocked"])]
        sums = ", ".join(f"sum({stage})" for stage in stages) or "0"
        [totals] = db.query(f"SELECT {sums} FROM job_groups") or [()]
        grouped = Counter[Part]({s: int(n or 0) for s, n in zip(stages, totals, strict=False)})
        by_stage = "SELECT head_stage, count(*) FROM job_groups WHERE running = 0 GROUP BY 1"
        heads = Counter[Part](dict(db.query(by_stage)))
        if every["blocked"] and grouped["queued"]:
            free = self._free_in_groups() if every["queued"] else (0, 0)
            for counts, number in zip((grouped, heads), free, strict=True):
                counts["queued"], counts["blocked"] = number, counts["queued"] - number
        return grouped, heads

    def _free_in_groups(self) -> tuple[int, int]:
        """How many jobs of groups are free to start, and how many idle groups have such a job."""
        obstacles = self._finder.obstacles
        free, params = negated(obstacles.condition())
        [(jobs, with_any)] = self._db.query(
            f"SELECT sum(size), count(DISTINCT group_name) FROM group_backlogs WHERE {free}", params
        )
        blocked = obstacles.blocked_in([group.name for group in self._running_groups])
        busy = sum(group.queued > blocked[group.name] for group in self._running_groups)
        return int(jobs or 0), with_any - busy

    def _heads_in(self, part: Part, heads: Counter[Part]) -> Source:
        where: Condition = f"running = 0 AND head_stage = '{stage_of(part)}'", []
        if stage_of(part) == "queued" and heads["queued"] and heads["blocked"]:
            free, params = negated(self._finder.obstacles.condition())
            backlogs = f"FROM group_backlogs WHERE group_name = job_groups.name AND {free}"
            is_free: Condition = f"EXISTS (SELECT 1 {backlogs})", params
            where = all_of(where, is_free if part == "queued" else negated(is_free))
        return Source("job_groups", ("head_key", "head"), where)

    def _alone_in(self, part: Part, alone: Counter[Part], grouped: Counter[Part]) -> list[Source]:
        """Lanes pass over the other half of the queued jobs, and an index passes over the jobs of
        groups. This takes the way that leaves fewer to skip one by one."""
        sources = [Source("jobs", ("sort_key", "id"), self._finder.in_parts([part]))]
        other_half = alone["queued"] + alone["blocked"] - alone[part]
        if stage_of(part) == "queued" and grouped[part] < other_half:
            sources = pagination.by_sort_key(self._finder, part)
        return [each._replace(where=all_of(each.where, _IS_ALONE[each.table])) for each in sources]
