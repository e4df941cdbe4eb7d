import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuirunner.console.data.log_text import BLOCK, MAX_READ, SEARCH_STEP, LogText, Place
from tuirunner.console.lines import length, text_of


class Memory:
    def __init__(self, data):
        self.data = data
        self.bytes_read = 0

    def read(self, offset, count):
        block = self.data[offset : offset + count]
        self.bytes_read += len(block)
        return block


def log_of(data, width=None):
    return LogText(Memory(data), len(data), width)


def texts(rows):
    return [text_of(row.line) for row in rows]


def tail(data, count=10, width=None):
    log = log_of(data, width)
    return log.rows_before(log.end, count)


def test_the_tail_is_the_last_lines_with_or_without_a_final_newline():
    assert texts(tail(b"a\nb\n\nc\n", 3)) == texts(tail(b"a\r\nb\r\n\r\nc", 3)) == ["b", "", "c"]
    assert tail(b"") == []


def test_colour_is_kept_across_lines_and_other_controls_are_dropped():
    first, second, third = tail(b"\x1b[2J\x1b]0;title\x07\x1b[31m[red]\nstill\x1b[0m\n\xffplain\n")
    assert texts([first, second, third]) == ["[red]", "still", "\ufffdplain"]
    assert first.line[0].style.color.number == second.line[0].style.color.number == 1
    assert not third.line[0].style


def test_a_progress_bar_of_many_blocks_is_one_line():
    bar = b"".join(b"\r%5d of 5000" % n for n in range(5001))
    assert texts(tail(b"before\n" + bar + b"\nafter\n")) == ["before", " 5000 of 5000", "after"]


@pytest.mark.parametrize("filler", [b"x", b"\r1%", b"\n"])
@pytest.mark.parametrize("width", [None, 80])
def test_a_huge_log_is_read_only_near_the_place_asked_for(filler, width):
    memory = Memory(filler * 30_000_000 + b"end")
    log = LogText(memory, len(memory.data), width)
    assert texts(log.rows_before(log.end, 50))[-1].endswith("end")
    assert log.rows_from(log.line_at(10_000_000), 50)
    assert memory.bytes_read < 3 * MAX_READ


PIECES = st.tuples(
    st.sampled_from(["a", "é", "語", "ab\n", "\n"]),
    st.sampled_from([1, 3, 700, 1365, BLOCK - 1, BLOCK, 5000]),
)


@given(st.lists(PIECES, min_size=1, max_size=6), st.sampled_from([None, 61]), st.data())
def test_rows_are_the_same_from_either_direction_and_lose_nothing(pieces, width, data):
    text = "".join(piece * (times if "\n" not in piece else times % 50) for piece, times in pieces)
    log = log_of(text.encode(), width)
    rows = log.rows_from(Place(0), 10**6)
    assert "".join(texts(rows)) == text.replace("\n", "")
    assert not width or all(length(row.line) <= width for row in rows)
    if rows:
        at = data.draw(st.integers(0, len(rows) - 1))
        assert log.rows_from(rows[at].place, 7) == rows[at : at + 7]
        assert log.rows_before(rows[at].place, 7) == rows[max(0, at - 7) : at]
        assert log.line_at(rows[at].place.offset).offset == rows[at].place.offset


@pytest.mark.parametrize("backwards", [False, True])
def test_a_match_that_straddles_two_steps_of_a_search_is_found(backwards):
    data = b"." * (SEARCH_STEP - 3) + b"NeedLe" + b"." * (SEARCH_STEP - 3)

    def search(needle):
        found, at = None, len(data) if backwards else 0
        while at is not None:
            found, at = log_of(data).find(needle, at, backwards=backwards)
        return found

    assert search("needle") == search("NeedLe") == SEARCH_STEP - 3
    assert search("Needle") is None


def test_a_needle_in_lower_case_matches_capitals_of_any_alphabet():
    log = log_of("ß ÉCHEC Ошибка".encode())
    found = [log.find(needle, 0, backwards=False)[0] for needle in ("échec", "ошибка", "Échec")]
    assert found == [3, 10, None]
