"""Jobs with inputs and outputs, on a real runner and real files."""

import os
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.store.simulation import PaperRunner
from tests.support import both_databases, finished, stop_at_once, until, wait_for_output
from tuirunner.runner import files
from tuirunner.store.admin import audit, retention
from tuirunner.store.dispatch.attempts import Result
from tuirunner.store.jobs.verdicts import UpToDate
from tuirunner.store.query import rows
from tuirunner.store.query.verdicts import cases

COPY = {"command": "cat in > out", "inputs": "in", "outputs": "out"}
UP_TO_DATE = "up to date"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("in").write_text("one")


@pytest.fixture
def reads(monkeypatch):
    """The files that the runner has read."""
    seen, real = [], files.Disk._hash
    monkeypatch.setattr(files.Disk, "_hash", lambda *args: (seen.append(args[1]), real(*args))[1])
    return seen


def verdict_on(queue, job_id):
    job = finished(queue, job_id)
    return UP_TO_DATE if job.up_to_date else queue.details(job_id).verdict.why_ran


def submit(queue, **fields):
    [job_id] = queue.submit_many([COPY | fields])
    return job_id


def why(queue, **fields):
    return verdict_on(queue, submit(queue, **fields))


@both_databases
def test_a_job_runs_again_only_for_what_could_change_its_outputs(queue, serve):
    serve()
    assert why(queue) == "no earlier success is known"
    assert why(queue, name="other", priority=3, timeout="1h", tags="x", project="p") == UP_TO_DATE
    fields = {}
    for change, words in (
        ({"command": "cat in >out"}, "its command changed"),
        ({"params": {"lr": "1"}}, "its parameters changed"),
        ({"env": {"TOKEN": "hunter2"}}, "its variables changed"),
        ({"shell": "/bin/../bin/sh"}, "its shell changed"),
        ({"stdin": b"text"}, "its standard input changed"),
        ({"stdin": "in"}, "its standard input changed"),
    ):
        fields |= change
        assert (why(queue, **fields), why(queue, **fields)) == (words, UP_TO_DATE)
    assert "hunter2" not in str(queue._db.query("SELECT * FROM last_runs"))
    assert why(queue, **fields, force=True) == "it was forced"

    before = os.stat("in")
    Path("in").write_text("two")  # of the same size, and then of the same time
    os.utime("in", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert why(queue, **fields) == "input in changed"
    Path("out").write_text("tampered")
    assert why(queue, **fields) == "output out changed"
    os.unlink("out")
    assert why(queue, **fields) == "output out was missing"
    assert why(queue, **fields) == UP_TO_DATE
    assert audit.miscounts(queue._db) == []


@both_databases
def test_it_keeps_the_result_after_the_job_has_gone_and_retry_runs_it(queue, serve, monkeypatch):
    serve()
    scored = {"command": """cat in > out; echo '{"loss": 0.5}'"""}
    first = finished(queue, submit(queue, **scored))
    monkeypatch.setattr(queue._db, "settings", queue.settings._replace(keep=0))
    list(retention.prune(queue._db))
    assert not queue.ids()

    job = finished(queue, submit(queue, **scored))
    assert (job.state, job.why, job.attempt, job.exit_code) == ("succeeded", UP_TO_DATE, 0, 0)
    assert job.result == first.result == {"loss": 0.5}
    assert queue.details(job.id).verdict.kept_from == first.id
    assert next(iter(queue.results(job.id))).run_time > 0
    queue.retry(job.id)
    assert verdict_on(queue, job.id) == "it was retried"
    assert queue.job(job.id).attempt == 1

    monkeypatch.setattr(retention, "LAST_RUNS_KEPT", 0)
    list(retention.prune(queue._db))
    assert queue._db.query("SELECT job FROM last_runs UNION ALL SELECT job FROM verdicts") == []


def test_a_call_that_is_up_to_date_gives_the_value_that_it_returned(queue, serve):
    serve()
    calls = []
    for paths in (("in", "out"), ("in", "out"), ("./in", "out")):
        calls.append(call := queue.options(outputs="out").call("shutil:copy", *paths))
        assert call.result(timeout=60) == "out"
    assert [verdict_on(queue, call.id) for call in calls[1:]] == [UP_TO_DATE, "its command changed"]


def test_an_unchanged_intermediate_file_stops_the_rebuild(queue, serve):
    def build():
        ids = queue.submit_many(
            [
                {"name": "size", "command": "wc -c < in > n", "inputs": "in", "outputs": "n"},
                {"command": "cp n out", "inputs": "n", "outputs": "out", "needs": "size"},
            ]
        )
        return [verdict_on(queue, job_id) for job_id in ids]

    serve()
    build()
    Path("in").write_text("two")
    assert build() == ["input in changed", UP_TO_DATE]
    Path("in").write_text("three")
    assert build() == ["input in changed", "input n changed"]


def test_nothing_doubtful_is_trusted(queue, serve, gate):
    def again(**fields):
        job_id = finished(queue, submit(queue, **fields)).id
        return why(queue, **fields).removeprefix(f"job {job_id} ran it last, and ")

    serve()
    fails_if_told = {"command": "cat in > out; test ! -e fail"}
    why(queue, **fails_if_told)
    Path("fail").touch()
    assert why(queue, **fails_if_told, force=True) == "it was forced"
    assert again(**fails_if_told) == "it did not succeed"

    there_and_back = "cp -p in was; echo x >> in; cat was > out; cp -p was in"
    assert again(command=there_and_back) == "input in changed while it ran"
    assert again(command="true", outputs="never") == "output never was missing when it ended"
    assert again(command="true", inputs="typo") == "input typo was missing"
    os.mkfifo("fifo")
    assert again(command="true", inputs="fifo") == "fifo is neither a file nor a folder"

    slow = {"command": f"cat in > out; echo up; {gate.command}"}
    wait_for_output(queue, job_id := submit(queue, **slow))
    queue.cancel(job_id)
    finished(queue, job_id)
    gate.open()
    assert why(queue, **slow) == f"job {job_id} ran it last, and it did not succeed"


def test_globs_folders_and_jobs_with_no_outputs(queue, serve, write):
    serve()
    write("a", "work/src/a.txt")
    joined = {"command": "cat src/?.txt > src/all.txt; mkdir -p made", "inputs": "src/*.txt"}
    joined |= {"outputs": ["src/all.txt", "made"]}
    why(queue, **joined)
    assert why(queue, **joined) == UP_TO_DATE
    write("b", "work/src/b.txt")
    assert why(queue, **joined) == "input src/b.txt appeared"
    write("stray", "work/made/deep/stray")
    assert why(queue, **joined) == "output made/deep/stray appeared"

    def deploy(version):
        return why(queue, name="deploy", command=f"echo {version}", inputs="src", outputs=[])

    assert [deploy(1), deploy(1), deploy(2), deploy(1)][1:] == [
        UP_TO_DATE,
        *["its command changed"] * 2,
    ]


@both_databases
def test_a_list_resumes_and_no_unchanged_file_is_read_again(queue, serve, reads):
    names = [f"f{number}" for number in range(24)] + ["a[1]", "*", "~", "b, c"]
    for name in names:
        Path(name).write_text(name)

    def run():
        job = {"command": "cat ./{} > ./{}.out", "each": names, "outputs": "{}.out"}
        ids = queue.submit_many([job | {"inputs": ["{}", "in"]}])
        runner = serve(max_workers=2)
        assert queue.wait(ids, timeout=60).ok
        stop_at_once(runner)
        return [name for name, job in zip(names, queue.jobs(ids), strict=True) if job.attempt]

    assert run() == names
    assert sorted(reads) == sorted(["in", *names, *(f"{name}.out" for name in names)])
    reads.clear()
    Path("f9").touch()
    Path("f17").write_text("new")
    assert (run(), sorted(reads)) == (["f17"], ["f17", "f17.out", "f9"])
    reads.clear()
    assert (run(), reads) == ([], [])
    assert audit.miscounts(queue._db) == []


def test_a_job_is_not_judged_before_one_that_is_ahead_of_it_has_run(queue, serve):
    def run(text):
        other = COPY | {"command": "touch first", "inputs": [], "outputs": "first"}
        writer = {"command": f"echo {text} > in", "outputs": "in"}
        ids = queue.submit_many([other, writer, COPY])
        return [verdict_on(queue, job_id) for job_id in ids]

    serve(max_workers=1)
    run("old")
    assert run("new") == [UP_TO_DATE, "its command changed", "input in changed"]


def test_a_slow_check_holds_up_no_other_job_and_can_be_cancelled(queue, serve, monkeypatch):
    os.truncate("in", 2**40)  # it is sparse
    ended, real = threading.Event(), files.Disk._hash

    def noting_the_end(*args):
        try:
            return real(*args)
        finally:
            ended.set()

    monkeypatch.setattr(files.Disk, "_hash", noting_the_end)
    monkeypatch.setattr("tuirunner.runner.workers._A_LONG_CHECK", 0.05)
    serve()
    job_id = submit(queue, command="touch out")
    until(lambda: queue.job(job_id).why == "checking its files")
    assert finished(queue, queue.submit("true")).state == "succeeded"
    queue.cancel(job_id)
    job = finished(queue, job_id)
    assert (job.cause, job.attempt, os.path.exists("out")) == ("user", 0, False)
    assert ended.wait(30)


@pytest.mark.parametrize("ends", ["after adoption", "with its input changed", "with no runner"])
def test_a_job_that_outlives_its_runner(queue, serve, gate, ends):
    slow = {"command": f"cat in > out; echo up; {gate.command}"}
    runner = serve()
    wait_for_output(queue, job_id := submit(queue, **slow))
    until(lambda: queue.details(job_id).verdict.why_ran)
    runner.hand_over("move")
    runner.wait()
    if ends == "with its input changed":
        Path("in").write_text("two")
    if ends != "with no runner":
        serve()
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    if ends == "with no runner":
        serve()
    doubt = {
        "with its input changed": "input in changed while it ran",
        "with no runner": "no runner looked at its files when it ended",
    }.get(ends)
    assert queue.details(job_id).verdict.doubt == doubt
    assert why(queue, **slow) == (f"job {job_id} ran it last, and {doubt}" if doubt else UP_TO_DATE)


def test_a_result_is_kept_from_the_run_that_was_judged(queue):
    """Another job with the same target may end between the verdict and its being stored."""
    with closing(PaperRunner()) as runner:
        first = submit(queue)
        runner.step()
        runner.step(runner.result(first)._replace(result='{"of": "first"}'))
        again, other = submit(queue), submit(queue, command="echo > out")
        runner.step()
        [case] = cases(runner.db, [rows.one(runner.db, again)])
        runner.step(runner.result(other)._replace(result='{"of": "other"}'))
        runner.step(Result(again, 1, None, up_to_date=[UpToDate(case)]))
    assert (queue.job(again).up_to_date, queue.job(again).result) == (True, {"of": "first"})
