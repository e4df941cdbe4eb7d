"""Every field of a job means the same by whichever way it reaches the store."""

import pytest

from tests.every_field import JOBS, remove, spec_of, submit, with_parents
from tests.support import both_databases
from tuirunner.model.spec import NOT_FOR_SCHEDULES, JobSpec

pytestmark = [pytest.mark.parametrize("fields", JOBS.values(), ids=JOBS), both_databases]


def as_options(fields, leave_out=()):
    options = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in fields.items()
        if name not in ("command", *leave_out)
    ]
    return [*options, fields["command"]] if "command" in fields else options


@pytest.fixture
def wanted(call, queue, fields):
    """What `add` makes of them."""
    with_parents(queue)
    [job_id] = call("add", *as_options(fields)).ids
    spec, unset = spec_of(queue, job_id), JobSpec("")
    assert [name for name in fields if getattr(spec, name) == getattr(unset, name)] == []
    remove(queue, job_id)
    return spec


def test_through_python_and_an_export(call, queue, fields, wanted, folder):
    job_id = submit(queue, fields)
    assert spec_of(queue, job_id) == wanted
    assert fields.keys() <= call("show", job_id, "--json").json.keys()
    (folder / "copy.toml").write_text(call("export", job_id).out)
    remove(queue, job_id)
    [copy] = call("add", "--file", "copy.toml").ids
    assert spec_of(queue, copy) == wanted


def test_through_an_edit_and_a_retry(call, queue, fields, wanted):
    job_id = queue.call("os:getpid").id if "call" in fields else queue.submit("true")
    call("edit", job_id, *(f"--set={name}={value}" for name, value in fields.items()))
    assert spec_of(queue, job_id) == wanted
    call("cancel", job_id)
    call("retry", job_id)
    assert spec_of(queue, job_id) == wanted


def test_through_a_schedule_and_its_export(call, queue, fields, wanted, folder):
    options = as_options(fields, ("name", *NOT_FOR_SCHEDULES))
    call("schedule", "add", "whole", "--every=1h", *options)
    (folder / "copy.toml").write_text(call("schedule", "export").out)
    call("schedule", "remove", "whole")
    call("schedule", "apply", "copy.toml")
    [run] = call("schedule", "run", "whole").ids
    assert spec_of(queue, run) == wanted._replace(at=None, delay=None, force=False)
