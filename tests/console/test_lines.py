"""Fitting styled text to a width."""

from hypothesis import given
from hypothesis import strategies as st

from tuirunner.console.lines import Span, fit, length, meter, text_of, wrap

TEXT = st.text("ab 語é", max_size=30)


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
