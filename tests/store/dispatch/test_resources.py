"""Reservations and backfill: a machine is filled, and never overfilled."""

from collections import Counter
from contextlib import closing
from math import inf

from hypothesis import given
from hypothesis import strategies as st

from tests.store.simulation import SMALL_MACHINE, PaperRunner, scaled, wipe
from tests.support import both_databases
from tuirunner import Selection
from tuirunner.store.admin import audit

GB = 1_000_000_000
WORKERS = 4  # so that a plain job counts as one CPU


def submit(queue, *jobs):
    return [queue.submit("x", **fields) for fields in jobs]


@both_databases
def test_small_jobs_pass_a_big_one_only_where_they_cannot_delay_it(queue, paper):
    runner = paper(max_workers=8)
    long, big, endless, too_slow, brief = submit(
        queue,
        {"cpus": 2, "timeout": 100},
        {"cpus": 4},
        {"cpus": 1},
        {"cpus": 1.5, "timeout": 200},
        {"cpus": 2, "timeout": 50},
    )
    assert runner.step() == [long, brief]
    assert runner.finish(brief) == []
    assert queue.job(big).why == "needs 4 CPUs, 2 free; next in line"
    assert queue.job(endless).why == f"would delay job {big}, which is next"
    assert queue.status().counts["blocked"] == queue.count(Selection(states=("blocked",))) == 3
    assert runner.finish(long) == [big]
    assert runner.finish(big) == [endless, too_slow]


def test_a_timeout_passes_only_what_waits_for_a_longer_one_whatever_else_ends(queue, paper):
    runner = paper(max_workers=8)
    timed, endless, big, brief = submit(
        queue, {"cpus": 1, "timeout": 900}, {"cpus": 2}, {"cpus": 3}, {"cpus": 1, "timeout": 9}
    )
    assert runner.step() == [timed, endless]
    assert runner.finish(endless) == [big]
    assert runner.finish(big) == [brief]


def test_a_job_that_waits_for_a_card_holds_up_no_job_that_needs_none(queue, paper):
    runner = paper(max_workers=WORKERS)
    ids = submit(queue, *[{"gpus": 1}] * 3, {}, {}, {})
    assert runner.step() == [1, 2, 4, 5]
    assert runner.finish(2) == [3]
    assert [queue.job(job_id).gpus for job_id in ids[:4]] == [("0",), ("1",), ("1",), ()]


def test_fractions_share_a_card_and_a_foreign_one_is_left_alone(queue, paper):
    runner = paper(max_workers=8)
    runner.surroundings = {"foreign_gpus": frozenset("0")}
    both, *halves = submit(queue, {"gpus": 2}, *[{"gpus": 0.5}] * 3)
    assert runner.step() == halves[:2]
    assert queue.runners()[0].cards == {"0": (), "1": tuple(halves[:2])}
    assert queue.runners()[0].resources["gpus"] == (2, 1)
    runner.surroundings = {}
    assert runner.step() == halves[2:]
    assert runner.step(*map(runner.result, halves)) == [both]


def test_a_job_that_can_never_fit_says_so_and_holds_up_nobody(queue, paper):
    runner = paper()
    *_, plain = submit(queue, {"memory": "12GB"}, {"resources": {"fpga": 1}}, {"priority": -1})
    assert runner.step() == [plain]
    assert [job.why for job in queue.jobs([1, 2])] == [
        "needs 12 GB; no live runner has more than 8 GB",
        "needs 1 fpga; no live runner has any",
    ]


def test_an_urgent_job_takes_over_a_reservation_but_starves_nobody(queue, paper):
    runner = paper(max_workers=WORKERS, fair_share=3)
    _, big = submit(queue, {"memory": "5GB"}, {"memory": "7GB", "cpus": 4})
    runner.step()
    assert queue.job(big).why == "needs 4 CPUs, 3 free; next in line"
    urgent = submit(queue, *[{"priority": 1}] * 9)
    assert runner.step() == urgent[:2]
    assert runner.step(*map(runner.result, list(runner.running))) == [big]


def test_a_passer_leaves_the_reserved_job_its_place_under_a_limit(queue, paper):
    runner = paper(max_workers=8)
    first, big, _, other = submit(
        queue, {"gpus": 2}, {"gpus": 1, "key": "k"}, {"key": "k"}, {"key": "other"}
    )
    assert runner.step() == [first, other]
    assert runner.finish(first) == [big]


@both_databases
def test_a_job_that_waits_for_its_own_child_is_not_deadlocked(queue, paper):
    runner = paper(max_workers=WORKERS)
    parent, big, _ = submit(queue, {}, {"cpus": 4}, {})
    assert runner.step() == [parent]
    inside = {"TUIRUNNER_JOB_ID": str(parent)}
    [child] = queue.submit_many(["x"], environ=inside)
    assert runner.step() == [child]

    runner.surroundings = {"low_memory": True}
    second, third = queue.submit_many(["x", "x"], environ=inside)
    assert runner.step() == []
    assert queue.job(second).why.startswith("memory is low on ")
    assert runner.finish(child) + runner.finish(second) + runner.finish(third) == [second, third]
    assert runner.finish(parent) == [big]


def test_on_a_cluster_a_job_goes_where_it_fits_and_reserves_one_runner(on_postgres, queue, paper):
    one, two = paper(max_workers=WORKERS), paper(max_workers=WORKERS)
    small = paper(capacity=SMALL_MACHINE._replace(cpus=1), max_workers=1)
    submit(queue, {})
    assert one.step() == [1]
    submit(queue, {})
    assert two.step() == [2]
    big, *plain = submit(queue, {"cpus": 4}, {}, {})
    assert (one.step(), small.step(), two.step()) == ([], plain[:1], plain[1:])
    assert two.step(*map(two.result, list(two.running))) == [big]
    assert queue.job(big).runner == two.duty.name


jobs = st.fixed_dictionaries(
    {"project": st.sampled_from("ab")},
    optional={
        "cpus": st.sampled_from([0.5, 1, 2, 3, 4, 5]),
        "memory": st.sampled_from([3 * GB, 6 * GB]),
        "gpus": st.sampled_from([0.3, 0.5, 1, 2]),
        "resources": st.sampled_from([{"licence": 1}, {"licence": 2}]),
        "timeout": st.sampled_from([1000, 3000, 9000]),
    },
)


def use_of(specs):
    used = Counter()
    for spec in specs:
        used.update({"cpus": spec.cpus or 1, "memory": spec.memory or 0, **dict(spec.resources)})
    return used


def check_nothing_is_overcommitted(claims):
    total = {"cpus": SMALL_MACHINE.cpus, "memory": SMALL_MACHINE.memory, "licence": 2}
    assert all(used <= total[name] for name, used in use_of(c.spec for c in claims).items())
    cards = Counter()
    for claim in claims:
        assert len(set(claim.gpus)) == -(-(claim.spec.gpus or 0) // 1)
        cards.update(dict.fromkeys(claim.gpus, min(1, claim.spec.gpus or 0)))
    assert set(cards) <= set(SMALL_MACHINE.gpus)
    assert all(share <= 1.0001 for share in cards.values())


def fits_beside(spec, claims):
    used = use_of([spec, *(claim.spec for claim in claims)])
    left = [
        1 - sum(min(1, claim.spec.gpus) for claim in claims if card in claim.gpus)
        for card in SMALL_MACHINE.gpus
    ]
    has_cards = sum(part + 1e-9 >= min(1, spec.gpus or 0) for part in left) >= (spec.gpus or 0)
    return has_cards and used["cpus"] <= 4 and used["memory"] <= 8 * GB and used["licence"] <= 2


@both_databases
def test_no_history_overfills_a_machine_or_delays_a_reserved_job(queue, db, clock):
    """A job with a timeout runs for all of it, and one with none ends at some moment."""

    @scaled(db)
    @given(st.lists(st.tuples(jobs, st.integers(1, 9)), min_size=6, max_size=16))
    def check(submitted):
        wipe(db)
        ids = queue.submit_many([{"command": "x"} | fields for fields, _ in submitted])
        lasts = {
            i: f.get("timeout", n * 1100 + i) for i, (f, n) in zip(ids, submitted, strict=True)
        }
        specs, ends, now, results, due = dict(queue.specs()), {}, 0, [], {}
        with closing(PaperRunner(max_workers=WORKERS)) as runner:
            while True:
                started = runner.step(*results)
                check_nothing_is_overcommitted(runner.running.values())
                assert all(now <= due.get(job_id, inf) for job_id in started)
                ends |= {job_id: now + lasts[job_id] for job_id in started}
                states = Counter(job.state for job in queue.jobs())
                assert (
                    states == +Counter(queue.status().counts) == +Counter(queue.group("1").counts)
                )
                if len(runner.running) < WORKERS:
                    assert not states["queued"], "a worker idles beside a job that may start"
                if (reserved := queue.runners()[0].reserved_job) and reserved not in due:
                    due[reserved] = latest_start(specs[reserved], runner.running, ends)
                if not runner.running:
                    break
                then, now = now, min(ends[job_id] for job_id in runner.running)
                clock.advance(now - then)
                results = [runner.result(i) for i in list(runner.running) if ends[i] == now]
        assert audit.miscounts(db) == []
        assert {job.id for job in queue.jobs() if not job.final} == {
            i for i in ids if specs[i].cpus == 5
        }

    check()


def latest_start(spec, running, ends):
    """When a job that has just been reserved would fit if no other started."""
    return min(
        moment
        for moment in map(ends.get, running)
        if fits_beside(spec, [claim for claim in running.values() if ends[claim.job_id] > moment])
    )
