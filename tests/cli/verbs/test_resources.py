"""What the command line says of CPUs, memory and GPUs."""

import re
from contextlib import closing

import pytest

from tests.store.simulation import PaperRunner
from tests.support import both_databases, wait_for_output
from tuirunner.model.capacity import Capacity

HAS = {
    "total_cpus": 8,
    "total_memory": "64GB",
    "gpu_devices": "2,3",
    "total_resources": "licence=4",
}


@pytest.mark.parametrize(
    ("option", "why"),
    [
        ("--memory=100GB", "needs 100 GB; no live runner has more than 64 GB"),
        ("--resource=disk=1", "needs 1 disk; no live runner has any"),
    ],
)
def test_a_job_that_could_never_fit_says_so(call, serve, option, why):
    serve(**HAS)
    assert call("add", "--hold", option, "true").err == f"Job 1 {why}.\n"
    call("release", 1)
    assert why in call("list").out
    assert f"Its job {why}." in call("schedule", "add", "a", "--every=1d", option, "true").err
    assert call("add", "--hold", "--memory=64GB", "--gpus=2", "true").err == ""
    field = option[2:].replace("resource=", "resources=")
    assert call("edit", 2, "--set", field).err == f"Changed job 2.\nJob 2 {why}.\n"


def test_run_gives_up_on_a_job_that_could_never_fit(call, write, monkeypatch):
    monkeypatch.setattr("tuirunner.cli.verbs.run.PATIENCE", 0.05)
    path = write('[[job]]\ncommand = "true"\ngpus = 2')
    said = call("run", "--gpu-devices=0", path, status=1).err
    assert "Job 1 needs 2 GPUs; no live runner has more than 1." in said
    assert "1 job did not finish" in said


@both_databases
def test_use_is_shown_against_capacity(call, serve, queue, gate):
    name = serve(**HAS).name
    needs = ["--cpus=2.5", "--memory=12GB", "--gpus=1", "--resource=licence=3"]
    call("add", *needs, f"echo; {gate.command}")
    wait_for_output(queue, 1)

    assert re.search(r"2.5/8 +12/64 GB +3/4 +1/2 .*\n\n.*\n.* 2 +job 1\n", call("status").out)
    [runner] = call("status", "--json").json["runners"]
    assert runner["resources"] == {
        "cpus": {"total": 8, "used": 2.5},
        "memory": {"total": 64e9, "used": 12e9},
        "gpus": {"total": 2, "used": 1},
        "licence": {"total": 4, "used": 3},
    }
    assert runner["gpu_devices"] == {"2": [1], "3": []}
    metrics = call("metrics").out
    assert f'tuirunner_resource_used{{resource="licence",runner="{name}"}} 3.0' in metrics
    assert f'tuirunner_gpu_jobs{{device="2",runner="{name}"}} 1.0' in metrics
    assert re.search(r"On GPU +2\n", call("show", 1).out)
    assert call("show", 1, "--json").json["gpu_devices"] == ["2"]

    gate.open()
    call("add", "--wait", "--after=1", "--matrix=n=1,2", "--cpus=4", "true {n}")
    call("add", "--wait", "true")
    for selection in ((), ("1-4",)):
        [project] = call("summary", "--json", *selection).json["projects"]
        assert [(each["jobs"], each["asked"]["cpus"]) for each in project["demands"]] == [
            (2, 4),
            (1, 2.5),
        ]
    assert re.search(r"1 +2.5 CPUs, 1 GPU, 3 licence, 12 GB +0\.\d\d", call("summary").out)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("asks", [("--runs-on", "small"), ("--project", "other")])
def test_only_a_runner_that_would_take_a_job_counts_as_room_for_it(call, queue, database, asks):
    large = PaperRunner(Capacity(64, 10**12, (), {}), runner_name="large", projects=["default"])
    with closing(large), closing(PaperRunner(runner_name="small")):
        why = "needs 12 GB; no live runner has more than 8 GB"
        assert call("add", "-g", "g", "--memory=12GB", *asks, "true").err == f"Job 1 {why}.\n"
        assert call("add", "-g", "g", "--memory=12GB", "true").err == ""
        assert queue.job(1).why == why
        assert call("list", "--ids", "--state", "blocked").ids == [1]
        assert call("list", "--ids", "--state", "queued").ids == [2]
        assert queue.status().counts["blocked"] == queue.group("g").counts["blocked"] == 1
