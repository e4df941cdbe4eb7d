"""What real runners give to jobs that name CPUs and GPUs, and what holds those jobs back."""

import os
import shlex
import threading

import pytest

from tests.runner.nvml import Card, Library
from tests.support import TUIRUNNER, Gate, both_databases, finished, output, until, wait_for_output
from tuirunner.runner import gpu_watch, gpus, runner

NAMES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "TUIRUNNER_JOB_CPUS", "OMP_NUM_THREADS")
SHOW = "echo " + " ".join(f'"[${{{name}-unset}}]"' for name in NAMES)
CARDS = "echo $CUDA_VISIBLE_DEVICES"


@pytest.fixture(autouse=True)
def nvml(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(gpu_watch, "_FRESH", 0.02)
    monkeypatch.setattr(runner, "TICK", 0.05)
    return Library(monkeypatch, [Card("GPU-a"), Card("GPU-b")])


def said(queue, command, **fields):
    return finished(queue, queue.submit(command, **fields)).last_line


def test_a_job_is_told_only_of_what_it_names(queue, serve, nvml, monkeypatch):
    serve(total_cpus=4)
    assert said(queue, SHOW) == "[unset] [unset] [unset] [unset]"
    assert said(queue, SHOW, cpus=1, env={"OMP_NUM_THREADS": "7"}) == "[unset] [unset] [1] [7]"
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert said(queue, SHOW, cpus=2.5, gpus=0) == "[] [PCI_BUS_ID] [3] [3]"
    assert nvml.starts == 1  # to find the cards
    wrong = {"CUDA_VISIBLE_DEVICES": "5"}
    assert said(queue, SHOW, gpus=2, env=wrong) == "[0,1] [PCI_BUS_ID] [unset] [64]"


def test_a_job_that_it_submits_inherits_none_of_that_and_passes_a_reservation(queue, serve, gate):
    serve(total_cpus=2)
    add = shlex.join([*TUIRUNNER, "add", "--wait", SHOW])
    parent = queue.submit(f"{gate.command}; OMP_NUM_THREADS=9 {add}", cpus=1, gpus=1)
    big = queue.submit("true", cpus=2)
    until(lambda: queue.job(big).why == "needs 2 CPUs, 1 free; next in line")
    gate.open()
    assert queue.wait([parent, big], timeout=60).ok
    assert queue.job(big + 1).last_line == "[unset] [unset] [unset] [9]"


@both_databases
def test_fractions_share_a_card_and_an_adopted_job_keeps_its_own(queue, serve, gate, tmp_path):
    first, other = serve(total_cpus=8, max_workers=8), Gate(tmp_path, "other")
    halves = queue.submit_many([{"command": f"{CARDS}; {gate.command}", "gpus": 0.5}] * 2)
    whole = queue.submit(f"{CARDS}; {other.command}", gpus=1)
    assert [wait_for_output(queue, each) for each in (*halves, whole)] == [["0"], ["0"], ["1"]]
    first.hand_over("restart")
    first.wait()
    last = queue.submit(CARDS, gpus=1)
    serve(total_cpus=8, max_workers=8)
    until(lambda: queue.job(last).why == "needs 1 GPU, 0 free; next in line")
    assert queue.runners()[0].cards == {"0": tuple(halves), "1": (whole,)}
    other.open()
    assert (finished(queue, last).gpus, output(queue, last)) == (("1",), b"1\n")


def test_a_card_that_another_program_uses_is_not_handed_out(queue, serve, nvml):
    serve()
    nvml.cards[0].pids = [os.getpid()]
    assert said(queue, CARDS, gpus=1) == "1"
    both = queue.submit(CARDS, gpus=2)
    until(lambda: queue.job(both).why == "needs 2 GPUs, 1 free; another program has GPU 0")
    assert said(queue, "echo passed") == "passed"
    nvml.cards[0].pids = []
    assert finished(queue, both).last_line == "0,1"


def test_our_own_job_is_no_stranger_on_a_card_that_it_shares(queue, serve, nvml, gate):
    serve(gpu_devices="0")
    [pid] = wait_for_output(queue, queue.submit(f"echo $$; {gate.command}", gpus=0.5))
    nvml.cards[0].pids = [int(pid), 2**22 + 1]  # the second is as a container would see it
    assert said(queue, CARDS, gpus=0.5) == "0"
    nvml.cards[0].pids += [os.getpid()]
    job_id = queue.submit("true", gpus=0.5)
    until(lambda: "another program" in queue.job(job_id).why)


def test_busy_cards_may_be_handed_out_on_request(queue, serve, nvml):
    nvml.cards[0].pids = [os.getpid()]
    serve(avoid_busy_gpus=False)
    assert said(queue, CARDS, gpus=2) == "0,1"


def test_a_driver_that_hangs_holds_up_only_the_jobs_that_need_it(queue, serve, monkeypatch):
    answers, users = threading.Event(), gpus.users
    monkeypatch.setattr(gpus, "users", lambda cards: answers.wait(30) and users(cards))
    serve()
    stuck = queue.submit("true", gpus=1)
    assert (said(queue, "echo passed"), queue.job(stuck).attempt) == ("passed", 0)
    answers.set()
    assert finished(queue, stuck).state == "succeeded"


def test_while_memory_is_low_one_job_runs_at_a_time(queue, serve, gate):
    serve(min_free_memory="100%")
    first, second = queue.submit_many([f"echo; {gate.command}", "true"])
    wait_for_output(queue, first)
    job = queue.job(second)
    assert (job.reason, job.why) == ("resources", f"memory is low on {queue.job(first).runner}")
    gate.open()
    assert finished(queue, second).started_at >= queue.job(first).finished_at
