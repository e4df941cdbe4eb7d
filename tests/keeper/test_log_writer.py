"""The log and its index, from the writer to each kind of reader, with no job in between."""

import errno
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import both_databases
from tuirunner import IncompleteOutput
from tuirunner.keeper import log_writer
from tuirunner.keeper.log_format import PAGE, STDERR, STDOUT, Mark, marks_in, pack, unpack
from tuirunner.keeper.log_writer import LogWriter
from tuirunner.store.dispatch.log_shipping import Shipped, ship
from tuirunner.store.query.logs import log_path


class Written:
    """The first attempt of a job that never runs, whose output the test writes."""

    def __init__(self, queue, max_log=1 << 30):
        self.queue, self.id = queue, queue.submit("true", hold=True)
        self.writer = LogWriter(log_path(queue._db, self.id, 1), max_log)
        self.writer.stop_holding()
        self._shipped = Shipped(self.id, 1)

    def write(self, *pieces):
        for data, stream in pieces:
            self.writer.write(data, stream)
        while self.queue._db.keeps_logs and self._shipped != (
            shipped := ship(self.queue._db, self._shipped)
        ):
            self._shipped = shipped

    def read(self, stream=None, **view):
        return b"".join(self.queue.output(self.id, stream=stream, **view))


@pytest.fixture
def written(queue):
    opened = []
    yield lambda **options: opened.append(Written(queue, **options)) or opened[-1]
    for each in opened:
        each.writer.close()


def lines_of_both(count, seed=0):
    """Each line begins with the number of its stream."""
    choose = random.Random(seed)
    streams = [choose.choice((STDOUT, STDERR)) for _ in range(count)]
    return [(b"%d %d\n" % (stream, n), stream) for n, stream in enumerate(streams)]


def only(stream, pieces):
    return b"".join(data for data, its in pieces if its == stream)


@given(st.lists(st.tuples(st.binary(min_size=1), st.integers(1, 3), st.integers(0, 2**42))))
def test_packed_output_comes_back_with_its_marks(pieces):
    pieces.sort(key=lambda piece: piece[2])
    output, page = unpack(pack(pieces))
    offsets = [sum(len(piece[0]) for piece in pieces[:n]) for n in range(len(pieces))]
    assert output == b"".join(piece[0] for piece in pieces)
    assert [*marks_in(page)] == [
        Mark(offset, *piece[1:]) for offset, piece in zip(offsets, pieces, strict=True)
    ]


@both_databases
def test_each_stream_is_read_from_any_offset_as_the_log_grows(queue, written):
    log, pieces = written(), lines_of_both(30_000)
    errors = queue.log(log.id, stream="stderr")
    for start in range(0, len(pieces), 7001):
        log.write(*pieces[start : start + 7001])
        assert errors.size() == len(only(STDERR, pieces[: start + 7001]))
    expected = only(STDERR, pieces)
    assert (log.read("stdout"), log.read("stderr")) == (only(STDOUT, pieces), expected)
    for offset in range(0, len(expected) + 20_000, 19_997):
        assert errors.read(offset, 30_000) == expected[offset : offset + 30_000]
    assert log.read("stderr", tail=3).splitlines() == expected.splitlines()[-3:]
    assert errors.why_incomplete() is None


@both_databases
def test_streams_stay_apart_on_both_sides_of_a_cut_and_the_index_stays_small(queue, written):
    log, pieces = written(max_log=20_000), lines_of_both(40_000)
    for start in range(0, len(pieces), 900):
        log.write(*pieces[start : start + 900])
    merged, kept = log.read(), b""
    with pytest.raises(IncompleteOutput, match="`max_log` cut"):  # noqa: PT012
        for data in queue.output(log.id, stream="stderr"):
            kept += data
    head, _, tail = merged.partition(b"\n[tuirunner: ")
    first, last = head.splitlines(True)[:-1], tail.splitlines(True)[2:]
    assert kept.startswith(b"".join(line for line in first if line.startswith(b"2 ")))
    assert kept.endswith(b"".join(line for line in last if line.startswith(b"2 ")))
    assert b"tuirunner" not in kept
    assert log.read("stderr", tail=2).splitlines() == only(STDERR, pieces).splitlines()[-2:]
    assert os.path.getsize(log.writer.path + ".index") <= 8 * PAGE
    if queue._db.keeps_logs:
        assert queue._db.value("SELECT count(*) FROM log_chunks WHERE position < -1") <= 8


def test_a_line_is_not_split_by_the_other_stream_unless_it_stays_unfinished(written):
    log = written()
    log.write((b"one ", STDOUT), (b"warning\n", STDERR), (b"line\nthen ", STDOUT))
    assert (log.read(), log.writer.flush_at) == (b"one line\nwarning\nthen ", None)
    log.write((b"error\n", STDERR))
    assert log.writer.flush_at is not None
    log.writer.flush()
    log.write((b"last", STDOUT), (b"words", STDERR))
    log.writer.close()
    assert log.read() == b"one line\nwarning\nthen error\nlastwords"
    assert log.read("stderr") == b"warning\nerror\nwords"


def test_a_stream_that_waits_for_the_other_takes_little_memory(written):
    log = written()
    log.write((b"prompt: ", STDOUT), *[(b"x" * 1000, STDERR)] * 100)
    assert len(log.read("stderr")) == 100_000


def test_lines_get_the_time_of_their_first_byte_though_the_clock_is_set_back(
    written, monkeypatch, in_new_york
):
    log = written()
    for moment, data in [(5_000, b"a\nb"), (7_250, b"b\n\nc\n"), (1_000, b"d")]:
        monkeypatch.setattr(log_writer, "_milliseconds", lambda at=moment: 1_900_000_000_000 + at)
        log.write((data, STDOUT))
    assert log.read(timestamps=True).decode().split("\n") == [
        f"2030-03-17T13:46:{seconds}-04:00 {line}"
        for seconds, line in zip(
            ["45.000", "45.000", "47.250", "47.250", "41.000"],
            ["a", "bb", "", "c", "d"],
            strict=True,
        )
    ]


def test_many_short_lines_make_a_small_index(written, monkeypatch):
    clock = iter(range(10**12, 2 * 10**12))
    monkeypatch.setattr(log_writer, "_milliseconds", lambda: next(clock))
    one, both = written(), written()
    one.write(*[(b"line\n", STDOUT)] * 20_000)
    both.write(*[(b"line\n", STDOUT), (b"line\n", STDERR)] * 10_000)
    sizes = [os.path.getsize(log.writer.path + ".index") for log in (one, both)]
    assert (sizes[0] < 20_000 * 0.4, sizes[1] < 20_000 * 2.1) == (True, True)


def test_a_writer_that_is_killed_at_any_write_leaves_no_byte_in_the_wrong_stream(
    written, monkeypatch
):
    class Killed(BaseException):
        pass

    def dying(descriptor, data, position):
        if not next(writes_left):
            pwrite(descriptor, data[:1], position)
            raise Killed
        return pwrite(descriptor, data, position)

    pwrite, pieces = os.pwrite, [(b"o" * 200 + b"\n", STDOUT), (b"e" * 200 + b"\n", STDERR)] * 3
    for survived in range(12):
        log, writes_left = written(), iter(range(survived, -1, -1))
        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(os, "pwrite", dying)
            log.write(*pieces)
        out, errors = log.read("stdout"), log.read("stderr")
        assert (b"e" in out, b"o" in errors, len(out + errors)) == (False, False, len(log.read()))


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@both_databases
def test_a_loss_to_a_full_disk_is_noted_and_kept_out_of_the_streams(queue, written, monkeypatch):
    log = written()
    log.write((b"before\n", STDOUT))
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", no_room)
        log.write((b"lost\n", STDERR), (b"too\n", STDOUT))
    log.write((b"after\n", STDOUT))
    note = b"\n[tuirunner: 9 bytes lost here: No space left on device]\n"
    assert log.read() == b"before\n" + note + b"after\n"
    output = queue.output(log.id, stream="stdout")
    assert next(output) == b"before\nafter\n"
    with pytest.raises(IncompleteOutput, match="could not be written"):
        next(output)


def test_a_loss_that_the_log_has_no_room_to_note_goes_with_the_result(queue, written, monkeypatch):
    log = written()
    log.write((b"before\n", STDOUT))
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", no_room)
        log.write((b"lost\n", STDOUT))
        assert not log.writer.close()
    queue._db.execute(
        """INSERT INTO attempts
           (job, number, runner, slot, started_at, finished_at, output, log_size)
           VALUES (?, 1, '', 0, 0, 0, ?, ?)""",
        (log.id, log.writer.held, log.writer.size),
    )
    with open(queue.log(log.id).path(), "rb") as file:
        assert file.read() == log.read() == b"before\n"
    with pytest.raises(IncompleteOutput, match="could not be written"):
        log.read("stdout")
