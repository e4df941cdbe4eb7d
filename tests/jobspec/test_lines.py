"""`--each` lists and JSON Lines, which share a reader."""

import io
import os
import tracemalloc

import pytest

from tuirunner.jobspec.jsonl import read_jsonl
from tuirunner.jobspec.lines import CHUNK, read_lines
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec

DEFAULTS = JobSpec("")


def lines(data, **options):
    return list(read_lines(io.BytesIO(data), "list", **options))


def jobs(data):
    return list(read_jsonl(io.BytesIO(data), "jobs.jsonl", DEFAULTS))


@pytest.mark.parametrize(
    "data", [b"a\n b \n", b"a\n b ", b"\xef\xbb\xbfa\r\n\r\n b \r\n  \r\n", b"\na\r b \r"]
)
def test_a_list_saved_any_way_is_the_same(data):
    assert lines(data) == ["a", " b "]


def test_only_line_ends_part_values_and_any_bytes_survive():
    data = "a\x0cb\u2028c\x85".encode() + b"\xff\xe9"
    assert [*map(os.fsencode, lines(data))] == [data]
    assert lines(b"a\r\nb\0 \0\0c", null=True) == ["a\r\nb", " ", "c"]


@pytest.mark.parametrize("split", ["é\n", "\r\n"])
def test_a_character_or_line_end_may_straddle_two_reads(split):
    first = "x" * (CHUNK - 1)
    assert lines(f"{first}{split}y".encode()) == [first + split.strip(), "y"]


def test_nuls_in_a_list_point_to_the_option():
    with pytest.raises(BadInput, match=r"list, line 2: .*--null"):
        lines(b"a\nb\0c\0")


def test_a_slow_producer_is_not_waited_for():
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb", buffering=0) as producer:
        stream = read_jsonl(pipe, "-", DEFAULTS)
        producer.write(b'"one"\n"tw')
        assert [next(stream), next(stream)] == [JobSpec("one"), None]
        producer.write(b'o"\n')
        producer.close()
        assert list(stream) == [JobSpec("two")]


def test_json_lines():
    data = (
        b'\xef\xbb\xbf {"command": ["a", 1], "name": null} \r\n\n"b"\n{"Command": "c", "each": [1]}'
    )
    expanded = JobSpec('c "${1}"', ("1",), params=(("each", "1"),))
    assert jobs(data) == [JobSpec(("a", "1")), JobSpec("b"), expanded]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"make test", "not valid JSON at column 1"),
        (b'{"command": "a"} {"command": "b"}', "Extra data"),
        (b'[{"command": "a"}]', "found a list, but each line is one job"),
        (b"[", "found a JSON array"),
        (b"null", "each line is one job"),
        (b'{"command": "a", "priorty": 1}', "priorty: unknown key; did you mean 'priority'"),
        (b'{"command": "a", "timeout": NaN}', "timeout: nan is not a duration"),
        (b'{"command": "a", "needs": ["b"]}', "no job on an earlier line is named 'b'"),
        (b'{"command": "caf\xe9"}', "not UTF-8"),
        (b'{"command": "a", "retries": 1' + b"0" * 5000 + b"}", "too many digits"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named_after_those_before_it_are_given(line, cause):
    stream = read_jsonl(io.BytesIO(b'"good"\n\n' + line), "jobs.jsonl", DEFAULTS)
    assert next(stream) == JobSpec("good")
    with pytest.raises(BadInput, match=rf"^jobs\.jsonl, line 3: .*{cause}"):
        next(stream)


def test_memory_does_not_grow_with_the_input():
    def peak(number):
        file = io.BytesIO(b'{"command": "echo a line of about the usual length"}\n' * number)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_jsonl(file, "-", DEFAULTS)) == number
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < 1.2 * peak(3000)


def test_a_time_is_read_afresh_for_each_line(monkeypatch):
    stream = read_jsonl(io.BytesIO(b'{"command": "a", "at": "6:00 UTC"}\n' * 2), "-", DEFAULTS)
    first = next(stream).at
    monkeypatch.setattr("time.time", lambda: first + 60)
    assert next(stream).at == first + 86400


def test_a_line_can_wait_for_the_latest_names(monkeypatch):
    monkeypatch.setattr("tuirunner.jobspec.jsonl.NAMES_KEPT", 2)
    named = b'{"command": "x", "name": "{}", "each": ["a", "b", "c"]}\n'
    assert jobs(named + b'{"command": "y", "after": "b,c"}')[-1].after == ("b", "c")
    with pytest.raises(BadInput, match="line 2: no job on an earlier line is named 'a'"):
        jobs(named + b'{"command": "y", "after": "a"}')
