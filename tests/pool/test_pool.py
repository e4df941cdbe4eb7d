"""`open_pool`, mostly on trio's virtual clock."""

import sys
import threading
from contextlib import suppress
from functools import partial

import pytest
import trio
import trio.testing

from tuirunner import BadInput, JobStopped, PoolClosed, open_pool


@pytest.fixture(autouse=True)
async def _no_task_is_left():
    def tasks(task):
        return [task, *(t for n in task.child_nurseries for c in n.child_tasks for t in tasks(c))]

    yield
    running = tasks(trio.lowlevel.current_root_task())
    assert [
        task for task in running if "tuirunner/runner/pool" in task.coro.cr_code.co_filename
    ] == []


async def fail():
    raise ValueError("no")


async def test_results_and_exceptions_harm_no_other_job(autojump_clock):
    async def double(number):
        await trio.sleep(1)
        return number * 2

    async with open_pool(max_workers=2) as pool:
        good, bad, quits = (
            await pool.submit(double, 21),
            await pool.submit(fail),
            await pool.submit(sys.exit, 3),
        )
        wrapped = await pool.submit(lambda: double(1))
    assert (await good.result(), await wrapped.result()) == (42, 2)
    with pytest.raises(ValueError, match="no"):
        await bad.result()
    assert [(job.state, job.cause) for job in (bad, quits)] == [("failed", "exit")] * 2
    [summary] = pool.summary()
    assert (summary.peak, summary.causes, summary.counts["succeeded"]) == (2, {"exit": 2}, 2)
    assert set(summary.errors) == {bad, quits}


async def test_one_worker_is_sequential_and_comes_back_after_every_ending(autojump_clock):
    async with open_pool(max_workers=1) as pool:
        jobs = [
            await pool.submit(trio.sleep, 10),
            await pool.submit(fail),
            await pool.submit(trio.sleep_forever, timeout="20s"),
            await pool.submit(trio.sleep_forever),
            await pool.submit(trio.sleep, 1),
        ]
        await trio.sleep(35)
        jobs[3].cancel("superseded")
        jobs[3].cancel("again")
    assert trio.current_time() == 36
    assert [job.cause for job in jobs] == [None, "exit", "timeout", "user", None]
    with pytest.raises(JobStopped, match="cause user: superseded"):
        await jobs[3].result()
    assert pool.summary()[0].run.longest == 20


async def test_limits_and_priorities_change_while_it_runs(autojump_clock):
    async with open_pool(max_workers=4, max_per_project=1) as pool:
        jobs = [await pool.submit(trio.sleep, 10, project="p") for _ in range(4)]
        assert (jobs[3].state, jobs[3].reason) == ("blocked", "project_limit")
        jobs[3].set_priority("high")
        pool.set_limit(2, project="p")
        assert [job.state for job in jobs] == ["running", "blocked", "blocked", "running"]
    assert trio.current_time() == 20


async def test_blocking_callables_run_together_and_hold_their_worker_to_the_end():
    barrier, release = threading.Barrier(51), threading.Event()

    def block():
        barrier.wait()
        release.wait()

    async with open_pool(max_workers=50) as pool:
        jobs = [await pool.submit(block) for _ in range(50)]
        following = await pool.submit(int)
        await trio.to_thread.run_sync(barrier.wait)
        jobs[0].cancel()
        await trio.testing.wait_all_tasks_blocked()
        assert (jobs[0].state, following.state) == ("running", "queued")
        release.set()
    assert (jobs[0].state, jobs[1].state, await following.result()) == ("cancelled", "succeeded", 0)


async def test_a_drain_cancels_what_waits_and_what_overruns(autojump_clock):
    async with open_pool(max_workers=2) as pool:
        jobs = [await pool.submit(trio.sleep, seconds, retries=1) for seconds in (5, 500, 1)]
        await pool.drain(grace=30)
        assert trio.current_time() == 30
        with pytest.raises(PoolClosed, match="drained"):
            await pool.submit(trio.sleep, 1)
    assert [(job.cause, job.attempt) for job in jobs] == [(None, 1), ("drain", 1), ("drain", 0)]


async def test_retries_and_a_cancel_during_their_wait(autojump_clock):
    async with open_pool(max_workers=1) as pool:
        exhausted = await pool.submit(fail, retries=2, backoff=1)
        waiting = await pool.submit(fail, retries=5, backoff="1h")
        assert (await exhausted.wait(), exhausted.attempt) == ("failed", 3)
        assert 3 <= trio.current_time() <= 3.75
        assert waiting.state == "scheduled"
        waiting.cancel()
    assert (waiting.state, waiting.attempt, trio.current_time() < 4) == ("cancelled", 1, True)


async def test_leaving_waits_for_producers_and_the_bound_holds(autojump_clock):
    async def produce():
        for _ in range(20):
            await pool.submit(trio.sleep, 1)
            assert pool.summary()[0].counts["queued"] <= 3
        await trio.sleep(100)
        await pool.submit(trio.sleep, 1)

    async with open_pool(max_workers=2, max_queued=3) as pool:
        pool.start_producer(produce)
        pool.start_producer(produce)
    assert pool.summary()[0].counts["succeeded"] == 42


@pytest.mark.parametrize("how", ["cancel", "scope", "error"])
async def test_a_cancel_while_a_producer_waits_for_room(autojump_clock, how):
    jobs = []

    async def produce():
        while True:
            jobs.append(await pool.submit(trio.sleep_forever))

    with trio.CancelScope() as scope, suppress(KeyError):
        async with open_pool(max_workers=1, max_queued=2) as pool:
            pool.start_producer(produce)
            await trio.testing.wait_all_tasks_blocked()
            {"cancel": pool.cancel, "scope": scope.cancel, "error": partial({}.pop, 1)}[how]()
    assert [(job.state, job.attempt) for job in jobs] == [("cancelled", 1), *[("cancelled", 0)] * 2]


async def test_a_job_that_is_cancelled_before_its_first_step_never_runs():
    ran = []
    async with open_pool() as pool:
        (await pool.submit(ran.append, 1)).cancel()
    assert ran == []


class Pages:
    """An HTTP server on loopback that never answers for the page it is told to stall on."""

    def __init__(self, stall_on):
        self.stall_on = stall_on
        self.asked, self.stalled, self.hung_up = [], trio.Event(), trio.Event()

    async def start(self, nursery):
        serve = partial(trio.serve_tcp, self._answer, 0, host="127.0.0.1")
        self.port = (await nursery.start(serve))[0].socket.getsockname()[1]

    async def _answer(self, stream):
        self.asked.append(page := int((await stream.receive_some()).split()[1][1:]))
        if page == self.stall_on:
            self.stalled.set()
            assert await stream.receive_some() == b""
            self.hung_up.set()
        else:
            await stream.send_all(b"HTTP/1.0 200 OK\r\n\r\n%d" % (page + 1))

    async def fetch_all(self, between=lambda page: None):
        page = 1
        while True:
            async with await trio.open_tcp_stream("127.0.0.1", self.port) as stream:
                await stream.send_all(b"GET /%d HTTP/1.0\r\n\r\n" % page)
                page = int(b"".join([chunk async for chunk in stream]).split()[-1])
            between(page)


async def test_a_cancel_during_an_http_request_closes_it(nursery):
    await (pages := Pages(stall_on=2)).start(nursery)
    async with open_pool() as pool:
        job = await pool.submit(pages.fetch_all, retries=3)
        await pages.stalled.wait()
        job.cancel()
    await pages.hung_up.wait()
    assert (job.state, pages.asked) == ("cancelled", [1, 2])


async def test_a_cancel_between_pages_asks_for_no_more(nursery):
    await (pages := Pages(stall_on=None)).start(nursery)
    async with open_pool() as pool:
        job = await pool.submit(pages.fetch_all, lambda page: page == 4 and job.cancel())
    assert (job.state, pages.asked) == ("cancelled", [1, 2, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_workers": 0}, "max_workers"),
        ({"project_limits": {"p": 0}}, "limit of p"),
        ({"max_queued": "many"}, "max_queued"),
    ],
)
async def test_bad_limits_are_named(options, message):
    with pytest.raises(BadInput, match=message):
        async with open_pool(**options):
            pass


async def test_importing_the_package_is_light():
    script = "import sys, tuirunner; print({'trio', 'textual', 'sqlite3'} & set(sys.modules))"
    done = await trio.run_process([sys.executable, "-c", script], capture_stdout=True)
    assert done.stdout == b"set()\n"


async def test_an_error_while_a_stopped_job_unwinds_is_still_its_own(autojump_clock):
    async def untidy():
        try:
            await trio.sleep_forever()
        finally:
            raise KeyError("clean-up")

    async def parent():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(untidy)
            nursery.start_soon(trio.sleep_forever)

    async with open_pool() as pool:
        stopped, other = await pool.submit(parent, timeout=1), await pool.submit(trio.sleep, 5)
    assert (stopped.cause, other.state) == ("timeout", "succeeded")


async def test_a_drain_keeps_its_grace_though_its_caller_is_a_producer(autojump_clock):
    jobs = []

    async def produce():
        jobs.append(await pool.submit(trio.sleep, 1000))
        await pool.drain(grace=5)

    async with open_pool() as pool:
        pool.start_producer(produce)
    assert (jobs[0].cause, trio.current_time()) == ("drain", 5)
    await pool.drain()
