"""A number or date in a file reaches a job as it was written."""

import io

import pytest

from tuirunner.jobspec.jobfile import read_job_file
from tuirunner.jobspec.jsonl import read_jsonl
from tuirunner.jobspec.times import parse_time
from tuirunner.model.spec import JobSpec

IN_BOTH = ["3.10", "1e-3", "1E5", "-0.50", "0.1234567890123456789", "12"]
IN_TOML = ["1_000", "0x10", "0o17", "0b11", "+5", "-0", "+1.0", "1_0.0_1", "inf", "07:30:00.50"]
IN_TOML += ["2030-01-31", "2030-01-31T09:00:00Z", "2030-01-31t09:00:00.5+01:00"]


@pytest.mark.parametrize("text", IN_BOTH + IN_TOML)
def test_toml(write, text):
    first, second = read_job_file(
        write(f"""
            [[job]]
            command = ["x", {text}, "{{}}", "{{v}}", '1_0 "0x1"']  # it's 0x1
            each = [{text}]
            matrix = {{ v = [{text}] }}
            env = {{ A = {text}, 0x1 = "a", 2030-01-31.hex = "62" }}
            name = {text}
            tags = [{text}]
            [[job]]
            command = "x"
            args = [{text}]
            needs = ["{text}"]
        """)
    ).jobs
    assert first.command == ("x", text, text, text, '1_0 "0x1"')
    assert first.env == (("A", text), ("0x1", "a"), ("2030-01-31", "b"))
    assert (first.name,) == first.tags == second.args == second.needs == (text,)


def test_where_a_number_or_time_is_meant_it_is_one(write):
    fields = "retries = 0x10\npriority = +1_0\ntimeout = 1.50e1\nbackoff = 00:01:30\nneeds = [1_0]"
    (job,) = read_job_file(
        write(f"[[job]]\ncommand = 'x'\nat = 2030-01-31 09:00:00Z\n{fields}")
    ).jobs
    assert (job.retries, job.priority, job.timeout, job.backoff) == (16, 10, 15, 90)
    assert (job.at, repr(job.needs)) == (parse_time("2030-01-31T09:00Z"), "(10,)")


def test_json_lines():
    texts = [*IN_BOTH, "3.1", "Infinity"]
    line = '{"command": ["x", N], "name": N, "env": {"A": N}, "tags": [N]}\n'
    data = "".join(line.replace("N", text) for text in texts).encode()
    jobs = read_jsonl(io.BytesIO(data), "-", JobSpec(""))
    assert [(job.command, job.name, job.env, job.tags) for job in jobs] == [
        (("x", text), text, (("A", text),), (text,)) for text in texts
    ]
