from collections import Counter

from tuirunner.model.estimates import time_left, times_left
from tuirunner.model.views import Project


def project(name, queued, *, limit=4, mean_run=1.0, paused=False):
    return Project(name, limit, paused, Counter(queued=queued, scheduled=1000), None, mean_run)


def test_projects_share_the_workers_until_the_smaller_ends():
    assert times_left([project("big", 100), project("small", 20)], 4) == {"small": 10, "big": 30}


def test_a_limit_or_too_few_jobs_leave_workers_unused():
    projects = [project("limited", 100, limit=1), project("single", 1, mean_run=60.0)]
    assert times_left(projects, 4) == {"limited": 100, "single": 60}


def test_no_guess_is_made_without_history_or_work():
    projects = [project("new", 5, mean_run=None), project("done", 0), project("p", 5, paused=True)]
    assert times_left(projects, 4) == {}


def test_jobs_that_are_blocked_go_no_faster_than_now():
    assert times_left([Project("p", 8, False, Counter(running=2, blocked=8), 1, 60)], 8) == {
        "p": 300
    }


def test_no_guess_is_made_once_every_running_job_has_far_outrun_the_mean():
    assert time_left(10, [15, 300], 0) == 0
    assert time_left(10, [22, 300], 4) is None
