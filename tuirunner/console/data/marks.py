"""The ids of the marked jobs, kept as ranges so that marking millions takes little memory."""

from bisect import bisect_right

from tuirunner.model.ids import Ids


class Marks:
    def __init__(self) -> None:
        self.set(Ids())

    def set(self, ids: Ids) -> None:
        self._runs = ids.ascending().runs
        self.count = len(ids)

    @property
    def ids(self) -> Ids:
        ids = Ids()
        ids.runs = list(self._runs)
        return ids

    def toggle(self, job_id: int) -> None:
        at = self._after(job_id)
        if job_id in self:
            run = self._runs[at - 1]
            halves = range(run.start, job_id), range(job_id + 1, run.stop)
            self._runs[at - 1 : at] = filter(None, halves)
            self.count -= 1
        else:
            self._runs.insert(at, range(job_id, job_id + 1))
            self.count += 1

    def toggle_all(self, ids: Ids) -> None:
        """Mark these, or unmark them if each is marked already."""
        marked = self.ids
        marked.runs += ids.runs
        if len(marked := marked.ascending()) > self.count:
            self.set(marked)
            return
        for run in ids.runs:
            first, last = self._after(run.start) - 1, self._after(run[-1]) - 1
            ends = range(self._runs[first].start, run.start), range(run.stop, self._runs[last].stop)
            self._runs[first : last + 1] = filter(None, ends)
        self.count -= len(ids)

    def __contains__(self, job_id: int) -> bool:
        at = self._after(job_id)
        return at > 0 and job_id in self._runs[at - 1]

    def _after(self, job_id: int) -> int:
        return bisect_right(self._runs, job_id, key=lambda run: run.start)
