"""Groups: naming them, waiting for them, limiting them and counting them."""

import pytest

from tests.support import both_databases, until
from tuirunner import BadInput, NoSuchJob, Selection
from tuirunner.client.queue import Queue
from tuirunner.store.admin import audit, retention
from tuirunner.store.jobs import groups, last_submission

LAST = Selection(last=True)


def jobs(count, **fields):
    return [{"command": "x", **fields}] * count


def states(queue, target):
    return [job.reason or job.cause or job.state for job in queue.jobs(target)]


@both_databases
def test_jobs_submitted_together_are_a_group_and_are_last(queue):
    alone = queue.submit("x")
    ids = queue.submit_many(iter(["x", None, "x", "x"]))
    assert [job.group for job in queue.jobs()] == [None, "2", "2", "2"]
    assert queue.ids("@2") == queue.ids(LAST) == ids
    assert queue.as_parents(LAST) == ["@2"]
    assert list(queue.ids(f"@{alone}")) == [alone]

    more = queue.submit_many(jobs(2, group="@2"))
    assert (queue.count("@2"), queue.as_parents(LAST)) == (5, list(more))
    with pytest.raises(BadInput, match="there is no group 99"):
        queue.submit("x", group="99")
    with pytest.raises(NoSuchJob, match="no group 'none'"):
        queue.cancel("@none")


@both_databases
def test_a_name_selects_from_the_latest_submission_that_has_it(queue):
    queue.submit_many(jobs(2, name="test", project="a"))
    latest = queue.submit_many(iter([*jobs(1, name="test", project="a"), None] * 2))
    queue.submit_many(jobs(1, name="test", project="b") + jobs(1, name="other", project="a"))
    assert queue.ids(Selection(names=(("a", "test"),))) == latest
    with pytest.raises(NoSuchJob, match="project c has no job named"):
        queue.ids(Selection(names=(("c", "test"),)))


@both_databases
def test_needing_a_group_is_one_dependency_that_follows_retries(queue, db, paper):
    total, tidy, *_ = queue.submit_many(
        jobs(1, needs="@g") + jobs(1, after="@g") + jobs(3, group="g")
    )
    assert db.value("SELECT count(*) FROM dependencies") == 2
    assert queue.job(total).why == "needs @g"
    assert queue.details(total).job.spec.needs == ("@g",)
    runner = paper(max_workers=3)
    first, second, third = runner.step()
    assert runner.finish(first, "exit") + runner.finish(second) == []
    assert runner.finish(third) == [tidy]
    assert queue.job(total).message == "needs @g, which did not succeed"
    assert list(queue.retry("@g").ids) == [first]
    assert runner.step() + runner.finish(first) == [first, total]


@pytest.mark.parametrize("fields", [{"needs": [1]}, {"key": "k", "on_conflict": "skip"}, {}])
def test_a_member_counts_from_the_moment_that_it_is_stored(queue, paper, fields):
    runner = paper()
    queue.submit("x", group="g")
    runner.run_all()
    earlier = queue.submit("x", needs="@g", hold=True)
    member, total = queue.submit_many(jobs(1, group="g", **fields) + jobs(1, needs="@g"))
    queue.release(earlier)
    assert runner.step() == [member]
    assert runner.finish(member) == [earlier, total]


@pytest.mark.parametrize("copies", [1, 500], ids=["few", "linked ahead"])
def test_a_job_does_not_supersede_the_group_that_it_needs(queue, copies):
    member = queue.submit("x", group="g", key="k")
    queue.submit_many(jobs(copies, needs="@g", key="k", on_conflict="supersede"))
    assert queue.job(member).state == "queued"


def test_discarding_a_failure_does_not_let_a_dependant_run_on_the_rest(queue, db, paper):
    failed, other = queue.submit_many(jobs(2, group="g"))
    waiting, runner = queue.submit("x", needs="@g"), paper()
    runner.step()
    runner.finish(failed, "exit")
    queue.discard(failed)
    later = queue.submit("x", needs="@g")
    assert runner.finish(other) == [later]
    assert "discarded" in queue.retry(waiting).refusals[0]
    runner.finish(later)
    for each in (other, waiting, later):
        queue.discard(each)
    list(retention.prune(db))
    assert db.query("SELECT * FROM job_groups") == []


@pytest.mark.parametrize(("ending", "state"), [([], "running"), ([{"comand": "x"}], "dependency")])
def test_a_group_does_not_end_while_it_is_loading(queue, paper, ending, state):
    runner = paper()

    def stream():
        yield from [*jobs(1, group="g"), None]
        queue.submit("x", needs="@g")
        assert runner.run_all() == [1]
        yield from ending

    if ending:
        with pytest.raises(BadInput):
            queue.submit_many(stream())
    else:
        queue.submit_many(stream())
    runner.step()
    assert states(queue, 2) == [state]


@both_databases
def test_a_group_that_was_cut_short_cannot_succeed_until_it_has_been_emptied(queue, db, paper):
    runner = paper()
    with pytest.raises(BadInput):
        queue.submit_many(iter([*jobs(1, group="g"), {"comand": "x"}]))
    queue.submit_many(iter([*jobs(1, group="g"), None]))
    late, tidy = queue.submit("x", needs="@g"), queue.submit("x", after="@g")
    assert runner.run_all() == [1, 2, tidy]
    assert queue.job(late).message == "needs @g, whose submission was cut short"
    assert "cut short: edit it" in queue.retry(late).refusals[0]

    queue.discard("@g")
    anew = [queue.submit("x", group="g"), queue.submit("x", needs="@g")]
    assert (runner.run_all(), states(queue, late)) == (anew, ["dependency"])
    assert db.query("SELECT * FROM group_loads") == []


def test_what_needs_the_last_submission_does_not_run_on_a_part_of_its_groups(queue, paper):
    with pytest.raises(BadInput):
        queue.submit_many(iter([*jobs(1, group="a"), *jobs(1, group="b"), {"comand": "x"}]))
    queue.submit("x", needs=queue.as_parents(LAST))
    assert paper().run_all() == [1, 2]


def test_a_group_waits_for_each_stream_that_adds_to_it(queue, paper):
    runner = paper()

    def slow():
        yield from [*jobs(1, group="g"), None]
        queue.submit_many(iter([*jobs(1, group="g"), None]))
        queue.submit("x", needs="@g")
        assert runner.run_all() == [1, 2]

    queue.submit_many(slow())
    assert runner.run_all() == [3]


def test_a_stream_that_was_taken_for_dead_goes_on(queue, db, paper, clock):
    runner = paper()

    def stream():
        yield from [*jobs(1, group="g"), None]
        queue.submit("x", needs="@g")
        db.execute("UPDATE drafts SET host = 'another'")
        clock.advance(60)
        assert (runner.run_all(), states(queue, 2)) == ([1], ["dependency"])
        yield from [*jobs(1, group="h"), None]
        assert (runner.run_all(), states(queue, 2)) == ([3], ["needs"])

    queue.submit_many(stream())
    assert runner.run_all() == [2]


def test_an_idle_stream_renews_its_draft_on_postgresql(on_postgres, migrated, db):
    def stream():
        yield from ["x", None]
        first = db.value("SELECT expires_at FROM drafts")
        until(lambda: db.value("SELECT expires_at FROM drafts") > first)

    with Queue(db.settings._replace(lease=2)) as queue:
        queue.submit_many(stream())
    assert db.query("SELECT * FROM drafts") == []


@both_databases
def test_last_follows_a_resumed_list_without_being_rewritten(queue, db, monkeypatch):
    monkeypatch.setattr(last_submission, "_MOST_REWRITTEN", 1)
    queue.submit_many([{"command": "x", "unique": name} for name in "abcd"])

    def resumed():
        for name in "aecfg":
            yield from [{"command": "x", "unique": name}, None]
            if name == "c":
                queue.submit("someone else's")

    ids = queue.submit_many(resumed())
    assert queue.ids(LAST) == ids.ascending()
    assert db.value("SELECT count(*) FROM last_submission") == 2


def test_a_dry_run_refuses_what_storing_would(queue):
    for fields in ({"group": "7"}, {"group": "g", "needs": "@g"}):
        with pytest.raises(BadInput, match=r"there is no group|its own group"):
            queue.submit_many(iter(jobs(1, group="g") + jobs(1, **fields)), dry_run=True)


@pytest.mark.parametrize("copies", [1, 500], ids=["few", "linked ahead"])
def test_a_cycle_through_a_group_is_refused(queue, copies):
    member = queue.submit("x", group="g")
    total = queue.submit("x", needs="@g")
    for fields in ({"needs": "@g"}, {"after": [total]}):
        with pytest.raises(BadInput, match=r"cannot wait for|cycle"):
            queue.submit_many(iter(jobs(copies, group="g", **fields)))
    with pytest.raises(BadInput, match="cannot wait for job 2"):
        queue.edit(member, queue.job(member).spec._replace(needs=(total,)))
    with pytest.raises(BadInput, match="its own group"):
        queue.edit(total, queue.job(total).spec._replace(group="g"))
    assert queue.count() == 2


@both_databases
def test_a_full_group_holds_up_nobody_else(queue, db, paper):
    ours = list(queue.submit_many(jobs(2, key="k", group_limit=2) + jobs(3)))
    other, runner = queue.submit("x"), paper(max_workers=5)
    assert runner.step() == [ours[0], ours[2], other]
    assert states(queue, "@1") == ["running", "key", "running", "group_limit", "group_limit"]
    assert queue.job(ours[3]).why == "group limit 2/2"
    assert (queue.group("1").counts["blocked"], queue.status().counts["blocked"]) == (3, 3)
    queue.set_limit(None, group="@1")
    assert runner.step() == ours[3:]
    assert audit.miscounts(db) == []


def test_a_new_limit_holds_before_the_jobs_have_their_own_lanes(queue, db, paper, monkeypatch):
    monkeypatch.setattr(groups, "CHUNK", 1)
    queue.submit_many(jobs(9, group="g"))
    queue.submit("x", group="g", group_limit=2)
    assert paper(max_workers=5).step() == [1, 2]
    assert audit.miscounts(db) == []


def test_a_job_can_be_moved_to_another_group(queue, db):
    job = queue.submit("x", group="old")
    queue.edit(job, queue.job(job).spec._replace(group="new", group_limit=3))
    assert [(group.name, group.limit) for group in queue.groups()] == [("new", 3)]
    assert audit.miscounts(db) == []


def test_an_edit_of_one_job_leaves_its_groups_limit(queue):
    job = queue.submit("x", group="g", group_limit=2)
    queue.edit(job, queue.job(job).spec._replace(priority=5))
    assert queue.group("g").limit == 2


def test_a_halted_group_keeps_its_members_and_halts_again(queue, paper):
    queue.submit_many(jobs(4, group="g"), max_failures=1)
    runner = paper(max_workers=1)
    for failing in (1, 2):
        assert runner.step() == [failing]
        assert runner.finish(failing, "exit") == []
        assert queue.group("g").halted
        queue.release("@g")
    assert queue.count("@g") == 4


def test_time_left_comes_from_the_groups_own_runs(queue, paper, clock):
    queue.submit_many(jobs(20))
    runner = paper(max_workers=2)
    runner.run_all()
    first, *_ = queue.submit_many(jobs(5, group="g"))
    runner.step()
    assert (queue.group("g").time_left, queue.status().projects[0].expected_run) == (None, None)
    clock.advance(200)
    runner.step(*map(runner.result, list(runner.running)))
    clock.advance(50)
    assert queue.group("g").time_left == pytest.approx(150 + 200, abs=5)
    assert queue.job(first).state == "succeeded"


@both_databases
def test_repair_counts_a_group_afresh(queue, db, paper):
    queue.submit_many(jobs(3, group_limit=1))
    runner = paper()
    db.execute("UPDATE job_groups SET running = 7, open = 0")
    db.execute("DELETE FROM group_backlogs")
    assert len(audit.miscounts(db)) >= 2
    audit.repair(db)
    assert (audit.miscounts(db), runner.run_all()) == ([], [1, 2, 3])


@both_databases
def test_a_groups_jobs_are_kept_while_a_job_or_a_schedule_waits_for_it(queue, db, paper, clock):
    for name in ("for a job", "for a schedule", "for nobody"):
        queue.submit_many(jobs(2, group=name))
    queue.submit("x", needs="@for a job", hold=True)
    queue.schedule("digest", "x", every="3650d", needs="@for a schedule")
    paper().run_all()
    clock.advance(db.settings.keep + 60)
    list(retention.prune(db))
    assert [group.name for group in queue.groups()] == ["for a job", "for a schedule"]
    queue.discard(3)
    assert queue.schedules()[0].spec.job.needs == ("@for a schedule",)
    queue.discard(4)
    assert queue.schedules()[0].spec.job.needs == ()
