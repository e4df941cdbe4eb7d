"""Submitting calls, and waiting for them."""

import asyncio
import concurrent.futures
import functools
import itertools
import json
import operator
import sys
import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

import tuirunner
from tests.store.simulation import PaperRunner
from tests.support import both_databases, output, until, wait_for_output
from tuirunner import BadInput, CallFailed, JobStopped, NoSuchJob, Refused, Selection
from tuirunner.model.calls import MAX_SIZE, arguments_in, call_text, to_json

pytestmark = pytest.mark.usefixtures("tasks")


@both_databases
def test_results_exceptions_and_retries(queue, serve):
    serve()
    given = ["é\0\udcff", None, 1.5, {"a": [True]}]
    call = queue.call("tasks:echo", *given, function="f", **{"a b": 1})
    assert call.result(timeout=30) == [given, {"function": "f", "a b": 1}]
    assert queue.call(operator.add, 1, 2).result(30) == 3
    assert queue.call(functools.partial(json.dumps, indent=0), [1]).result(30) == "[\n1\n]"
    assert queue.call("tasks:run", "sys.exit(0)").result(30) is None
    assert queue.call("tasks:square", 0).result(30) == 0

    failing = queue.call("tasks:refuse", "80: too wide\nby far")
    with pytest.raises(CallFailed, match=r"raised tasks\.TooLarge: 80: too wide") as raised:
        failing.result(30)
    assert (raised.value.type, raised.value.message) == ("tasks.TooLarge", "80: too wide\nby far")
    lines = output(queue, failing.id).decode().splitlines()
    assert (lines[0], lines[1][-9:]) == ("Traceback (most recent call last):", "in refuse")

    retried = queue.options(retries=1, backoff=0, project="web").call("tasks:fail_once")
    after = queue.options(needs=[retried]).call("tasks:square", 3)
    assert (after.result(30), retried.result(0)) == (9, "second time")
    with tuirunner.connect(read_only=True) as other:
        assert other.get_call(retried.id).result(0) == other.job(retried.id).result


def test_async_functions_run_in_their_own_library(queue, serve):
    serve()
    for name in ("tasks:with_asyncio", "tasks:with_trio", "tasks:with_asyncio"):
        assert queue.call(name, [1]).result(30) == [1]


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("result = {1}", "TypeError: the call's result is not JSON: .* set"),
        ("result = float('nan')", "result is not JSON"),
        (f"result = 'é' * {MAX_SIZE // 2}", "larger than the limit of 1,000,000 bytes"),
        ("result = []\nfor _ in range(100): result = [result]", "nested past 100"),
    ],
)
def test_a_result_that_cannot_be_stored_fails_the_call(queue, serve, code, problem):
    serve()
    with pytest.raises(CallFailed, match=problem):
        queue.call("tasks:run", code).result(30)


def test_the_largest_arguments_and_result_get_through(queue, serve):
    serve()
    text = "\U0001f600" * (MAX_SIZE // 4 - 10)
    assert queue.call("tasks:echo", text).result(30) == [[text], {}]


def test_what_cannot_be_imported_or_encoded_is_refused(queue):
    def inner():
        pass

    scope = {"__name__": "__main__"}
    exec("def main(): pass", scope)
    shared = ["x" * 1000]
    for _ in range(50):
        shared = [shared, shared]
    (circle := []).append(circle)
    for call, problem in (
        ((lambda: 1,), "a lambda cannot be imported: write it with def"),
        ((inner,), "inside another cannot be imported"),
        ((scope["main"],), "move it to a module"),
        (("__main__:main",), "move it to a module"),
        ((json.JSONDecoder().decode,), "would not give"),
        (("tasks.square",), "such as tasks:square"),
        (("app/tasks.py:square",), "such as app.tasks:square"),
        (("tasks.py:square",), "such as tasks:square"),
        (("no_such_module:f",), "no module named no_such_module"),
        (("json:dumsp",), "json has no dumsp; did you mean"),
        (("tasks:echo", {1}), r"set, not JSON: pass sorted\(value\)"),
        (("tasks:echo", [Path("a")]), r"pass str\(path\)"),
        (("tasks:echo", {1: 2}), "would turn the key 1 into text"),
        (("tasks:echo", float("inf")), "JSON has no nan, inf"),
        (("tasks:echo", "é" * (MAX_SIZE // 2)), "larger than the limit"),
        (("tasks:echo", shared), "larger than the limit"),
        (("tasks:echo", circle), "holds itself"),
    ):
        with pytest.raises(BadInput, match=problem):
            queue.call(*call)
    for fields in ({"retrys": 1}, {"command": "true"}, {"each": [1]}):
        with pytest.raises(BadInput, match=next(iter(fields))):
            queue.options(**fields)
    assert queue.count() == 0
    assert queue.options(python="python3").call("only_there:f").job().state == "queued"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a=", )(\\'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("a=,"), inner),
    max_leaves=5,
)


@given(st.lists(JSON), st.dictionaries(st.sampled_from(["true", "é"]) | st.text('a_=,"1'), JSON))
def test_the_arguments_are_read_back_from_a_calls_text(args, kwargs):
    arguments = to_json(args), to_json(kwargs)
    assert arguments_in(call_text("m:f", *arguments)) == arguments


def test_a_wait_ends_for_each_reason(queue):
    call = queue.call("tasks:square", 2)
    with pytest.raises(TimeoutError):
        call.result(0.01)
    assert (call.done(), call.cancel("no need"), call.cancel()) == (False, True, False)
    with pytest.raises(JobStopped, match="cause user: no need"):
        call.result()
    queue.discard(call.id)
    with pytest.raises(NoSuchJob):
        call.result()
    with pytest.raises(NoSuchJob):
        queue.get_call(2**70)

    left = queue.executor().submit("tasks:square", 2)
    queue.close()
    assert isinstance(left.exception(30), Refused)


@pytest.mark.parametrize("library", [trio, asyncio], ids=lambda library: library.__name__)
def test_awaiting_leaves_the_loop_free(queue, serve, gate, library):
    serve()
    call = queue.call("tasks:wait_for", gate.path)

    async def open_later():
        await library.sleep(0.02)
        gate.open()

    async def main():
        if library is trio:
            with trio.move_on_after(0.01):
                await call
            async with trio.open_nursery() as nursery:
                nursery.start_soon(open_later)
                found = await call
        else:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call, 0.01)
            found, _ = await asyncio.gather(call, open_later())
        with pytest.raises(CallFailed):
            await queue.call("tasks:refuse", "")
        return found

    assert (trio.run(main) if library is trio else asyncio.run(main())) == call.result(0)


@both_databases
def test_an_executor_follows_concurrent_futures(queue, serve, gate):
    serve(max_workers=1)
    with queue.executor(project="web") as executor:
        assert isinstance(executor, concurrent.futures.Executor)
        running = executor.submit("tasks:wait_for", gate.path)
        unwanted, failing = (executor.submit("tasks:refuse", "no") for _ in range(2))
        wait_for_output(queue, running.id)
        assert (running.running(), running.cancel()) == (True, False)
        assert (unwanted.running(), unwanted.cancel(), unwanted.cancelled()) == (False, True, True)
        gate.open()
        futures = [running, unwanted, failing]
        assert list(concurrent.futures.as_completed(futures, 30))[-1] in futures
        assert failing.exception().type == "tasks.TooLarge"
        assert list(executor.map("tasks:echo", "ab", range(5))) == [[["a", 0], {}], [["b", 1], {}]]
        last = executor.submit("tasks:square", 3)
    assert last.result(0) == 9
    assert queue.job(unwanted.id).attempt == 0
    assert {(job.project, job.spec.group) for job in queue.jobs()} == {("web", str(running.id))}
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit("tasks:square", 3)


def test_map_streams(queue, serve):
    serve(max_workers=2)
    with queue.executor() as executor:
        results = executor.map("tasks:square", itertools.count(), buffersize=8)
        assert list(itertools.islice(results, 50)) == [n * n for n in range(50)]
        results.close()
    assert queue.count() <= 58

    with queue.executor() as executor:
        results = executor.map("tasks:square", [1, 2, {3}, 4])
        assert (next(results), next(results)) == (1, 4)
        with pytest.raises(BadInput, match="set"):
            next(results)
        with pytest.raises(BadInput, match="set"):
            executor.map("tasks:square", [{1}])

    with queue.executor(project="unread") as executor:
        executor.map("tasks:square", range(30), buffersize=4)
    assert queue.count(Selection(projects=("unread",), states=("succeeded",))) == 30


def test_what_is_no_longer_wanted_is_cancelled(queue):
    with queue.executor() as executor, pytest.raises(TimeoutError):
        next(executor.map("tasks:square", range(5), timeout=0.01))
    executor = queue.executor()
    future = executor.submit("tasks:square", 1)
    executor.shutdown(cancel_futures=True)
    assert future.cancelled()
    assert [job.state for job in queue.jobs()] == ["cancelled"] * 6


def test_many_futures_share_one_thread(queue):
    before = set(threading.enumerate())
    executor = queue.executor()
    futures = [executor.submit("tasks:square", n) for n in range(20)]
    [thread] = set(threading.enumerate()) - before
    queue.cancel(tuirunner.ALL)
    assert {type(future.exception(30)) for future in futures} == {JobStopped}
    until(lambda: not thread.is_alive())


def test_a_call_joins_the_callers_transaction(on_postgres, queue, serve):
    serve()
    with psycopg.connect(on_postgres) as connection:
        caller = queue.options(connection=connection)
        undone = caller.call("tasks:square", 2)
        connection.rollback()
        call = caller.call("tasks:square", 3)
        with pytest.raises(NoSuchJob, match="has not been committed"):
            call.result(0)
    assert call.result(30) == 9
    assert undone.id not in queue.ids()


def test_a_programs_calls_import_as_it_does(queue, serve, tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "beside_the_script.py").write_text("import sys\nf = lambda: sys.executable")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    serve()
    fields = {"call": "beside_the_script:f", "cwd": "/"}
    queue.schedule("nightly", every="1d", **fields)
    ids = [queue.submit(**fields), *queue.submit_many([fields]), queue.run_schedule("nightly")]
    assert [queue.get_call(job_id).result(30) for job_id in ids] == [sys.executable] * 3


def test_a_call_or_a_future_goes_wherever_an_id_does(queue):
    call = queue.call("tasks:square", 2)
    executor = queue.executor(group="g", needs=(each for each in [call]))
    futures = [executor.submit("tasks:square", n) for n in (3, 4)]
    last = queue.submit("true", needs=futures, after=call)
    assert [spec.needs for _, spec in queue.specs([*futures, last])] == [(1,), (1,), (2, 3)]
    assert list(queue.ids([call, "@g"])) == [1, 2, 3]
    assert list(queue.cancel(call).ids) == [1]
    with pytest.raises(BadInput, match="expected a job's id"):
        queue.ids([1, None])


def test_a_limit_that_would_hold_only_one_job_is_refused(queue):
    with pytest.raises(BadInput, match="give `group` too"):
        queue.submit("true", group_limit=2)
    with pytest.raises(BadInput, match="give `group` too"):
        queue.options(group_limit=2).call("tasks:square", 2)


def test_the_calls_of_a_named_map_are_each_remembered(queue, serve):
    serve()
    for _ in range(2):
        with queue.executor(name="negate", inputs="tasks.py") as executor:
            assert list(executor.map("operator:neg", range(3))) == [0, -1, -2]
    assert [job.up_to_date for job in queue.jobs()] == [False] * 3 + [True] * 3


def test_a_wait_that_times_out_says_what_the_call_waits_for(queue):
    call = queue.options(gpus=3).call("tasks:square", 2)
    with pytest.raises(TimeoutError, match="job 1 is still waiting for a runner"):
        call.result(0)
    with closing(PaperRunner()), pytest.raises(TimeoutError, match="blocked: needs 3 GPUs"):
        call.result(0)


def test_a_call_gets_its_own_cards_and_threads(queue, serve):
    serve(gpu_devices="2,3", total_cpus=4)

    def seen(name, **fields):
        return queue.options(**fields).call("os:getenv", name).result(30)

    assert [seen("CUDA_VISIBLE_DEVICES", gpus=n) for n in (2, 0.5, 0)] == ["2,3", "2", ""]
    assert [seen("TUIRUNNER_JOB_CPUS", cpus=n) for n in (2.5, None)] == ["3", None]
