"""Job ids as runs, so that a million consecutive ones take no more room than one."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice


class Ids:
    """Job ids in the order they were added."""

    __slots__ = ("runs",)

    def __init__(self, ids: Iterable[int] = ()) -> None:
        self.runs: list[range] = []
        self.extend(ids)

    @classmethod
    def from_text(cls, text: str) -> "Ids":
        """Read back what `str` wrote."""
        ids = cls()
        for run in text.split():
            first, _, last = run.partition("-")
            ids._add_run(int(first), int(last or first) + 1)
        return ids

    def extend(self, ids: Iterable[int]) -> None:
        if isinstance(ids, Ids):
            for run in ids.runs:
                self._add_run(run.start, run.stop)
        elif isinstance(ids, range) and ids.step == 1:
            self._add_run(ids.start, ids.stop)
        else:
            start = stop = 0
            for job_id in ids:
                if job_id != stop:
                    self._add_run(start, stop)
                    start = job_id
                stop = job_id + 1
            self._add_run(start, stop)

    def _add_run(self, start: int, stop: int) -> None:
        if start >= stop:
            return
        if self.runs and self.runs[-1].stop == start:
            start = self.runs.pop().start
        self.runs.append(range(start, stop))

    def ascending(self) -> "Ids":
        """The same ids in order, each once."""
        merged = Ids()
        reached = 0
        for run in sorted(self.runs, key=lambda run: run.start):
            merged._add_run(max(run.start, reached), run.stop)
            reached = max(reached, run.stop)
        return merged

    def chunks(self, size: int) -> Iterator[list[int]]:
        ids = iter(self)
        while chunk := list(islice(ids, size)):
            yield chunk

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.runs)

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def __bool__(self) -> bool:
        return bool(self.runs)

    def __contains__(self, job_id: int) -> bool:
        return any(job_id in run for run in self.runs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ids) and self.runs == other.runs

    def __hash__(self) -> int:
        return hash(tuple(self.runs))

    def __str__(self) -> str:
        return " ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in self.runs)

    def __repr__(self) -> str:
        return f"<Ids {self}>"
