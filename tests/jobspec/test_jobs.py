from pathlib import Path

import pytest

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobs import defaults_here, read_job, read_jobs, read_schedule
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import EXPANDS, JOB_FIELDS, SCHEDULE_FIELDS, JobSpec, ScheduleSpec

DEFAULTS = JobSpec("", cwd="/base", project="here", env=(("A", "0"), ("Z", "z")))


def job(**fields):
    (spec,) = read_job({"command": "true", **fields}, DEFAULTS)
    return spec


def test_the_table_has_every_field_of_the_model():
    names = {field.name for field in JOB_FIELDS}
    assert names == {*JobSpec._fields, *EXPANDS, "batch", "no_header", "separator"}
    assert {field.name for field in SCHEDULE_FIELDS} == set(ScheduleSpec._fields) - {"name", "job"}


def test_the_project_is_the_enclosing_git_work_tree(tmp_path, monkeypatch, write):
    write("gitdir: elsewhere", "shop/.git")
    (tmp_path / "shop/src").mkdir()
    monkeypatch.chdir(tmp_path / "shop/src")
    monkeypatch.setenv("SHELL", "/bin/zsh")
    assert defaults_here() == JobSpec("", cwd=str(Path.cwd()), project="shop", shell="/bin/zsh")
    monkeypatch.chdir("/")
    assert defaults_here().project == "default"


def test_text_from_options_means_the_same_as_values():
    as_values = job(
        priority=10, needs=[3, 7, 8], retries=2, timeout=600, hold=True, cwd=Path("/base/site"),
        env={"A": 1, "B": "x y=z"}, tags=["a", "b"], key="k", on_conflict="skip",
    )  # fmt: skip
    shared = {"priority": "High", "retries": "2", "timeout": "10m", "hold": "yes", "key": " k "}
    shared |= {"On-Conflict": "SKIP", "cwd": "./site/"}
    assert job(needs=["3", "7-8"], env=["A=1", "B=x y=z"], tags=["a,b"], **shared) == as_values
    assert job(needs="3, 7\n8", env="A=1 'B=x y=z'", tags="a b", **shared) == as_values
    assert as_values.env == (("A", "1"), ("Z", "z"), ("B", "x y=z"))


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"command": None}, "command", "is missing"),
        ({"command": "  "}, "command", "is empty"),
        ({"command": []}, "command", "is empty"),
        ({"command": True}, "command", "put it in quotes"),
        ({"command": "a\0b"}, "command", "NUL"),
        ({"command": "\ud800"}, "command", "not valid Unicode"),
        ({"command": ["echo", ["a"]]}, "command", "expected text, not a list"),
        ({"project": ""}, "project", "is empty"),
        ({"timout": "1m"}, "timout", "did you mean 'timeout'"),
        ({"timeout": 0}, "timeout", "longer than 0"),
        ({"retries": -1}, "retries", "not from 0"),
        ({"needs": [0]}, "needs", "not from 1"),
        ({"on_conflict": "supercede"}, "on_conflict", "did you mean 'supersede'"),
        ({"on_conflict": "skip"}, "on_conflict", "needs a `key`"),
        ({"delay": 1, "at": "18:30"}, "at", "choose one"),
        ({"env": ["A"]}, "env", "NAME=VALUE"),
        ({"hold": "maybe"}, "hold", "neither true nor false"),
        ({"each": "list.txt"}, "each", "expected a list"),
        ({"batch": 2}, "batch", "needs `each`"),
        ({"cron": "@daily"}, "cron", "only to a schedule"),
        ({"command": ["ls"], "args": ["a"]}, "args", "one line"),
    ],
)
def test_a_fault_names_its_field_alone_and_in_bulk(fields, field, cause):
    fields = {"command": "true", **fields}
    for read in (lambda: read_job(fields, DEFAULTS), lambda: list(read_jobs([fields], DEFAULTS))):
        with pytest.raises(FieldError, match=cause) as raised:
            read()
        assert raised.value.field == field


def test_an_accent_typed_either_way_is_one_project_but_file_names_stay_exact():
    apart = "cafe\u0301"
    spec = job(command=apart, project=apart, key=apart, unique=apart)
    assert (spec.project, spec.key, spec.command, spec.unique) == ("café", "café", apart, apart)


def test_a_bad_variable_is_not_quoted():
    with pytest.raises(FieldError, match="'TOKEN'") as raised:
        job(env={"TOKEN": "hunter2\0"})
    assert "hunter2" not in str(raised.value)


def test_the_bulk_path_gives_what_the_careful_one_does():
    fields = {"command": ["a", 1], "name": "n", "project": "p", "priority": "low", "tags": ["t"]}
    ready = JobSpec("ready")
    items = [fields, "true", None, ready, {"command": "true", "name": None}]
    assert list(read_jobs(items, DEFAULTS)) == [job(**fields), job(), None, ready, job()]
    with pytest.raises(BadInput, match="not 7"):
        list(read_jobs([7], DEFAULTS))


def test_a_schedule_has_its_jobs_fields_and_its_own():
    fields = {"name": "n", "command": "true", "every": "15m", "overlap": "queue", "retries": 1}
    expected = ScheduleSpec("n", job(name="n", retries=1), every=900, overlap="queue")
    assert read_schedule(fields, DEFAULTS) == expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": None}, "name: is missing"),
        ({"cron": None}, "either `cron` or `every`"),
        ({"every": "1h"}, "either `cron` or `every`"),
        ({"cron": None, "every": 0}, "shortest period"),
        ({"timezone": "Europe/Lisbonn"}, "timezone: .*'Europe/Lisbon'"),
        ({"delay": "1m"}, "delay: does not apply to a schedule: `cron` or `every`"),
        ({"each": ["a"]}, "each: does not apply to a schedule: it makes one job"),
        (
            {"needs": [3, "build"]},
            "needs: a schedule waits only for job ids and @GROUP, not 'build'",
        ),
    ],
)
def test_a_bad_schedule_is_refused_by_name(fields, cause):
    with pytest.raises(FieldError, match=cause):
        read_schedule({"name": "n", "command": "true", "cron": "@daily", **fields}, DEFAULTS)
