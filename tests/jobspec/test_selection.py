import pytest

from tuirunner.jobspec.selection import parse_filter, parse_ids
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.selection import ALL, Selection


def test_ids_ranges_and_last():
    assert parse_ids(["3", "7-9,#12", "20\n21\r\n"]) == Selection(Ids([3, 7, 8, 9, 12, 20, 21]))
    assert parse_ids(["Last"]) == Selection(Ids(), last=True)
    assert len(parse_ids([f"1-{10**17}"]).ids) == 10**17
    assert parse_ids([]) == ALL


@pytest.mark.parametrize(
    ("word", "cause"),
    [("", "empty"), (",", "empty"), ("9-7", "7-9"), ("0", "start at 1"), ("7-", "not a job id")],
)
def test_a_bad_id_is_refused(word, cause):
    with pytest.raises(BadInput, match=cause):
        parse_ids([word])


def test_a_filter():
    text = 'Project:web project:"my app" state:FAILED,canceled some cause:timeout tag:x text'
    assert parse_filter(text + " id:3-4 since:1h") == Selection(
        Ids([3, 4]),
        projects=("web", "my app"),
        states=("failed", "cancelled"),
        causes=("timeout",),
        tags=("x",),
        match="some text",
        since=3600,
    )


def test_a_filter_makes_sense_while_it_is_typed():
    assert parse_filter("") == parse_filter(" state: project:") == ALL
    assert parse_filter("state:s").states == ("scheduled", "succeeded")
    assert parse_filter('http://x "state:a  b').match == "http://x state:a  b"
    with pytest.raises(BadInput, match="did you mean 'failed'"):
        parse_filter("state:faild")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("12", "a job's id"),
        (Selection(projects="web"), r"projects: expected a tuple such as \('web',\)"),
        (Selection(states=("faild",)), "'faild' is not one of"),
    ],
)
def test_a_slip_in_a_programs_selection_is_refused(queue, target, cause):
    with pytest.raises(BadInput, match=cause):
        queue.cancel(target)
