"""`list`, `show`, `status` and `summary`."""

import json
from datetime import datetime

import pytest
from rich.cells import cell_len

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, until
from tuirunner.model.states import STATES

JOB_KEYS = """id name project command priority state reason cause message exit_code attempt runner
    submitted_at due_at started_at finished_at""".split()  # noqa: SIM905


@pytest.fixture
def mixed(queue, serve):
    """1 succeeded, 2 failed, 3 held, 4 needs 3 and 5 is due later."""
    serve(max_workers=3)
    queue.submit("true", project="web", tags=["a", "b"])
    queue.submit("echo boom; exit 3", project="web", name="Breaks", tags=["a"])
    queue.wait()
    queue.submit(
        ["echo", "a b"], project="api", hold=True, priority="high", env={"TOKEN": "s3cret"}
    )
    queue.submit("true", project="api", needs=[3])
    queue.submit("true", project="api", delay="1h")


def test_a_job_as_json(call, mixed):
    jobs = call("list", "--json").json
    assert [(job["id"], job["state"], job["reason"], job["cause"]) for job in jobs] == [
        (1, "succeeded", None, None),
        (2, "failed", None, "exit"),
        (3, "blocked", "held", None),
        (4, "blocked", "needs", None),
        (5, "scheduled", None, None),
    ]
    assert set(JOB_KEYS) <= jobs[0].keys()
    assert (jobs[1]["exit_code"], jobs[1]["attempt"], jobs[1]["name"]) == (3, 1, "Breaks")
    assert (jobs[2]["command"], jobs[2]["priority"], jobs[2]["started_at"]) == (
        ["echo", "a b"],
        10,
        None,
    )
    due, submitted = (datetime.fromisoformat(jobs[4][key]) for key in ("due_at", "submitted_at"))
    assert (due - submitted).total_seconds() == pytest.approx(3600)
    assert due.tzinfo is not None


def test_selections(call, mixed):
    for selection, ids in {
        "2 4-9": [2, 4, 5],
        "last 1": [1, 5],
        "--all --limit 2": [1, 2],
        "--order newest --limit 2": [5, 4],
        "-p web --project api --state FAILED,scheduled": [2, 5],
        "--cause exit": [2],
        "--tag a --tag b": [1],
        "--match breaks": [2],
        "1-3 --since 1h -p api": [3],
        "--since 0": [],
    }.items():
        assert call("list", "--ids", *selection.split()).ids == ids, selection


def test_an_empty_store(call):
    assert call("list", "--json") == (0, "[]\n", "")
    assert call("list") == (0, "", "No jobs. `tuirunner add COMMAND` queues one.\n")
    assert call("summary", "--json").json == {"projects": []}
    status = call("status", "--json")
    assert (status.json["runners"], status.json["projects"]) == ([], [])
    assert "serve --detach" in status.err


def test_an_unknown_id_is_one_line(call):
    for verb in ("show", "list", "logs", "wait", "cancel", "front", "edit", "export"):
        assert call(verb, 9, status=1) == (1, "", "tuirunner: there is no job 9\n")
    assert call("logs", "--follow", 9, status=1).err == "tuirunner: there is no job 9\n"


def test_show(call, mixed):
    (attempt,) = call("show", 2, "--json").json["attempts"]
    assert (attempt["attempt"], attempt["state"], attempt["exit_code"]) == (1, "failed", 3)
    assert "failed: exit 3" in call("show", 2).out
    waiting = call("show", 4).out
    assert "needs 3" in waiting
    assert "echo 'a b'" in waiting.partition("Waits for")[2]


def test_no_view_holds_an_environment(call, queue, monkeypatch):
    monkeypatch.setenv("INHERITED", "s3cret")
    call("add", "-e", "OWN=s3cret", "true")
    call("schedule", "add", "x", "--every", "1h", "-e", "OWN=s3cret", "true")
    for line in ("list", "show 1", "status", "summary", "schedule list"):
        assert "s3cret" not in call(*line.split()).out + call(*line.split(), "--json").out
    assert "s3cret" not in call("metrics").out + call("events").out
    assert "INHERITED" not in call("export", 1).out


def test_status(call, mixed, queue):
    queue.set_limit(2, project="web")
    queue.pause("web")
    status = call("status", "--json").json
    (runner,) = status["runners"]
    assert (runner["state"], runner["max_workers"]) == ("running", 3)
    none = dict.fromkeys(STATES, 0)
    assert status["projects"] == [
        {"name": "api", "limit": 3, "paused": False, **none, "blocked": 2, "scheduled": 1},
        {"name": "web", "limit": 2, "paused": True, **none, "succeeded": 1, "failed": 1},
    ]
    rows = [line.split() for line in call("status").out.splitlines()]
    assert ["web", "0/2", "0", "0", "0", "1", "1", "paused"] in rows
    assert ["all", "0/3", "0", "2", "1", "1", "1"] in rows


def test_summary(call, mixed):
    (web,) = call("summary", "-p", "web", "--json").json["projects"]
    assert (web["limit"], web["succeeded"], web["failed"], web["causes"]) == (3, 1, 1, {"exit": 1})
    assert web["run"]["longest"] >= web["run"]["mean"] > 0
    assert [(error["id"], error["last_line"]) for error in web["errors"]] == [(2, "boom")]
    error = "✗ Job 2 (Breaks) of web: exit 3\n  $ echo boom; exit 3\n  | boom\n"
    assert call("summary").out.endswith(error)


def test_text_from_jobs_is_shown_as_typed_and_columns_stay_aligned(call, queue):
    names = ["[/", "[red]x", ":smile:", "日本語のテスト", "é\x1b[2J\x07\nx"]
    for name in names:
        queue.submit("true", name=name, project=name, hold=True)
    lines = call("list").out.splitlines()[1:]
    assert all(line.count(name) == 2 for name, line in zip(names[:4], lines, strict=False))
    assert len({cell_len(line[: line.rindex("held")]) for line in lines}) == 1
    for line in ("list", "status", "summary", "show 5", "limit", "metrics"):
        assert call(*line.split()).out.replace("\n", "").isprintable(), line


def test_markup_in_a_command_or_its_output_is_shown_as_typed(call, serve, folder):
    serve()
    text = "[/ [red] [INFO] :smile: 日本"
    command = f"echo '{text}'; false"
    (folder / "jobs.jsonl").write_text(json.dumps(command))
    ran = call("run", "jobs.jsonl", status=1)
    assert command in ran.err
    assert f"| {text}\n" in ran.err
    assert f"$ {command}\n  | {text}\n" in call("summary").out
    assert command in call("list").out
    assert command in call("show", 1).out


def test_a_terminal_gets_a_coloured_page_that_fits_with_running_jobs_first(serve, queue, gate):
    queue.submit_many([{"command": "echo " + "長" * 200, "hold": True}] * 99)
    queue.submit(gate.command)
    serve()
    until(lambda: queue.job(100).state == "running")
    with Terminal([*TUIRUNNER, "list"]) as terminal:
        lines = terminal.finish().splitlines()
    with Terminal([*TUIRUNNER, "list"], env={"NO_COLOR": "1"}) as colourless:
        colourless.finish()
    gate.open()
    assert [line.split()[0] for line in lines] == ["ID", "100", *map(str, range(1, 20)), "and"]
    assert lines[-1].startswith("and 80 more")
    assert b"\x1b[" in terminal.raw
    assert b"\x1b" not in colourless.raw


def test_a_pipe_gets_every_job_whole(call, queue):
    queue.submit_many([f"echo {'x' * 300}"] * 1500)
    lines = call("list").out.splitlines()
    assert len(lines) == 1501
    assert "x" * 300 in lines[-1]


def test_an_ascii_terminal_gets_ascii(cli, queue):
    queue.submit("true", name="café")
    assert "o queued  caf?" in cli("list", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_a_closed_pipe_ends_quietly(start, queue):
    queue.submit_many(["true"] * 2000)
    listing = start("list", "--json")
    listing.stdout.close()
    assert (listing.wait(), listing.stderr.read()) == (141, "")


def test_a_full_standard_output_is_an_error(start, queue):
    try:
        full = open("/dev/full", "w")  # noqa: SIM115
    except OSError:
        pytest.skip("this system has no /dev/full")
    with full:
        listing = start("list", "--json", stdout=full)
    assert (listing.wait(), listing.stderr.read()) == (1, "tuirunner: No space left on device\n")


def test_a_sorted_list_for_a_script_is_whole_or_refused(call, queue, monkeypatch):
    queue.submit_many(["true"] * 1200)
    assert call("list", "--ids", "--order", "newest").ids == list(range(1200, 0, -1))
    monkeypatch.setattr("tuirunner.cli.verbs.list_jobs.MAX_SORTED", 1000)
    refused = call("list", "--json", "--order", "newest", status=1)
    assert (refused.out, "give --limit" in refused.err) == ("", True)
    assert len(call("list", "--ids", "--order", "newest", "--limit", 1100).ids) == 1100
