"""The rules of who goes next, written the plain and slow way, for the real ones to be held to."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count


@dataclass
class Job:
    id: int
    project: str
    priority: int = 0
    key: str | None = None
    group: str | None = field(default=None, kw_only=True)
    limited_group: str | None = field(default=None, kw_only=True)

    @property
    def lane(self):
        return self.project, self.priority, self.key, self.limited_group


class Rules:
    def __init__(self, max_workers, fair_share, project_limits=None, key_limits=None):
        self.max_workers = max_workers
        self.fair_share = fair_share
        self.project_limits = dict(project_limits or {})
        self.key_limits = dict(key_limits or {})
        self.group_limits = {}
        self.paused = set()
        self.queued, self.running = [], []
        self.streak = 0
        self._clock = count(1)
        self._project_served, self._lane_served = Counter(), {}

    def add(self, job):
        job.limited_group = job.group if job.group in self.group_limits else None
        if all(other.lane != job.lane for other in self.queued):
            self._lane_served[job.lane] = next(self._clock)
        self.queued.append(job)

    def forget(self, project):
        del self._project_served[project]

    def _running_of(self, project):
        return sum(job.project == project for job in self.running)

    def obstacle(self, job):
        if job.project in self.paused:
            return "paused"
        if self._running_of(job.project) >= self.project_limits.get(job.project, float("inf")):
            return "project_limit"
        holders = sum(other.key == job.key for other in self.running)
        if job.key and holders >= self.key_limits.get(job.key, 1):
            return "key"
        members = sum(other.group == job.group for other in self.running)
        return "group_limit" if members >= self.group_limits.get(job.group, float("inf")) else None

    def candidates(self):
        """What may start next, best first. There are several only on the fair share's turn."""
        eligible = [job for job in self.queued if not self.obstacle(job)]
        if not eligible or len(self.running) >= self.max_workers:
            return []
        best = min(eligible, key=self._rank)
        lower = [job for job in eligible if job.priority < best.priority]
        if lower and self.streak + 1 == self.fair_share:
            heads = {job.lane: job for job in sorted(lower, key=lambda job: -job.id)}
            return sorted(heads.values(), key=lambda job: self._lane_served[job.lane])
        return [best]

    def _rank(self, job):
        running, served = self._running_of(job.project), self._project_served[job.project]
        return -job.priority, running, served, job.id

    def start(self, job):
        priorities = [other.priority for other in self.queued if not self.obstacle(other)]
        passed_over = job.priority == max(priorities) > min(priorities)
        self.streak = self.streak + 1 if passed_over else 0
        self._project_served[job.project] = self._lane_served[job.lane] = next(self._clock)
        self.queued.remove(job)
        self.running.append(job)

    def fill(self):
        started = []
        while candidates := self.candidates():
            self.start(candidates[0])
            started.append(candidates[0].id)
        return started
