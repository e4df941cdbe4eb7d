from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuirunner.model.calendar import latest_due, next_due, parse_cron
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec, ScheduleSpec

NEW_YORK = ZoneInfo("America/New_York")
# Noon on the Friday before each of the clock changes.
SPRING = datetime(2030, 3, 8, 12, tzinfo=NEW_YORK).timestamp()
AUTUMN = datetime(2030, 11, 1, 12, tzinfo=NEW_YORK).timestamp()


def schedule(cron=None, every=None, timezone="America/New_York"):
    return ScheduleSpec("test", JobSpec("true"), cron, every, timezone)


def firings(spec, start, count):
    times = [start]
    while len(times) <= count:
        times.append(next_due(spec, times[-1], start))
    return times[1:]


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", SPRING, ["09 02:30 EST", "10 03:00 EDT", "11 02:30 EDT"]),
        ("30 1 * * *", SPRING, ["09 01:30 EST", "10 01:30 EST", "11 01:30 EDT"]),
        ("30 2 * * *", AUTUMN, ["02 02:30 EDT", "03 02:30 EST", "04 02:30 EST"]),
        ("30 1 * * *", AUTUMN, ["02 01:30 EDT", "03 01:30 EDT", "04 01:30 EST"]),
    ],
)
def test_a_daily_job_fires_once_a_day_across_a_clock_change(cron, start, expected):
    times = firings(schedule(cron), start, 3)
    assert [f"{datetime.fromtimestamp(due, NEW_YORK):%d %H:%M %Z}" for due in times] == expected


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
@pytest.mark.parametrize("cron", ["0 * * * *", "@hourly"])
def test_an_hourly_job_fires_every_real_hour_across_a_clock_change(cron, start):
    assert {later - due for due, later in pairwise(firings(schedule(cron), start, 72))} == {3600}


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
@pytest.mark.parametrize(
    "cron",
    ["30 2 * * *", "30 1 * * *", "0 * * * *", "15,45 1-3 * * *", "*/20 1 * * *", "0 */2 * * *"],
)
def test_asked_at_any_moment_the_due_times_are_the_same(cron, start):
    spec = schedule(cron)
    times = firings(spec, start, 100)
    for now in range(int(times[0]), int(start) + 3 * 86400, 600):
        for moment in (now, now + 0.5):
            assert next_due(spec, moment, start) == min(due for due in times if due > moment)
            assert latest_due(spec, moment, start) == max(due for due in times if due <= moment)


@pytest.mark.usefixtures("in_new_york")
def test_with_no_zone_the_machines_clock_is_followed():
    assert firings(schedule("30 2 * * *", timezone=None), SPRING, 3) == firings(
        schedule("30 2 * * *"), SPRING, 3
    )


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
@pytest.mark.parametrize("cron", ["30 1 * * *", "30 2 * * *", "0 * * * *"])
def test_a_posix_rule_is_followed_like_the_zone_that_it_describes(cron, start, monkeypatch):
    rule = "EST5EDT,M3.2.0,M11.1.0"
    expected = firings(schedule(cron), start, 60)
    assert firings(schedule(cron, timezone=rule), start, 60) == expected
    monkeypatch.setenv("TZ", rule)
    assert firings(schedule(cron, timezone=None), start, 60) == expected


def test_every_keeps_true_spacing():
    spec = schedule(every=6000)
    assert firings(spec, SPRING, 50) == [SPRING + 6000 * n for n in range(1, 51)]
    assert latest_due(spec, SPRING + 8 * 3600, SPRING) == SPRING + 24000


@given(st.floats(1, 1e6), st.floats(1e9, 4e9), st.floats(-1e5, 1e8))
def test_rounding_never_repeats_or_skips_a_due_time(every, anchor, elapsed):
    spec, now = schedule(every=every), anchor + elapsed
    latest, following = latest_due(spec, now, anchor), next_due(spec, now, anchor)
    assert latest <= now < following
    assert next_due(spec, latest, anchor) == following == latest_due(spec, following, anchor)


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 0 31 2 *", "never falls due"),
        ("0 0 */31 2 1#2", "never falls due"),
        ("*/100 * * * *", "step larger than the range of the minute.*`every`"),
        ("0 */25 * * *", "step larger than the range of the hour"),
        ("60 * * * *", "bad minute, '60': use 0-59"),
        ("* * * * funday", "bad day-of-week"),
        ("* * * * 1#2/2", "bad day-of-week"),
        ("* * * * * *", "five fields"),
        ("@fortnightly", "five fields"),
    ],
)
def test_a_bad_expression_is_refused_with_the_reason(cron, cause):
    with pytest.raises(BadInput, match=cause):
        parse_cron(cron)


def test_good_expressions_are_tidied():
    spelled = (" 0\t0  29 2 * ", "@Daily", "*/60 9 * JAN mon-fri")
    assert [*map(parse_cron, spelled)] == ["0 0 29 2 *", "@daily", "*/60 9 * JAN mon-fri"]
