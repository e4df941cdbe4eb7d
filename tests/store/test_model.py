"""Random histories against a plain model of the whole queue."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.store import reference
from tests.store.simulation import PaperRunner, scaled, wipe
from tests.support import SOAK, both_databases, until
from tuirunner import BadInput, Refused
from tuirunner.client import operations as changing
from tuirunner.jobspec.jobs import defaults_here
from tuirunner.model.fingerprint import target_of
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.states import STATES
from tuirunner.store.admin import audit
from tuirunner.store.dispatch import channels
from tuirunner.store.jobs import dense_graphs, verdicts
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query import alerts, rows
from tuirunner.store.query.verdicts import cases

DELAY, LONG = 1000, 10_000  # LONG outlasts any backoff and any lease
LONG_FORM = {"sqlite": 1000, "postgres": 150}  # histories
OF_CALLS = "a"  # the project whose jobs call a function
WITH_OUTPUT = "b"  # the project whose jobs all make one file
WITH_INPUT = "c"  # the project whose jobs share one stored input
projects = st.sampled_from("abc")
priorities = st.sampled_from([-1, 0, 1])
rarely = st.sampled_from([False, False, True])
picks = st.integers(0, 23)
parents = st.just([]) | st.lists(picks, max_size=2)
selections = st.lists(picks, min_size=1, max_size=1) | st.lists(picks, min_size=2, max_size=4)
# The columns that say where a job stands, which any change to it or to another may move.
PLACE = {"stage", "sort_key", "queued_at", "cause", "message", "exit_code", "finished_at"}
PLACE |= {"limited_group"}


@dataclass(eq=False)
class Job(reference.Job):
    retries: int = 0
    on_conflict: str = "block"
    needs: "tuple[Job, ...]" = ()
    after: "tuple[Job, ...]" = ()
    due: float | None = None
    held: bool = False
    editors: int = 0
    has_been_in_line: bool = False
    backing_off: bool = False
    has_fallen_due: bool = False
    group_needed: "Group | None" = None
    needs_all_to_succeed: bool = False
    may_be_skipped: bool = False  # it waits, and is not in the line
    stop_cause: str | None = None
    failures: int = 0
    starts: int = 0
    retried: bool = False
    timeout: float | None = None
    kept_result: int | None = None  # if it was up to date
    end: str | None = None
    cause: str | None = None

    __eq__, __hash__ = object.__eq__, object.__hash__

    def is_doomed(self):
        if self.needs_all_to_succeed and self.group_needed.has_failed_for(self):
            return True
        return any(parent.end in ("failed", "cancelled") for parent in self.needs)

    def awaited(self):
        unfinished = {parent for parent in self.needs if not parent.end}
        if self.needs_all_to_succeed and not self.group_needed.has_ended():
            unfinished.update(self.group_needed.members)
        return unfinished.union(*(parent.awaited() for parent in unfinished))


class Group:
    """Its members wait for nothing, so no history makes a cycle."""

    def __init__(self):
        self.members, self.spoiled_for = [], set()

    def has_ended(self):
        return all(job.end for job in self.members)

    def has_failed_for(self, dependant):
        failed = any(job.end != "succeeded" for job in self.members)
        return self.has_ended() and (failed or dependant in self.spoiled_for)


class Machine(RuleBasedStateMachine):
    def __init__(self, queue, db, clock, seen):
        super().__init__()
        wipe(db)
        self.queue, self.db, self.clock, self.seen = queue, db, clock, seen
        self.jobs, self.results, self.stopping, self.drafts = [], [], {}, []
        self.rules = reference.Rules(max_workers=3, fair_share=2)
        self.group = Group()
        self.retimed = {}  # the new timeouts that the runner has yet to be told
        self.last_success = 99  # the result of the last run that made the file, if it succeeded
        with Ledger(db) as ledger:
            target = target_of(defaults_here()._replace(outputs=("file",)))
            columns = ("target", "job", "used_at", "fingerprint", "result")
            ledger.db.insert("last_runs", columns, [(target, 0, 0, "{}", "99")])
        self.untold, self.message = Counter(), []  # the alerts not delivered, and those under way
        self.start_runner()
        seen["histories"] += 1

    def start_runner(self):
        self.runner = PaperRunner(max_workers=3, fair_share=2, on_alert="true")
        self.rules.max_workers, self.draining = 3, False

    def teardown(self):
        self.runner.close()
        for _, draft in self.drafts:
            draft.close()

    def pick(self, index):
        """First a state and then a job, so that a job in a rare state is picked often."""
        alike = defaultdict(list)
        for job in reversed(self.jobs):
            alike[self.expected(job)[0], job.held, job.backing_off].append(job)
        index, state = divmod(index, len(alike))
        jobs = list(alike.values())[state]
        return jobs[index % len(jobs)]

    def choose(self, indexes):
        return sorted({self.pick(index) for index in indexes}, key=lambda job: job.id)

    def stored(self):
        specs = dict(self.queue.specs())
        return {
            row.id: row._asdict() | {"needs": specs[row.id].needs, "after": specs[row.id].after}
            for row in rows.select(self.db, "1 = 1")
        }

    @contextmanager
    def changing_only(self, jobs, *columns):
        """Of these jobs, only these columns may change. With no jobs, nothing at all may."""
        before = self.stored()
        yield
        after, named = self.stored(), {job.id for job in jobs}
        assert before.keys() - after.keys() <= (named if "id" in columns else set())
        for job_id, row in after.items():
            changed = {name for name, value in row.items() if value != before[job_id][name]}
            allowed = {*PLACE, *(columns if job_id in named else ())} if named else set()
            assert changed <= allowed, f"job {job_id} changed in more than the operation named"

    def operate(self, operation, jobs, willing, *columns, **options):
        """The store is given the whole selection; the model then takes each job in turn."""
        [before] = self.queue.history(limit=1)
        with self.changing_only(willing, *columns):
            changed = operation([job.id for job in jobs], **options)
        assert list(changed.ids) == sorted(job.id for job in willing)
        entries = [entry for entry in self.queue.history(limit=2) if entry.id > before.id]
        assert [Ids.from_text(entry.target) for entry in entries] == [changed.ids] * bool(willing)
        return willing

    def waits(self, job):
        return not job.end and job not in self.rules.running

    def expected(self, job):
        if job.end:
            return job.end, job.cause
        if job in self.rules.running:
            return "running", None
        if job.held or job.editors:
            return "blocked", "held"
        if job.backing_off or job.due is not None:
            return "scheduled", None
        if not all(parent.end for parent in job.needs + job.after):
            return "blocked", "needs"
        if job.group_needed and not job.group_needed.has_ended():
            return "blocked", "needs"
        return "queued", None

    def holders_of_the_key(self):
        return {job for job in self.rules.queued + self.rules.running if job.key}

    def settle(self, skipped_by_the_store):
        """Jobs are in an order in which each comes after those that it waits for."""
        before, skippable = self.holders_of_the_key(), set()
        for job in sorted(self.jobs, key=lambda job: not job.group):
            if job.due is not None and job.due <= self.clock.wall:
                job.due, job.has_fallen_due = None, True
            if job.is_doomed() and self.waits(job):
                job.end, job.cause = "cancelled", "dependency"
            elif job.cause == "dependency" and not job.is_doomed():
                job.end = job.cause = None
            if job.may_be_skipped and self.expected(job)[0] == "queued":
                skippable.add(job)
                if job.id in skipped_by_the_store:
                    job.end, job.cause = "cancelled", "skipped"
            in_line = self.expected(job)[0] == "queued"
            if in_line != (job in self.rules.queued):
                (self.rules.add if in_line else self.rules.queued.remove)(job)
            job.has_been_in_line |= in_line
            job.may_be_skipped = job.on_conflict == "skip" and not (job.has_been_in_line or job.end)
        # Of jobs that reach the key together, any may be the first.
        after, limit = self.holders_of_the_key(), self.rules.key_limits.get("k", 1)
        if skippable - after:
            assert len(before | after) >= limit, "skipped, though the key had room"
        if skippable & after:
            assert len(after & (before | skippable)) <= limit, (
                "not skipped, though the key was full"
            )

    def stop(self, job, cause):
        if job in self.rules.running:
            job.stop_cause = job.stop_cause or cause
        elif not job.end:
            job.end, job.cause = "cancelled", cause
            if job in self.rules.queued:
                self.rules.queued.remove(job)

    def end_attempt(self, job, cause):
        self.rules.running.remove(job)
        self.stopping.pop(job.id, None)
        asked, job.stop_cause = job.stop_cause, None
        if job.project == WITH_OUTPUT:
            self.last_success = None if cause or asked else job.starts
        if asked and cause not in ("timeout", "drain"):
            job.end, job.cause = "cancelled", asked
        elif cause == "drain":
            if asked or not job.retries:
                job.end, job.cause = "cancelled", cause
        elif cause and not asked and job.failures < job.retries:
            job.failures, job.backing_off = job.failures + 1, True
        else:
            job.end, job.cause = "failed" if cause else "succeeded", cause
            self.untold["failed"] += bool(cause)

    @rule(
        project=projects,
        priority=priorities,
        on_conflict=st.sampled_from([None, None, None, "block", "block", "skip", "supersede"]),
        retries=st.integers(0, 2),
        needs=parents,
        after=parents,
        waits=st.sampled_from([{}, {}, {}, {"hold": True}, {"delay": DELAY}]),
        copies=st.integers(1, 4),
        linked_ahead=st.booleans(),
        grouping=st.sampled_from([None, None, "member", "member", "needs", "after"]),
    )
    def submit(
        self,
        project,
        priority,
        on_conflict,
        retries,
        needs,
        after,
        waits,
        copies,
        linked_ahead,
        grouping,
    ):
        fields = {"project": project, "priority": priority, "retries": retries}
        fields |= {"key": "k", "on_conflict": on_conflict} if on_conflict else {}
        needs, after = (tuple(self.pick(i) for i in each if self.jobs) for each in (needs, after))
        links = {"needs": [job.id for job in needs], "after": [job.id for job in after]}
        model = {}
        if grouping == "member":
            needs = after = ()
            fields, links = fields | {"group": "g"}, {}
        elif grouping and self.group.members:
            links[grouping].append("@g")
            model = {"group_needed": self.group, "needs_all_to_succeed": grouping == "needs"}
        wanted = fields | waits | links | {"backoff": 500}
        wanted |= {"call": "os:getpid"} if project == OF_CALLS else {"command": "x"}
        wanted |= {"outputs": "file"} if project == WITH_OUTPUT else {}
        wanted |= {"stdin": b"input"} if project == WITH_INPUT else {}
        fields |= {"needs": needs, "after": after, "may_be_skipped": on_conflict == "skip"}
        due = self.clock.wall + DELAY if "delay" in waits else None
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dense_graphs, "is_heavy", lambda *_: linked_ahead)
            ids = self.queue.submit_many([wanted] * copies)
        for job_id in ids:
            job = Job(job_id, **fields, **model, due=due, held="hold" in waits)
            if job.is_doomed():
                self.stop(job, "dependency")
            elif on_conflict == "supersede":
                for earlier in {each for each in self.jobs if each.key} - job.awaited():
                    self.stop(earlier, "superseded")
            self.jobs.append(job)
            self.group.members += [job] * bool(job.group)

    @precondition(lambda self: self.rules.running)
    @rule(causes=st.lists(st.sampled_from([None, None, "exit", "timeout"]), min_size=1, max_size=3))
    def finish(self, causes):
        for job, cause in zip(self.rules.running[:], causes, strict=False):
            # Twice, as after a commit whose answer was lost: the second must change nothing.
            self.results += [self.runner.result(job.id, cause)] * 2
            self.end_attempt(job, cause)

    def to_judge(self):
        return [job for job in self.rules.running if job.project == WITH_OUTPUT]

    @precondition(lambda self: self.to_judge())
    @rule(reach=st.integers(0, 3), held_meanwhile=st.booleans())
    def judge(self, reach, held_meanwhile):
        """The file never changes, so a job is up to date unless the store says otherwise."""
        claimed, fresh = self.to_judge()[0], []
        row, by_id = rows.one(self.db, claimed.id), {job.id: job for job in self.jobs}
        for case in [*cases(self.db, [row]), *verdicts.cases_behind(self.db, row, reach)]:
            job = by_id[case.row.id]
            assert (job.lane, case.retried) == (claimed.lane, job.retried) or job is claimed
            assert bool(case.fingerprint and not case.doubt) == bool(self.last_success)
            if job.retried or not self.last_success:
                break
            fresh.append(verdicts.UpToDate(case))
        if not fresh:
            return
        result = self.runner.result(claimed.id)._replace(started=False, up_to_date=fresh)
        self.results += [result] * 2
        self.rules.running.remove(claimed)
        self.stopping.pop(claimed.id, None)
        claimed.starts -= 1
        if asked := claimed.stop_cause:
            claimed.end, claimed.cause, claimed.stop_cause = "cancelled", asked, None
            return
        settled = [by_id[each.case.row.id] for each in fresh]
        if held_meanwhile and settled[1:]:
            self.queue.hold((job := settled.pop()).id)
            job.held = True
        for job in settled:
            job.end, job.kept_result = "succeeded", self.last_success

    @precondition(lambda self: self.rules.running)
    @rule(cause=st.sampled_from(["exit", None]))
    def finish_one(self, cause):
        """Or most histories would end few attempts."""
        self.finish([cause])

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections)
    def cancel(self, indexes):
        jobs = self.choose(indexes)
        unfinished = [job for job in jobs if not job.end]
        for job in self.operate(self.queue.cancel, jobs, unfinished, "cancelled_by"):
            self.stop(job, "user")

    def set_priority(self, job, priority):
        if job in self.rules.queued:
            self.rules.queued.remove(job)
        job.priority = priority

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections, priority=priorities)
    def reprioritise(self, indexes, priority):
        jobs, operation = self.choose(indexes), self.queue.set_priority
        waiting = list(filter(self.waits, jobs))
        for job in self.operate(operation, jobs, waiting, "priority", priority=priority):
            self.set_priority(job, priority)

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections)
    def front(self, indexes):
        jobs = self.choose(indexes)
        others = [job.priority for job in self.rules.queued if job not in jobs]
        for job in self.operate(self.queue.front, jobs, list(filter(self.waits, jobs)), "priority"):
            self.set_priority(job, max([job.priority, *(other + 1 for other in others)]))
            self.rules.streak = 0

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections, held=st.booleans())
    def hold(self, indexes, held):
        jobs, operation = self.choose(indexes), self.queue.hold if held else self.queue.release
        willing = [job for job in jobs if self.waits(job) and (held or job.held)]
        for job in self.operate(operation, jobs, willing, "hold"):
            job.held = held

    def with_downstream(self, roots):
        found = set(roots)
        for job in sorted(self.jobs, key=lambda job: not job.group):
            of_its_group = job.group_needed.members if job.group_needed else ()
            if found.intersection(set(self.jobs) & {*job.needs, *job.after, *of_its_group}):
                found.add(job)
        return {job for job in found if job in roots or job.cause not in ("skipped", "superseded")}

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections, hold=rarely, fresh_env=st.booleans(), downstream=rarely)
    def retry(self, indexes, hold=False, fresh_env=False, downstream=False):
        named = jobs = self.choose(indexes)
        if downstream:
            roots = self.queue.retry([job.id for job in named], dry_run=True).ids
            jobs = self.with_downstream([job for job in named if job.id in roots])
        willing = []
        for job in sorted(self.jobs, key=lambda job: not job.group):
            if job.end and not job.is_doomed() and (job in jobs or job.cause == "dependency"):
                job.end = job.cause = None
                if job in jobs:
                    willing.append(job)
                    job.held |= hold
        # Only a backoff's time is forgotten, which the invariant sees in the jobs' states.
        columns = ["failures", *["due_at"] * any(job.failures for job in willing), *["hold"] * hold]
        columns += ["environment"] * fresh_env
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SINCE", str(len(self.jobs)))
            options = {"hold": hold, "fresh_env": fresh_env, "downstream": downstream}
            self.operate(self.queue.retry, named, willing, *columns, **options)
        for job in willing:
            job.retried, job.kept_result = True, None
            job.failures, job.backing_off = 0, False
            job.may_be_skipped = False

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections)
    def discard(self, indexes):
        jobs = self.choose(indexes)
        for job in self.operate(self.queue.discard, jobs, [job for job in jobs if job.end], "id"):
            self.jobs.remove(job)
            if job.group:
                self.group.members.remove(job)
                self.group.spoiled_for.update(self.jobs * (job.end != "succeeded"))
            if job.project not in {other.project for other in self.jobs} | self.rules.paused:
                self.rules.forget(job.project)

    @precondition(lambda self: self.jobs)
    @rule(index=picks, priority=priorities, retries=st.sampled_from([None, None, 3, -4]))
    def edit(self, index, priority, retries):
        job = self.pick(index)
        spec = self.queue.job(job.id).spec._replace(
            priority=priority, retries=retries or job.retries
        )
        same = (spec.priority, spec.retries) == (job.priority, job.retries)
        if retries == -4 or (job in self.rules.running and not same):
            with self.changing_only([]), pytest.raises((BadInput, Refused)):
                self.queue.edit(job.id, spec)
            return
        with self.changing_only([] if same else [job], "priority", *["options"] * bool(retries)):
            self.queue.edit(job.id, spec)
        if not same:
            self.set_priority(job, priority)
            job.retries = spec.retries

    @precondition(lambda self: self.jobs)
    @rule(indexes=selections, timeout=st.sampled_from([60, 120]), priority=st.none() | priorities)
    def set_fields(self, indexes, timeout, priority):
        jobs = self.choose(indexes)
        fields = {"timeout": timeout} | ({} if priority is None else {"priority": priority})
        willing = [
            job for job in jobs if job not in self.rules.running or priority in (None, job.priority)
        ]
        self.operate(
            self.queue.set_fields, jobs, willing, "options", "priority", "time_limit", fields=fields
        )
        for job in willing:
            if job in self.rules.running and job.timeout != timeout:
                self.retimed[job.id] = timeout
            job.timeout = timeout
            if priority not in (None, job.priority):
                self.set_priority(job, priority)

    @precondition(lambda self: self.jobs)
    @rule(index=picks)
    def open_a_draft(self, index):
        if (job := self.pick(index)) not in self.rules.running:
            with self.changing_only([job], "hold"):
                self.drafts.append((job, self.queue.draft(job.id)))
            job.editors += 1

    @precondition(lambda self: self.drafts)
    @rule(name=st.sampled_from([None, "edited"]))
    def end_a_draft(self, name):
        job, draft = self.drafts.pop(0)
        with self.changing_only([job], "hold", *["name"] * bool(name)):
            if job in self.jobs:
                draft.save(draft.spec._replace(name=name or draft.spec.name))
            draft.close()
        job.editors -= 1

    @rule(scope=st.sampled_from(["workers", "key", *"abc"]), limit=st.integers(1, 3))
    def limit(self, scope, limit):
        if scope == "workers":
            self.queue.set_limit(limit)
            self.rules.max_workers = limit
        elif scope == "key":
            self.queue.set_limit(limit, key="k")
            self.rules.key_limits["k"] = limit
        elif limit <= self.rules.max_workers:
            self.queue.set_limit(limit, project=scope)
            self.rules.project_limits[scope] = limit

    @precondition(lambda self: self.group.members)
    @rule(limit=st.sampled_from([1, 1, 2, None]))
    def limit_the_group(self, limit):
        with self.changing_only(self.group.members):
            self.queue.set_limit(limit, group="g")
        self.rules.group_limits = {"g": limit} if limit else {}
        for job in self.rules.queued[:]:
            if limit and job.group and not job.limited_group:
                self.rules.queued.remove(job)
                self.rules.add(job)

    @rule(project=projects)
    def pause_or_resume(self, project):
        (self.queue.resume if project in self.rules.paused else self.queue.pause)(project)
        self.rules.paused ^= {project}

    @rule(to_its_deadline=st.booleans())
    def drain_or_abort(self, to_its_deadline):
        (self.queue.abort_drain if self.draining else self.queue.drain)()
        self.draining = not self.draining
        if self.draining and to_its_deadline:
            self.finish(["drain"] * len(self.rules.running))

    @rule(seconds=st.sampled_from([-8 * 3600, 8 * 3600]))
    def clock_jumps(self, seconds):
        # A job that has fallen due and is then placed anew looks at the clock again, as does one
        # that comes back from being cancelled in a backoff.
        if any(job.backing_off and job.cause == "dependency" for job in self.jobs):
            return
        if seconds > 0 or not any(job.has_fallen_due for job in self.jobs):
            self.clock.jump(seconds)

    @rule()
    def time_passes(self):
        self.clock.advance(LONG)
        for job in self.jobs:
            job.has_fallen_due |= job.backing_off
            job.backing_off = False

    @rule()
    def crash(self):
        self.runner.close()
        self.time_passes()
        for job in self.rules.running[:]:
            self.end_attempt(job, "lost")
        if self.db.shared:
            until(lambda: not self.db.attending([self.runner.duty.token]))
        self.start_runner()
        self.untold["runner_lost"] += 1
        self.message = []

    @rule(handover=st.sampled_from([None, "restart", "move"]), lost=st.sampled_from([0, 0, 1]))
    def another_runner_adopts(self, handover, lost):
        for job in self.rules.running[:lost]:  # its keeper has died too
            del self.runner.running[job.id]
            self.end_attempt(job, "lost")
        adopted = self.runner.be_succeeded(handover=handover, all_found=not lost, keeps_drain=True)
        assert adopted == {job.id for job in self.rules.running}
        if handover != "move":
            self.rules.max_workers = 3
        self.untold["runner_lost"] += not handover
        self.message = []  # no keeper has its sender

    @precondition(lambda self: +self.untold)
    @rule(problem=st.sampled_from([None, None, "refused"]))
    def begin_or_end_a_delivery(self, problem):
        sender = f"{self.runner.duty.token}.0.1"
        with Ledger(self.db) as ledger:
            if not self.message:
                self.message = channels.take(ledger, "on_alert", sender, hurry=True)
                return
            channels.settle(ledger, "r", sender, problem)
        for alert in () if problem else self.message:
            self.untold[alert.kind] -= 1 + alert.more
        self.message = []

    @invariant()
    def the_store_agrees(self):
        started, self.results = self.runner.step(*self.results), []
        page = self.queue.page(limit=999)
        shown = {job.id: (job.state, job.cause or job.reason) for job in page}
        self.settle({job_id for job_id, (_, cause) in shown.items() if cause == "skipped"})
        assert not (started and self.draining)
        for job_id in started:
            allowed = {job.id: job for job in self.rules.candidates()}
            assert job_id in allowed, "a start passed a limit, or came out of turn"
            self.rules.start(allowed[job_id])
            allowed[job_id].starts += 1
        assert self.draining or not self.rules.candidates(), "a worker idles beside eligible work"

        expected = {job.id: self.expected(job) for job in self.jobs}
        for job in self.rules.queued:
            if reason := self.rules.obstacle(job):
                expected[job.id] = ("blocked", reason)
        assert shown == expected
        assert all(bool(job.spec.call) == (job.project == OF_CALLS) for job in page)
        for job, row in zip(self.queue.jobs(), self.queue.results(), strict=True):
            assert (row.id, row.state, row.result) == (job.id, job.state, job.result)
            if job.state == "succeeded" and not job.up_to_date:
                assert job.result == job.attempt, "not the result of the attempt that ended it"
            assert job.final or job.result is None
        states = Counter(state for state, _ in expected.values())
        assert +Counter(self.queue.status().counts) == states
        if members := Counter(expected[job.id][0] for job in self.group.members):
            assert +Counter(self.queue.group("g").counts) == members
            assert list(self.queue.ids("@g")) == [job.id for job in self.group.members]
        elif not self.db.query("SELECT 1 FROM job_groups WHERE name = 'g'"):
            self.rules.group_limits = {}
        state = STATES[len(self.jobs) % len(STATES)]
        assert len(self.queue.ids(Selection(states=(state,)))) == states[state]
        if orders := self.runner.orders:  # a runner obeys them once, when they come
            self.runner.orders = None
            self.retimed = dict(self.retimed.items() - orders.timeouts.items())
            self.stopping |= {job_id: cause for job_id, (cause, _) in orders.stops.items()}
        assert self.stopping == {job.id: job.stop_cause for job in self.jobs if job.stop_cause}
        assert not self.retimed, "a runner was not told of a job's new timeout"
        kept = {job.id: job.result for job in page if job.up_to_date}
        assert kept == {job.id: job.kept_result for job in self.jobs if job.kept_result}
        assert set(self.db.column("SELECT job FROM verdicts")) <= set(shown)
        self.seen.update(["up to date"] * bool(kept))
        assert audit.miscounts(self.db) == []
        waiting = Counter()
        for alert in alerts.waiting(self.db, "on_alert"):
            waiting[alert.kind] += 1 + alert.more
        assert waiting == +self.untold, "an alert was lost, or raised twice"
        [channel] = alerts.channels(self.db)
        assert (channel.send_at is not None) == bool(waiting), "no runner would wake to send it"
        by_people = {job.id for job in self.jobs if "user" in (job.cause, job.stop_cause)}
        assert {job.id for job in page if job.cancelled_by} == by_people
        readers = sum(job.project == WITH_INPUT for job in self.jobs)
        assert self.db.column("SELECT uses FROM stdin_uses") == ([readers] if readers else [])
        ended = Counter({job.id: job.starts - (job in self.rules.running) for job in self.jobs})
        assert dict(self.db.query("SELECT job, count(*) FROM attempts GROUP BY job")) == +ended
        self.seen.update(["operations", *{why for _, why in shown.values() if why}])


@both_databases
def test_any_history_leaves_the_store_as_the_model(queue, db, clock, monkeypatch):
    monkeypatch.setattr(changing, "CHUNK", 2)  # so that a selection may take several steps
    settings, seen = scaled(db, stateful_step_count=50), Counter()
    if SOAK:
        settings = hypothesis.settings(settings, max_examples=LONG_FORM[db.dialect.name])
    run_state_machine_as_test(lambda: Machine(queue, db, clock, seen), settings=settings)
    print(dict(seen))
    if SOAK and not db.shared:  # the histories reached every corner
        causes = {"exit", "timeout", "lost", "user", "drain", "dependency", "skipped", "superseded"}
        assert causes | {"held", "needs", "key", "group_limit", "project_limit", "paused"} <= set(
            seen
        )


def play(queue, db, clock, *operations):
    """Histories that are too rare to be sure of meeting at random."""
    machine = Machine(queue, db, clock, Counter())
    plain = {"project": "a", "priority": 0, "on_conflict": None, "retries": 0, "copies": 1}
    plain |= {"needs": [], "after": [], "waits": {}, "linked_ahead": False, "grouping": None}
    machine.pick = lambda job_id: machine.jobs[job_id - 1]
    try:
        for name, *args in operations:
            if name == "submit":
                machine.submit(**plain | dict(*args))
            else:
                getattr(machine, name)(*args)
            machine.the_store_agrees()
    finally:
        machine.teardown()


@both_databases
def test_jobs_are_up_to_date_together_until_a_run_fails(queue, db, clock):
    made = [("limit", "workers", 1), ("submit", {"project": WITH_OUTPUT, "copies": 7})]
    made += [("finish", [None]), ("judge", 3, True), ("retry", [2]), ("judge", 3, False)]
    play(queue, db, clock, *made, ("judge", 3, False), ("finish", ["exit"]), ("hold", [5], False))
    assert [job.id for job in queue.jobs() if job.up_to_date] == [3, 4, 6, 7]


def test_a_backoff_keeps_its_length_through_a_jump_while_its_job_is_held(queue, db, clock):
    backing_off = [("submit", {"retries": 1}), ("finish", ["exit"])]
    held = [("hold", [1], True), ("clock_jumps", 8 * 3600), ("hold", [1], False)]
    play(queue, db, clock, *backing_off, *held)


@pytest.mark.parametrize("cause", ["drain", "exit"])
@pytest.mark.parametrize("then", [[], [("cancel", [1])]], ids=["waits", "is cancelled"])
def test_a_job_that_is_put_back_looks_again_at_what_it_needs(queue, db, clock, cause, then):
    running = [("submit",), ("finish", [None]), ("submit", {"needs": [1], "retries": 1})]
    parent_comes_back = [("limit", "workers", 1), ("retry", [1]), *then]
    play(queue, db, clock, *running, *parent_comes_back, ("finish", [cause]))
