"""The lanes and the SQL that counts blocked jobs give the answers of the one rule in the model."""

import random

import pytest

from tuirunner.model.selection import Selection
from tuirunner.present import reasons


@pytest.mark.parametrize("seed", range(3))
def test_a_runner_with_free_workers_starts_exactly_the_jobs_with_no_obstacle(queue, paper, seed):
    pick = random.Random(seed).choice
    runner = paper(max_workers=100, labels=("gpu",), project_limits={"a": 2})
    queue.pause("c")
    for _ in range(40):
        job_id = queue.submit(
            "true",
            project=pick("abbc"),
            **pick([{}, {}, {"key": "k"}, {"hold": True}, {"delay": "1h"}]),
            runs_on=pick([[], [], ["gpu"], ["tpu"]]),
        )
        may_start = queue.job(job_id).obstacle is None
        assert runner.step() == ([job_id] if may_start else [])
    blocked = [job.id for job in queue.jobs() if job.reason]
    assert list(queue.ids(Selection(states=("blocked",)))) == blocked
    assert queue.status().counts["blocked"] == len(blocked) > 0


def test_front_ends_get_shorter_words_without_reading_the_long_ones(queue):
    later, cancelled, bare = (queue.submit("true", delay="1h") for _ in range(3))
    queue.cancel(cancelled, "cancelled: twice, in error")
    queue.cancel(bare)
    job = queue.job(later)
    assert job.why.startswith(reasons.why_beside_countdown(job) + ", in ")
    assert reasons.why_beside_state(queue.job(cancelled)) == "cancelled: twice, in error"
    assert reasons.why_beside_state(queue.job(bare)) == ""
