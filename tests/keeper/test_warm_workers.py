"""The workers that make calls: when they are kept, replaced and stopped."""

import ast
import os
import py_compile
import signal
import sys
import venv
from pathlib import Path

import psutil
import pytest

from tests.support import alive, finished, keepers_of, output, until, wait_for_output
from tuirunner import CallFailed, JobStopped
from tuirunner.keeper import worker_program

pytestmark = pytest.mark.usefixtures("tasks")

START_SLEEP = "import subprocess; result = subprocess.Popen(['sleep', '999']).pid"


def run(queue, code, **fields):
    return queue.options(**fields).call("tasks:run", code).result(30)


def pid(queue, **fields):
    return queue.options(**fields).call("tasks:pid").result(30)


def test_one_worker_makes_many_calls_each_with_its_own_log_and_surroundings(queue, serve):
    serve()
    calls = [queue.options(key="k").call("tasks:pid", text) for text in ("one", "two")]
    assert len({call.result(30) for call in calls}) == 1
    assert [sorted(output(queue, call.id).split()) for call in calls] == [
        [b"ONE", b"one"],
        [b"TWO", b"two"],
    ]
    look = "result = [os.getpid(), os.getcwd(), os.umask(0o77), dict(os.environ)]; print('seen')"
    before = run(queue, look)
    run(queue, "os.chdir('/'); os.environ['NEW'] = '1'; del os.environ['PATH']; sys.stdout = None")
    call = queue.call("tasks:run", look)
    after = call.result(30)
    assert (before[:3], output(queue, call.id)) == (after[:3], b"seen\n")
    assert before[:2] == [calls[0].result(), os.getcwd()]
    changed = {name for name, _ in before[3].items() ^ after[3].items()}
    assert changed == {"TUIRUNNER_JOB_ID", "TUIRUNNER_MARKER"}
    assert after[3]["TUIRUNNER_JOB_ID"] == str(call.id)
    assert after[3].keys().isdisjoint({"TUIRUNNER_KEY_SLOT", worker_program.PROGRAM})
    assert run(queue, "result = os.environ['A']", env={"A": "1"}) == "1"


def test_what_an_import_sets_up_is_kept_for_that_module_alone(queue, serve):
    Path("app.py").write_text("import os\nos.environ['A'] = 'set'\nf = lambda: os.getenv('A')")
    serve()
    assert [queue.call("app:f").result(30) for _ in range(2)] == ["set", "set"]
    assert run(queue, "result = os.getenv('A')") is None


def test_no_result_comes_from_old_code(queue, serve):
    Path("app.py").write_text("def f():\n    import helper\n    return helper.VALUE")
    serve()
    for value in range(3):
        # With the same size and second as before, Python would trust the old bytecode.
        Path("helper.py").write_text(f"VALUE = {value}")
        assert [queue.call("app:f").result(30) for _ in range(2)] == [value, value]
        py_compile.compile("helper.py")
    Path("app.py").write_text("def f(:")
    with pytest.raises(CallFailed, match="SyntaxError"):
        queue.call("app:f").result(30)
    Path("app.py").write_text("def f(): return 'mended'")
    assert queue.call("app:f").result(30) == "mended"


def test_a_cancel_a_timeout_and_a_crash_each_take_one_worker(queue, serve, gate):
    serve()
    bystander = queue.call("tasks:wait_for", gate.path)
    wait_for_output(queue, bystander.id)
    hang = f"{START_SLEEP}; print(os.getpid(), result); "
    for code, fields, cause in (
        (hang + "time.sleep(999)", {}, "user"),
        (hang + "time.sleep(999)", {"timeout": 0.3}, "timeout"),
        (hang + "os.kill(os.getpid(), 15)", {}, "signal"),
        (hang + "os._exit(3)", {}, "exit"),
    ):
        warm = run(queue, "import subprocess; result = os.getpid()")
        call = queue.options(**fields).call("tasks:run", code)
        pids = list(map(int, wait_for_output(queue, call.id)))
        if cause == "user":
            assert queue.usage([call.id])[call.id].processes == 2
            call.cancel()
        with pytest.raises(JobStopped, match=f"cause {cause}"):
            call.result(30)
        assert (pids[0], any(map(alive, pids))) == (warm, False)
    with pytest.raises(JobStopped, match="exited before the function had returned"):
        run(queue, "os._exit(0)")
    gate.open()
    assert alive(bystander.result(30))


def test_what_a_call_leaves_running_is_treated_as_a_commands_is(queue, serve):
    serve()
    warm = pid(queue)
    run(queue, "os.system('true')")
    assert pid(queue) == warm
    assert not alive(run(queue, START_SLEEP, background="stop"))
    for code in (
        "os.system('(sleep 0.1; echo late) &')",
        "import threading; threading.Timer(0.1, print, ['late']).start()",
    ):
        call = queue.call("tasks:run", code)
        assert (call.result(30), output(queue, call.id)) == (None, b"late\n")
    call = queue.call("tasks:run", f"{START_SLEEP}; print(result); 1 / 0")
    assert finished(queue, call.id).why == "ZeroDivisionError: division by zero"
    assert not alive(int(output(queue, call.id).split()[0]))


def test_a_frozen_call_goes_on_when_it_is_thawed(queue, serve, gate):
    serve()
    warm = psutil.Process(pid(queue))
    call = queue.call("tasks:wait_for", gate.path)
    wait_for_output(queue, call.id)
    queue.freeze(call.id)
    until(lambda: warm.status() == psutil.STATUS_STOPPED)
    gate.open()
    assert pid(queue) != warm.pid
    queue.thaw(call.id)
    assert call.result(30) == warm.pid


def test_some_calls_get_a_worker_that_ends_with_them(queue, serve):
    serve()
    warm = pid(queue)
    own = pid(queue, memory="200MB")
    assert (own != warm, alive(own), pid(queue)) == (True, False, warm)
    assert run(queue, "result = sys.stdin.read()", stdin=b"given") == "given"
    assert run(queue, "result = sys.stdin.read()") == ""
    typed_into = queue.options(interactive=True).call("tasks:run", "print(); result = input()")
    wait_for_output(queue, typed_into.id)
    queue.send(typed_into.id, "yes")
    assert typed_into.result(30) == "yes"


def test_a_worker_is_retired_when_large_or_idle(queue, serve, keeper_fault):
    keeper_fault(
        "from tuirunner.keeper import call, warm_workers\n"
        "call.MOST_GROWTH, warm_workers.MOST_IDLE_TIME = 20e6, 0.2"
    )
    serve()
    assert not alive(run(queue, "sys.kept = b'x' * 60_000_000; result = os.getpid()"))
    idle = pid(queue)
    until(lambda: not alive(idle))


def test_a_drain_leaves_no_worker_though_the_runner_stays(queue, serve):
    serve(stay=True, kill_grace=0.1)
    quiet = queue.call(os.getpid).result(30)
    stubborn = run(queue, "import atexit; atexit.register(time.sleep, 999); result = os.getpid()")
    assert queue.wait_drained(queue.drain())
    assert (alive(quiet), alive(stubborn)) == (False, False)


def test_a_call_outlives_its_runner_and_idle_workers_do_not(queue, serve, gate):
    first = serve()
    call = queue.call("tasks:wait_for", gate.path)
    [busy] = map(int, wait_for_output(queue, call.id))
    idle = pid(queue)
    first.hand_over("restart")
    assert first.wait(30)
    until(lambda: not alive(idle))
    serve()
    gate.open()
    assert (call.result(30), output(queue, call.id)) == (busy, b"%d\nend\n" % busy)
    until(lambda: not alive(busy))


def test_a_later_call_of_a_worker_is_found_when_its_keeper_and_runner_die(
    queue, serve, serve_process, home, gate
):
    runner = serve_process()
    warm = pid(queue)
    call = queue.call("tasks:wait_for", gate.path)
    assert wait_for_output(queue, call.id) == [str(warm)]
    [keeper] = keepers_of(home)
    runner.send_signal(signal.SIGSTOP)
    keeper.kill()
    runner.kill()
    runner.wait()
    serve()
    assert (finished(queue, call.id).cause, alive(warm)) == ("lost", False)


def test_the_interpreter_needs_no_tuirunner(queue, serve, tmp_path):
    """OTHER_PYTHON may name any CPython from 3.6 on."""
    if not (python := os.environ.get("OTHER_PYTHON")):
        venv.create(tmp_path / "bare", symlinks=True)
        python = str(tmp_path / "bare" / "bin" / "python")
    Path("json.py").write_text("raise SystemExit('it is not the standard module')")
    serve()
    caller = queue.options(python=python, python_path=["."])
    code = "import importlib.util as u; result = [sys.executable, u.find_spec('tuirunner'), 'é']"
    assert caller.call("tasks:run", code).result(30) == [python, None, "é"]
    assert python != sys.executable
    assert caller.call("tasks:with_asyncio", 1).result(30) == 1
    with pytest.raises(CallFailed, match="TooLarge: é"):
        caller.call("tasks:refuse", "é").result(30)
    with pytest.raises(JobStopped, match="/no/python: No such file"):
        pid(queue, python="/no/python")
    ast.parse(Path(worker_program.__file__).read_text(encoding="ascii"), feature_version=(3, 6))
