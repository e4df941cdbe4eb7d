"""A job's result is the last line of its standard output, if that is a JSON object."""

import json
import shlex

import pytest

from tests.support import both_databases, until
from tuirunner.keeper.result_line import ResultLine
from tuirunner.model.results import MAX_RESULT, MAX_RESULT_NESTING


def read(output, piece=1 << 16):
    line = ResultLine()
    for start in range(0, len(output), piece):
        line.feed(output[start : start + piece])
    result, why_none = line.read()
    return json.loads(result) if result else why_none


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize(
    ("output", "result"),
    [
        (b'{"a": 1}', {"a": 1}),
        (b'{"a": 0}\n' * 300 + b' {"a": "\xc3\xa9"} \r\n\n  \n', {"a": "é"}),
        (b'10%\r99%\r\x1b[1m{"a": 1}\x1b[0m\n\x1b[?25h', {"a": 1}),
        (b'{"a": NaN, "b": -Infinity, "c": 1e999}\n', {"a": None, "b": None, "c": None}),
        (b"{}\n", {}),
        *((text, None) for text in (b"", b"[{}]\n", b"7\n", b"{'a': 1}\n", b'got {"a": 1}\n')),
        *((text, None) for text in (b'{"a": 1}\ndone\n', b'{\n"a": 1\n}\n', b'{"a": 1}{}\n')),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_counts_as_one(output, result, piece):
    assert read(output, piece) == result


def test_one_past_a_limit_is_not_kept_and_says_why():
    def of_size(size):
        return b"x" * 200_000 + b'\n{"a":"' + b"x" * (size - 8) + b'"}\n'

    def of_depth(depth):
        return b'{"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    assert len(read(of_size(MAX_RESULT), 999)["a"]) == MAX_RESULT - 8
    assert isinstance(read(of_depth(MAX_RESULT_NESTING)), dict)
    for size in (MAX_RESULT + 1, 10 * MAX_RESULT):
        assert "longer than the limit" in read(of_size(size))
    for depth in (MAX_RESULT_NESTING + 1, 40_000):
        assert "nested past the limit" in read(of_depth(depth))


@both_databases
def test_it_is_kept_however_the_output_is(serve, queue):
    result = {"loss": 0.25, "odd": "é\0\ud800"}
    say = f"printf '%s\\n' {shlex.quote(json.dumps(result))}"
    serve(max_log="1KB")
    ids = queue.submit_many(
        [
            f"{say}; echo '{{}}' >&2",
            {"command": say, "tty": True},
            f"seq 20000; {say}; seq 20000 >&2",
            f"{say}; exit 3",
            f"{say} >&2",
        ]
    )
    queue.wait(ids)
    assert [job.result for job in queue.jobs(ids)] == [result] * 4 + [None]


def test_it_is_that_of_the_attempt_that_ended_the_job(serve, queue):
    serve()
    job_id = queue.submit('echo "{\\"attempt\\": $TUIRUNNER_ATTEMPT}"', params={"a": "1"})
    queue.wait(job_id)
    queue.retry(job_id, hold=True)
    assert queue.job(job_id).result is None
    queue.cancel(job_id)
    assert next(queue.results(job_id))[-3:] == (None, None, None)
    queue.retry(job_id)
    queue.release(job_id)
    queue.wait(job_id)
    assert (queue.job(job_id).params, queue.job(job_id).result) == ({"a": "1"}, {"attempt": 2})


def test_it_outlives_the_runner(serve_process, serve, queue, gate):
    runner = serve_process()
    job_id = queue.submit(f"""echo '{{"a": 1}}'; {gate.command}""")
    until(lambda: queue.job(job_id).last_line)
    runner.kill()
    runner.wait()
    serve()
    gate.open()
    assert queue.wait(job_id).ok
    assert queue.job(job_id).result == {"a": 1}
