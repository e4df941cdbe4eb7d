"""The small pieces that need no screen."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuirunner.console.dialogs.editor import Editor
from tuirunner.console.lines import Span, fit, length, meter, text_of, wrap
from tuirunner.console.marks import Marks
from tuirunner.console.throughput import Throughput
from tuirunner.model.ids import Ids

TEXT = st.text("ab 語é", max_size=30)


@given(st.sets(st.integers(1, 20)), st.lists(st.integers(1, 20)))
def test_marks_behave_as_a_set(start, toggles):
    marks = Marks()
    marks.set(Ids(start))
    for job_id in toggles:
        marks.toggle(job_id)
        start = start ^ {job_id}
    assert list(marks.ids) == [n for n in range(22) if n in marks] == sorted(start)
    assert marks.count == len(start)


@given(st.lists(TEXT, max_size=4), st.integers(0, 40))
def test_a_fitted_line_has_exactly_the_width(texts, width):
    assert length(fit([Span(text) for text in texts], width)) == width


@given(TEXT, st.integers(2, 12))
def test_wrapping_loses_nothing(text, width):
    lines = wrap(text, width)
    assert "".join(map(text_of, lines)) == text
    assert max(map(length, lines)) <= width


def test_a_meter_shows_the_smallest_part_and_is_full_only_when_all_is_done():
    def cells(*amounts):
        return [len(span.text) for span in meter([(n, "") for n in amounts], 1000, 10)]

    assert cells(990, 1) == [8, 1, 1]
    assert cells(999, 1) == [9, 1, 0]


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("backspace", "make all no"),
        ("ctrl+w", "make all "),
        ("home delete X", "Xake all now"),
        ("ctrl+left ctrl+u", "now"),
        ("ctrl+a ctrl+right ctrl+k space", "make "),
        ("left left X ctrl+e Y f5", "make all nXowY"),
    ],
)
def test_editing_keys(keys, text):
    editor = Editor("make all now")
    for key in keys.split():
        editor.press(key)
    assert editor.text == text


def test_an_editor_shows_no_control_code_and_keeps_its_cursor_in_sight():
    line = Editor("x" * 100 + "\x1b[2J\nend").draw(20)
    assert text_of(line).isprintable()
    assert text_of(line).rstrip().endswith("end")
    assert length(line) == 20


def test_the_rate_is_true_from_the_first_seconds_of_work_and_then_dies_away():
    throughput = Throughput()
    throughput.recall(0, 0, [], 0)
    for second in range(1, 31):
        throughput.sample(second, 0, busy=False)
    for second in range(1, 91):
        throughput.sample(30 + second, 3 * second, busy=True)
        assert second < 2 or throughput.per_minute == pytest.approx(180)
    for second in range(121, 190):
        throughput.sample(second, 270, busy=False)
    assert throughput.per_minute == 0


def test_one_quick_job_reads_as_one_a_minute():
    throughput = Throughput()
    throughput.recall(0, 0, [], 0)
    throughput.sample(1, 1, busy=False)
    assert round(throughput.per_minute) == 1
