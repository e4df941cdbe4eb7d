from datetime import date, datetime, time

import pytest

from tuirunner.jobspec.times import parse_time, parse_zone
from tuirunner.model.errors import BadInput

pytestmark = pytest.mark.usefixtures("in_new_york")


def moment(text):
    return datetime.fromisoformat(text).timestamp()


# A Saturday, the day before the clocks go forward.
NOW = moment("2030-03-09T12:00-05:00")


@pytest.mark.parametrize(
    "spelled",
    [
        *("18:30", "18:30:00", "6:30pm", "6:30 P.M.", "at 18:30", "today 18:30", "Sat 18:30"),
        *("2030-03-09 18:30", "2030-03-09T18:30:00", "2030/3/9 6:30 PM", "20300309T183000"),
        *("9 Mar 2030 18:30", "March 9, 2030 at 6:30pm", "2030-03-09t23:30z", "23:30 UTC"),
        *("2030-03-10 00:30 +0100", "2030-03-09T18:30:00.000-05:00", "in 6h30m", "+6.5h"),
        *(time(18, 30), datetime(2030, 3, 9, 18, 30), NOW + 23400, f"@{NOW + 23400:.0f}"),
    ],
)
def test_every_spelling_of_a_time_is_the_same(spelled):
    assert parse_time(spelled, NOW) == moment("2030-03-09T18:30-05:00")


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        ("9:00", "2030-03-10T09:00-04:00"),
        ("noon", "2030-03-10T12:00-04:00"),
        ("12am", "2030-03-10T00:00-05:00"),
        ("2:30", "2030-03-10T03:30-04:00"),
        ("saturday 9am", "2030-03-16T09:00-04:00"),
        ("tomorrow", "2030-03-10T00:00-05:00"),
        (date(2030, 7, 1), "2030-07-01T00:00-04:00"),
    ],
)
def test_a_bare_time_is_its_next_occurrence_on_the_local_clock(spelled, meant):
    assert parse_time(spelled, NOW) == moment(meant)


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        ("now + 5 minutes", "2030-03-09T12:05-05:00"),
        ("now+1h30m", "2030-03-09T13:30-05:00"),
        ("now + 1 day", "2030-03-10T12:00-04:00"),
        ("now + 24 hours", "2030-03-10T13:00-04:00"),
        ("1am tomorrow", "2030-03-10T01:00-05:00"),
        ("23:00 friday", "2030-03-15T23:00-04:00"),
        ("23:00 saturday", "2030-03-16T23:00-04:00"),
        ("10am Jul 31", "2030-07-31T10:00-04:00"),
        ("10am 1 March", "2031-03-01T10:00-05:00"),
        ("noon feb 29", "2032-02-29T12:00-05:00"),
        ("9am Jul 31, 2031", "2031-07-31T09:00-04:00"),
        ("0930 2030-07-31", "2030-07-31T09:30-04:00"),
        ("2030 07 31", "2030-07-31T00:00-04:00"),
        ("1830", "2030-03-09T18:30-05:00"),
        ("teatime", "2030-03-09T16:00-05:00"),
        ("9am + 3 days", "2030-03-12T09:00-04:00"),
        ("midnight + 1 hour", "2030-03-10T01:00-05:00"),
        ("4pm utc tomorrow - 1 hour", "2030-03-10T15:00Z"),
        ("next week", "2030-03-16T12:00-04:00"),
        ("9am next month + 2 days", "2030-04-11T09:00-04:00"),
        ("noon mar 31 + 1 month", "2030-05-01T12:00-04:00"),
    ],
)
def test_the_forms_of_at_are_read(spelled, meant):
    assert parse_time(spelled, NOW) == moment(meant)


@pytest.mark.parametrize(
    ("spelled", "cause"),
    [
        ("01/02/2030", "ambiguous"),
        ("1.2.30 9:00", "ambiguous"),
        *((bad, "not a time") for bad in ("", "25:00", "13pm", 1830, "18.30", "2030-02-30", True)),
        ("9:00 01/02/2030", "ambiguous"),
        *((bad, "not a time") for bad in ("18:30 EST", "9am feb 30", "x + 1 day", "9am next")),
        (NOW * 1000, "between the years"),
    ],
)
def test_a_bad_time_is_refused(spelled, cause):
    with pytest.raises(BadInput, match=cause):
        parse_time(spelled, NOW)


def test_zones_are_found_in_any_case_and_suggested():
    assert parse_zone("europe/lisbon") == parse_zone("Europe/Lisbon") == "Europe/Lisbon"
    assert parse_zone("utc") == "UTC"
    assert parse_zone("<+03>-3") == "<+03>-3"
    for slip in ("New York", "America/NewYork"):
        with pytest.raises(BadInput, match="did you mean 'America/New_York'"):
            parse_zone(slip)
    for bad in (
        "Europe",
        "/etc/passwd",
        "X/../..",
        "",
        5,
        "UTC+3",
        "CET-1CEST",
        "CET-1CEST,M13.1.0,M1.1.0",
    ):
        with pytest.raises(BadInput, match="not a time zone"):
            parse_zone(bad)
