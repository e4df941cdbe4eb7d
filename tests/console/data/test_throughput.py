import pytest

from tuirunner.console.data.throughput import Throughput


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
