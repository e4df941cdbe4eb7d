from datetime import time, timedelta

import pytest

from tuirunner.model.errors import BadInput
from tuirunner.model.units import (
    format_duration,
    format_priority,
    format_size,
    parse_duration,
    parse_priority,
    parse_size,
)


@pytest.mark.parametrize(
    "spelled",
    [
        *(5400, 5400.0, "5400", "5400s", "90m", " 90 MIN ", "1.5h", "1h30m", "1h 30m", "1:30:00"),
        *("1 hour, 30 minutes", "1 hour and 30 minutes", "PT1H30M", "90\xa0min"),
        *(timedelta(minutes=90), time(1, 30)),
    ],
)
def test_every_spelling_of_a_duration_is_the_same(spelled):
    assert parse_duration(spelled) == 5400


@pytest.mark.parametrize(
    ("spelled", "cause"),
    [
        ("1:30", "ambiguous: write 1h30m or 1m30s"),
        *((bad, "not a duration") for bad in ("", "soon", "1h30", "1,5h", "P1M", "1mo", "-5s")),
        *((bad, "not a duration") for bad in (True, None, [1], -1, float("nan"), float("inf"))),
        ("36501d", "100 years"),
    ],
)
def test_a_bad_duration_is_refused(spelled, cause):
    with pytest.raises(BadInput, match=cause):
        parse_duration(spelled)


@pytest.mark.parametrize(
    ("spelled", "size"),
    [
        (4096, 4096),
        ("1GB", 10**9),
        ("1 g", 10**9),
        ("1.5MiB", 1572864),
        ("9 bytes", 9),
        (1e9, 10**9),
    ],
)
def test_sizes(spelled, size):
    assert parse_size(spelled) == size


@pytest.mark.parametrize("spelled", ["", "big", "-1", "1,5GB", "1iB", "1001TB", True])
def test_a_bad_size_is_refused(spelled):
    with pytest.raises(BadInput):
        parse_size(spelled)


def test_priorities():
    spelled = ("low", "Normal", "MEDIUM", " high", "-3", "+7", 25, 2.0)
    assert [*map(parse_priority, spelled)] == [-10, 0, 0, 10, -3, 7, 25, 2]
    assert [*map(format_priority, (-10, 0, 10, 7))] == ["low", "normal", "high", "7"]


@pytest.mark.parametrize("spelled", ["urgent", "", 1.5, 1e-9, True, 10**9 + 1, "1e3", "²"])
def test_a_bad_priority_is_refused(spelled):
    with pytest.raises(BadInput):
        parse_priority(spelled)


def test_durations_and_sizes_are_shown_short():
    seconds = (0, 0.25, 0.9999, 1.54, 9.99, 59.6, 200, 3600, 3725, 90000, 30 * 86400, -1)
    assert (
        " ".join(map(format_duration, seconds))
        == "0s 250ms 1s 1.5s 10s 1m 3m20s 1h 1h2m 1d1h 30d 0s"
    )
    sizes = (0, 999, 1500, 999_999, 212_400_000, 10**12)
    assert [*map(format_size, sizes)] == ["0 B", "999 B", "1.5 kB", "1 MB", "212 MB", "1 TB"]
