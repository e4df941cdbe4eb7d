"""Groups, `last` and jobs' names, as they are typed."""

import os
from contextlib import closing

import pytest

from tests.cli.terminal import Terminal
from tests.store.simulation import Clock, PaperRunner
from tests.support import TUIRUNNER, both_databases, until
from tuirunner.store.admin import audit

SWEEP = ("--matrix", "n=1..3", "echo", "{n}")
PER_MODEL = """
[[job]]
name = "report"
command = "true"
needs = ["@{model}"]
matrix = { model = ["cnn", "big one 2"] }

[[job]]
name = "train"
command = "echo {model} {seed}"
group = "{model}"
group_limit = 1
matrix = { model = ["cnn", "big one 2"], seed = [1, 2] }
"""


@pytest.fixture
def runner(queue):
    with closing(PaperRunner(max_workers=4)) as paper:
        yield paper
        assert audit.miscounts(paper.db) == []


@both_databases
def test_every_verb_takes_a_group_last_or_a_name(call, queue, runner):
    call("add", "--name", "train", "other")
    call("add", "-g", "lr", "--name", "train", *SWEEP)
    for word in ("@lr", "last", "train"):
        for verb in (["hold"], ["priority", "high"], ["front"], ["cancel"]):
            assert call(*verb, "--dry-run", word).ids == [2, 3, 4], (verb, word)
        call("edit", word, "--set", f"tags={word}")
        assert call("list", "--ids", "--tag", word).ids == [2, 3, 4]
    runner.run_all()
    for word in ("@lr", "last", "train"):
        assert call("list", "--ids", word).ids == [2, 3, 4]
        assert [row["id"] for row in call("results", "--json", word).json] == [2, 3, 4]
        assert call("summary", "--json", word).json["projects"][0]["succeeded"] == 3
        assert call("show", "--json", word).json["id"] == 4
        assert call("export", word).out.count("[[job]]") == 3
        assert call("logs", word).out.count("train") == 3
        assert call("wait", word).err == ""
        assert call("retry", word).err == "No jobs to retry.\n"
        assert call("retry", "--dry-run", 1, word).ids == [1]
    call("add", "--name", "lint", "true")
    call("add", "--name", "test", "true")
    runner.run_all()
    assert call("retry", "--dry-run", 1, "lint", "test").ids == [1, 5, 6]


@pytest.mark.parametrize("verb", ["list --order newest", "list", "summary", "show", "wait"])
def test_a_group_or_name_that_does_not_exist_is_named(call, queue, verb):
    assert "there is no group 'typo'" in call(*verb.split(), "@typo", status=1).err
    assert "has no job named 'failed'" in call(*verb.split(), "failed", status=1).err


def test_needing_last_waits_for_the_whole_submission(call, queue):
    call("add", "-g", "lr", *SWEEP)
    call("schedule", "add", "digest", "--every", "1d", "--needs", "last", "true")
    call("add", "-g", "lr", "--needs", "last", "inside")
    call("add", *SWEEP)
    call("add", "--needs", "last", "outside")
    assert [spec.needs for _, spec in queue.specs([4, 8])] == [(1, 2, 3), ("@5",)]
    assert queue.schedules()[0].spec.job.needs == ("@lr",)

    call("add", "-g", "g{n}", *SWEEP)
    call("cancel", "last")
    call("discard", "last")
    assert "stored any more" in call("add", "--needs", "last", "true", status=1).err


@both_databases
def test_a_file_makes_a_group_for_each_value_and_comes_back_from_export(call, queue, write):
    path = write(PER_MODEL)
    assert "ok, 6 jobs" in call("check", path).err
    assert "Would add 6 jobs" in call("add", "--dry-run", "--file", path).err
    call("add", "--file", path)
    copy = write(call("export", "last").out, "copy.toml")
    assert len(call("list", "--ids", "@big one 2").ids) == 2
    call("cancel", "--all")
    call("discard", "--all")
    call("add", "--file", copy)
    limits = {group["name"]: group["limit"] for group in call("groups", "--json").json}
    assert limits == {"cnn": 1, "big one 2": 1, "group-1": None}
    reports = queue.specs(call("list", "--ids", "report").ids)
    assert [spec.needs for _, spec in reports] == [("@cnn",), ("@big one 2",)]


def test_json_lines_can_need_a_group_of_earlier_lines(call, queue, runner):
    lines = b'{"command": "a", "group": "g"}\n' * 2 + b'{"command": "b", "needs": ["@g"]}\n'
    call("add", "--dry-run", "--file", "-", stdin=lines)
    call("add", "--file", "-", stdin=lines)
    assert (runner.step(), runner.finish(1), runner.finish(2)) == ([1, 2], [], [3])


def test_limits_are_set_listed_and_taken_away(call, queue, runner):
    assert "give each `-g NAME`" in call("add", "-j", "2", "--hold", "true").err
    assert call("add", "-g", "lr", "-j", "1", *SWEEP).err == ""
    assert runner.step() == [2]
    assert call("limit").out.splitlines()[-1].split() == ["group", "lr", "1", "1"]
    assert call("groups", "lr").out.splitlines()[1].split() == ["@lr", "default", "2", "1", "1"]
    assert "is gone" in call("limit", "default", "-g", "@lr").err
    assert runner.run_all() == [3, 4]
    assert [group["name"] for group in call("groups", "--unfinished", "--json").json] == ["1"]
    assert "`tuirunner hold @lr`" in call("pause", "@lr").err


def test_adding_to_a_halted_group_says_so(call, queue, runner):
    call("add", "-g", "lr", "--max-failures", "1", "false")
    runner.finish(*runner.step(), "exit")
    assert "has halted this group" in call("add", "-g", "lr", "true").err
    assert runner.step() == []
    call("release", "last")
    assert runner.step() == [2]


def test_time_left_follows_the_groups_own_runs_and_limit(call, queue, runner, monkeypatch):
    def left(verb):
        return call(verb).out.partition("~")[2].strip()

    clock = Clock(monkeypatch)
    call("add", *SWEEP)
    runner.run_all()
    call("add", "-j", "1", *SWEEP)
    runner.step()
    assert (left("status"), left("groups")) == ("", "")
    clock.advance(3605)
    runner.finish(4)
    assert (left("status"), left("groups")) == ("2h", "2h")
    call("add", *SWEEP)
    assert left("status") == ""


def test_what_needs_a_stream_does_not_run_when_it_is_killed(
    call, queue, runner, start, monkeypatch
):
    adding = start("add", "-g", "lr", "--each", "-", "echo")
    os.write(adding.stdin.fileno(), b"a\nb\n")
    until(queue.count)
    call("add", "--needs", "@lr", "before")
    assert runner.run_all() == [1, 2]
    assert "loading" in call("groups").out
    adding.kill()
    adding.wait()
    Clock(monkeypatch).advance(5)
    assert runner.step() == []
    assert queue.job(3).cause == "dependency"
    assert "cut short" in call("groups").out


def test_migrate_takes_groups_along(call, queue, request):
    call("add", "-g", "half", "--file", "-", stdin=b'"true"\n{"comand": "x"}\n', status=2)
    call("add", "-g", "lr", "-j", "1", *SWEEP)
    call("add", "--needs", "@lr", "--matrix", "n=1,2", "echo", "{n}")
    request.getfixturevalue("on_postgres")
    call("migrate")
    assert call("list", "--ids", "last").ids == [5, 6]
    call("add", "--needs", "@half", "true")
    call("release", "--all")
    with closing(PaperRunner(max_workers=4)) as runner:
        assert runner.step() == [1, 2]
        assert runner.run_all() == [3, 4, 5, 6]
        assert audit.miscounts(runner.db) == []
    assert "cut short" in call("show", 7).out


def test_a_terminal_lists_each_jobs_group(call, queue):
    call("add", "-g", "lr", "true")
    with Terminal([*TUIRUNNER, "list"]) as terminal:
        assert "@lr" in terminal.finish()
    assert "@lr" not in call("list").out


def test_groups_and_names_are_completed(call, queue):
    def completed(line):
        found = call("completions", "bash", "--after", "--", *line.split(" ")).out
        return [row.split("\t")[0] for row in found.splitlines()]

    call("add", "-g", "done", "--name", "tidy", "true")
    call("cancel", "last")
    call("add", "-g", "lr", "--name", "train", "true")
    call("add", "-p", "elsewhere", "--name", "test", "true")
    assert completed("cancel @") == ["@lr"]
    assert completed("add --needs @") == ["@lr", "@done"]
    assert completed("logs t") == ["train", "tidy"]
    assert completed("add -g l") == completed("limit 2 -g l") == completed("groups l") == ["lr"]


def test_a_job_that_is_named_beside_a_group_is_still_named(call, queue, home):
    call("add", "--name", "alone", "true")
    call("add", "-g", "g", *SWEEP)
    with closing(PaperRunner()) as runner:
        runner.step()
        runner.finish(2, "exit")
        runner.run_all()
    for words in (("1", "@g"), ("alone", "last")):
        assert call("retry", "--dry-run", *words).ids == [1, 2]
        [refusal] = call("hold", *words, status=1).err.splitlines()
        assert "job 1" in refusal.lower()


def test_what_a_groups_failure_leaves_behind_is_said(call, queue, home):
    assert "earlier" not in call("add", "-g", "g", "-j", 1, "--max-failures", 1, *SWEEP).err
    with closing(PaperRunner()) as runner:
        runner.step()
        runner.finish(1, "exit")
        assert "earlier" not in call("add", "-g", "g", "true").err  # as nothing needs it
        call("add", "--needs", "@g", "true")
        assert "@g has earlier jobs that did not succeed" in call("add", "-g", "g", "true").err
        assert "still held, until `release @g`" in call("retry", "@g").err
