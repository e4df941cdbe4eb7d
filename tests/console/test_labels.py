"""What rows call jobs and groups, and the progress that is read from a line of output."""

import pytest

from tuirunner.console.labels import group_title, label_alone, label_within, latest_line
from tuirunner.console.lines import text_of
from tuirunner.jobspec.jobs import read_job
from tuirunner.model.outline import Fold
from tuirunner.model.spec import JobSpec

SWEEP = {"lr": ["0.1", "0.01"], "seed": ["1", "10"], "data": ["x"]}


def labels(*jobs):
    specs = [spec for job in jobs for spec in read_job(job, JobSpec(""))]
    fold = Fold(None, {}, True, 0, (specs[0], specs[-1]))
    return group_title(fold), text_of(label_within(specs[1], fold).main)


@pytest.mark.parametrize(
    ("jobs", "title", "second"),
    [
        (
            [{"command": "train --lr {lr} {data} > {lr}-{seed}.log", "matrix": SWEEP}],
            "train --lr {lr} x > {lr}-{seed}.log",
            "lr=0.1 seed=10",
        ),
        (
            [{"command": ["convert", "{}", "{/.}.jpg"], "each": ["in/a b.raw", "in/c.raw"]}],
            "convert {} {/.}.jpg",
            "in/c.raw",
        ),
        ([{"command": "t {n}", "name": "fit", "matrix": {"n": [1, 2]}}], "fit", "n=2"),
        ([{"command": "t {n}", "name": "fit-{n}", "matrix": {"n": [1, 2]}}], "t {n}", "fit-2"),
        ([{"commands": ["gzip -9 a", "gzip -9 b"]}], "gzip -9 …", "gzip -9 b"),
        ([{"commands": ["ls", "du"]}], "ls … du", "du"),
        (
            [{"command": "make a", "name": "get"}, {"command": "make b", "name": "put"}],
            "get … put",
            "put",
        ),
    ],
)
def test_a_group_says_what_its_jobs_share_and_each_job_how_it_differs(jobs, title, second):
    assert labels(*jobs) == (title, second)


def test_a_job_away_from_its_group_leads_with_its_values():
    spec = JobSpec("train 0.1", params=(("lr\x1b", "0.1\x07"),))
    assert text_of(label_alone(spec).whole) == r"lr\x1b=0.1\x07  train 0.1"


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ("epoch 9/36 accuracy 93%", 0.25),
        ("tests/test_a.py ....   [ 44%]", 0.44),
        ("[3/12] Building a.o", 0.25),
        ("12.5 % done", 0.125),
        ("5 / 10.", 0.5),
        *((line, None) for line in ("2030/01/02", "1/2/2030", "in 1/2.txt", "a/1/2", "7/3", "0/0")),
        *((line, None) for line in ("250% CPU", "up +5%", "1.5/2", "")),
    ],
)
def test_a_percentage_or_a_count_gives_a_share_and_a_date_or_path_does_not(line, share):
    assert latest_line(line)[1] == share


def test_a_jobs_own_bar_makes_way_for_the_rest_of_its_line():
    assert latest_line(" 61%|██████▏   | 22/36 [00:03]") == ("61% 22/36 [00:03]", 0.61)
