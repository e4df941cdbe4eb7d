"""Running part of a pipeline, and changing one's mind about it."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import both_databases, finished, output, wait_for_output
from tuirunner.config.bundled import bundled
from tuirunner.store.admin import audit

GRAPH = """
[[job]]
name = "fetch"
command = "echo fetch"
[[job]]
name = "part-{n}"
matrix = { n = "1..2" }
command = "echo part {n}"
group = "parts"
needs = ["fetch"]
[[job]]
name = "lint"
command = "echo lint"
[[job]]
name = "pack"
command = "echo pack"
needs = ["@parts"]
after = ["lint"]
[[job]]
name = "ship"
command = "echo ship"
needs = ["pack"]
"""
SCHEDULE = '[[schedule]]\nname = "nightly"\nevery = "1d"\ncommand = "true"\n'


def ran(queue):
    return {job.name for job in queue.jobs() if job.attempt}


@pytest.mark.skipif(not shutil.which("cc"), reason="the sample needs a C compiler")
def test_the_sample_build_reruns_only_what_changed(call, queue, serve, folder):
    def build(*options):
        queue.discard(queue.ids())
        return call("run", *options, "build.toml").err

    shutil.copytree(os.path.join(bundled("sample_jobs"), "c-build"), folder, dirs_exist_ok=True)
    serve()
    build()
    assert len(ran(queue)) == 5
    with open("primes.c", "a") as source:
        source.write("/* a comment */\n")
    assert "; 4 were up to date." in build()
    assert ran(queue) == {"compile-primes"}
    assert "Why it ran input primes.c changed" in call("show", "compile-primes").out
    test = call("show", "test", "--json").json
    assert (test["up_to_date"], test["result"]) == (True, {"below": 100000, "primes": 9592})
    build("--force", "--only", "compile-main")
    assert ran(queue) == {"compile-main"}


def test_a_list_is_resumed_from_the_command_line(call, queue, serve):
    def add(*options):
        words = ("--each", "-", "--input", "{}", "--output", "{}.out", *options, "cp {} {}.out")
        ids = call("add", "--wait", *words, stdin=b"a\nb\n", status=None).ids
        return [(job.state, job.up_to_date) for job in queue.jobs(ids)]

    serve()
    Path("a").touch()
    assert add() == [("succeeded", False), ("failed", False)]
    Path("b").touch()
    assert add() == [("succeeded", True), ("succeeded", False)]
    assert "up to date" in call("list", "--all").out
    assert "Job 1 last ran it" in call("logs", 3).err
    followed = [call("add", "--follow", "--output", "c", "echo hi | tee c") for _ in range(2)]
    assert [(each.out, "was up to date" in each.err) for each in followed] == [
        ("hi\n", False),
        ("", True),
    ]
    assert add("--force") == [("succeeded", False)] * 2
    [job_id] = call("add", "--each", "-", "--batch", 2, "--input", "{}", "ls", stdin=b"a\n*\n").ids
    assert queue.job(job_id).spec.inputs == ("a", "[*]")


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        (["pack"], "fetch, part 1, part 2, pack"),
        (["part-2", "lint"], "fetch, part 2, lint"),
        (["part-{n}"], "fetch, part 1, part 2"),
        (["@parts"], "fetch, part 1, part 2"),
    ],
)
def test_only_takes_a_job_and_what_it_needs(call, write, only, expected):
    printed = call("run", "-n", *(f"--only={name}" for name in only), write(GRAPH)).out
    assert printed.replace("echo ", "").replace("\n", ", ") == f"{expected}, "


def test_only_leaves_schedules_alone_and_names_a_slip(call, queue, write):
    path = write(GRAPH + SCHEDULE)
    assert "no job is named 'pakc'" in call("run", "--only", "pakc", path, status=2).err
    ids = queue.submit_file(path, only=["pack", "lint"])
    assert queue.details(max(ids)).job.spec.after == (max(ids) - 1,)
    assert (len(ids), queue.schedules()) == (5, [])


@both_databases
def test_retry_takes_what_is_downstream_through_groups_and_in_order(call, queue, serve, write):
    serve()
    ids = queue.submit_file(write(GRAPH))
    assert queue.wait(ids, timeout=60).ok
    assert len(call("retry", "part-1", "--downstream", "--dry-run").ids) == 3
    call("retry", "part-1", "--downstream")
    assert queue.wait(ids, timeout=60).ok
    part, pack, ship = again = [job for job in queue.jobs() if job.attempt == 2]
    assert [job.name for job in again] == ["part-1", "pack", "ship"]
    assert part.finished_at <= pack.started_at <= pack.finished_at <= ship.started_at


def test_retry_can_take_the_present_environment(call, queue, serve, monkeypatch):
    def printed(*options):
        call("retry", job_id, *options)
        return output(queue, finished(queue, job_id).id)

    serve()
    monkeypatch.setenv("WORD", "old")
    job_id = finished(queue, queue.submit("echo $WORD $OWN", env={"OWN": "own"})).id
    monkeypatch.setenv("WORD", "new")
    assert [printed(), printed("--fresh-env")] == [b"old own\n", b"new own\n"]
    assert audit.miscounts(queue._db) == []


@both_databases
def test_set_changes_many_jobs(call, queue, folder):
    def spec(job_id):
        return queue.details(job_id).job.spec

    ids = queue.submit_many([{"command": "x", "env": {"A": "1"}, "key": "k", "delay": "1d"}] * 3)
    settings = ("timeout=2h", "env=B=x y", "tag=a", "Tags=b", "key=", "hold=true", "cwd=sub")
    assert "Changed 2 jobs" in call("edit", "1-2", *(f"--set={each}" for each in settings)).err
    expected = {"timeout": 7200, "env": (("A", "1"), ("B", "x y")), "tags": ("a", "b"), "key": None}
    assert spec(2) == spec(3)._replace(**expected, hold=True, cwd=str(folder / "sub"))
    assert call("edit", "--tag", "a", "--set", "project=p", "-n").ids == [1, 2]
    call("edit", "1-2", "--set", "needs=3", "--set", "group=g", "--set", "group-limit=1")
    assert (spec(1).needs, queue.job(1).project) == ((3,), "default")

    before = [spec(job_id) for job_id in ids]
    for words, status, said in (
        (("--all", "--set", "timeot=1h"), 2, "--set timeot: unknown key; did you mean"),
        (("--all", "--set", "timeout=soon"), 2, "--set timeout: "),
        (("--all", "--set", "timeout"), 2, "FIELD=VALUE"),
        (("--all", "--set", "matrix=a=1"), 2, "--set matrix: "),
        (("--all", "--set", "after=3"), 2, "cannot wait for job 3"),
        ((3, "--set", "needs=@g"), 2, "job 3 cannot wait for @g"),
        ((1, "--set", "on_conflict=skip"), 1, "job 1 cannot be given that: on_conflict"),
        (("--set", "timeout=1h"), 2, "needs job ids"),
        ((1, 2), 2, "--set to change many"),
    ):
        assert said in call("edit", *words, status=status).err
    assert [spec(job_id) for job_id in ids] == before
    call("edit", 1, "--set", "needs=")
    assert (spec(1).needs, audit.miscounts(queue._db)) == ((), [])


def test_a_running_jobs_timeout_changes_whoever_has_the_job(call, queue, serve, gate):
    runner = serve(max_workers=4)
    command = f"echo up; {gate.command}"
    lifted, here, orphaned, adopted = ids = [
        queue.submit(command, timeout=timeout) for timeout in ("1h", "none", "1h", "1h")
    ]
    for job_id in ids:
        wait_for_output(queue, job_id)
    assert "only its timeout" in call("edit", here, "--set", "retries=1", status=1).err
    call("edit", lifted, "--set", "timeout=none")

    def times_out(job_id):
        call("edit", job_id, "--set", "timeout=0.01s")
        assert finished(queue, job_id).why == "timed out after 10ms"

    times_out(here)
    runner.hand_over("move")
    runner.wait()
    times_out(orphaned)
    serve()
    times_out(adopted)
    gate.open()
    assert finished(queue, lifted).state == "succeeded"
