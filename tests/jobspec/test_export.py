import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuirunner.jobspec.export import export_jobs, job_from_toml, job_to_toml
from tuirunner.jobspec.jobfile import read_job_file
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec

FULL = JobSpec(
    command='echo "${1}" {} \\\r\n\x1b[0m """ \'\'\'\n',
    args=("caf\udce9", "", "日本"),
    name="2024",
    params=(("learning rate", "0.10"), ("hex", "007")),
    project="my project",
    priority=-7,
    needs=(3, 4),
    after=(5,),
    timeout=3725.5,
    retries=2,
    backoff=90,
    key="gpu",
    on_conflict="supersede",
    unique="u",
    at=1893456000.25,
    cwd="/srv/\udcff",
    env=(("hex", "ff"), ("EMPTY", ""), ("A B", "\udcfe")),
    tags=("a b", "c"),
    hold=True,
    tty=True,
    shell="/bin/bash",
    runs_on=("big",),
    background="leave",
    stdin="in put",
    interactive=True,
    cpus=2.5,
    memory=3 * 2**29,
    gpus=0,
    resources=(("disk", 0.125), ("licence", 2)),
    group="my sweep",
    group_limit=3,
    inherit_env=False,
    inputs=("src/**/*.c", "a, b"),
    outputs=("x[[]1].o",),
    force=True,
)
OTHER = JobSpec(("ls", "{}", "a\nb"), delay=0, priority=10, backoff=0)
CALL = JobSpec(
    "",
    call="app.tasks:Image.resize",
    call_args='["caf\udce9", null, {"a": [1.5]}]',
    call_kwargs='{"width": 80, "a b": true}',
    python="/opt/venv/bin/python",
    python_path=("/srv/a,b", "src"),
)


def again(write, jobs):
    return read_job_file(write("".join(export_jobs(jobs.items())))).jobs


def test_the_examples_between_them_set_every_field():
    for unset, *values in zip(JobSpec(""), FULL, OTHER, CALL, strict=True):
        assert any(value != unset for value in values)


def test_every_field_comes_back(write):
    specs = [FULL, OTHER, CALL]
    assert again(write, dict(enumerate(specs, 10))) == specs
    assert [job_from_toml(job_to_toml(spec), spec) for spec in specs] == specs


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_any_text_comes_back(text):
    spec = JobSpec("x" + text, (text,), env=(("A", text),))
    assert job_from_toml(job_to_toml(spec), spec) == spec


def test_only_what_differs_from_the_defaults_is_written():
    assert tomllib.loads(job_to_toml(JobSpec("make", priority=10, timeout=600))) == {
        "command": "make",
        "project": "default",
        "priority": "high",
        "timeout": "10m",
        "cwd": "/",
    }


def test_copies_wait_for_copies(write):
    def job(name, *needs):
        return JobSpec("true", name=name, needs=needs)

    stored = {
        2: job(None), 3: job("test"), 4: job("test"), 5: job("lint"), 6: job("lint"), 7: job("7"),
        8: job("last", 1, 2, 3, 4, 5, 7),
    }  # fmt: skip
    *others, last = again(write, stored)
    assert [other.name for other in others] == ["job#2", "test", "test", "lint#5", "lint", "7"]
    assert last.needs == (1, "job#2", "test", "lint#5", "7")


def test_copies_do_not_join_a_group_that_was_named_for_an_id(write):
    member, total = JobSpec("a", group="1"), JobSpec("b", needs=("@1", "@other"))
    assert [job.group for job in again(write, {1: member, 2: member})] == [None, None]
    copy, dependant = again(write, {1: member, 3: total})
    assert (copy.group, dependant.needs) == ("group-1", ("@group-1", "@other"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('command = "a"\nretrys = 1\nhold = 5', "(?s)did you mean 'retries'.*hold"),
        ('command = "a"\nneeds = ["build"]', "by their ids"),
        ('command = "a"\neach = [1, 2]', "each: "),
        ("", "command: is missing"),
        ("command = a", "line 1"),
    ],
)
def test_a_bad_edit_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        job_from_toml(text, FULL)
