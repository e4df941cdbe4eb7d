"""Finding what a machine has."""

import os
import sys

import pynvml
import pytest

from tests.runner.nvml import Card, Library
from tuirunner.keeper import cgroups
from tuirunner.runner import gpus, machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
GB = 10**9

# For each: /proc/self/cgroup, the mounts' roots, folders, kinds and options, and the files.
VERSION_2 = (
    "0::/slice/unit",
    [("/", "all", "cgroup2", "rw")],
    {
        "all/slice/cpu.max": "250000 100000",
        "all/slice/memory.max": 8 * GB,
        "all/slice/memory.current": 8 * GB,
        "all/slice/memory.stat": f"anon 1\nactive_file {GB // 4}\ninactive_file {GB // 4}",
        "all/slice/unit/cpu.max": "max 100000",
        "all/slice/unit/memory.max": "max",
    },
)
VERSION_1_IN_A_CONTAINER = (
    "3:cpu,cpuacct:/docker/1/inner\n2:memory:/docker/1\n1:cpuset:/\n0::/",
    [
        ("/", "unified", "cgroup2", "rw"),
        ("/", "cpuset", "cgroup", "rw,cpuset"),
        ("/docker/1", "cpu", "cgroup", "rw,cpu,cpuacct"),
        ("/docker/1", "memory", "cgroup", "rw,memory"),
    ],
    {
        "cpu/cpu.cfs_quota_us": 125000,
        "cpu/cpu.cfs_period_us": 50000,
        "cpu/inner/cpu.cfs_quota_us": -1,
        "memory/memory.limit_in_bytes": 8 * GB,
        "memory/memory.usage_in_bytes": 8 * GB,
        "memory/memory.stat": f"active_file 1\ntotal_inactive_file {GB // 2}",
    },
)


@pytest.fixture
def lay_out(tmp_path, write, monkeypatch):
    def lay_out(membership="", mounts=(), files=None, available=50):
        write(membership, "proc/self/cgroup")
        lines = (
            f"1 1 0:1 {r} {tmp_path}/{at} rw - {kind} x {how}\n" for r, at, kind, how in mounts
        )
        write("".join(lines), "proc/self/mountinfo")
        write(f"MemTotal: 100000000 kB\nMemAvailable: {available}000000 kB\n", "proc/meminfo")
        for name, content in (files or {}).items():
            write(f"{content}\n", name)

    monkeypatch.setattr(cgroups, "PROC", f"{tmp_path}/proc")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6})
    return lay_out


def is_low(settings, floor):
    return machine.MemoryGuard(settings._replace(min_free_memory=floor)).is_low()


def test_with_no_cgroup_it_has_its_affinity_and_all_memory(lay_out, settings):
    lay_out(available=4)
    assert machine.capacity(settings)[:2] == (4, 102.4 * GB)
    assert [is_low(settings, floor) for floor in (0.05, 0.03, 0)] == [True, False, False]


@pytest.mark.parametrize("layout", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_the_tightest_cgroup_above_it_holds(lay_out, settings, layout):
    lay_out(*layout)
    assert machine.capacity(settings)[:2] == (2.5, 8 * GB)
    assert [is_low(settings, floor) for floor in (0.05, 0.07)] == [False, True]


@pytest.fixture
def nvml(monkeypatch):
    instances = {0: Card("MIG-e1"), 3: Card("MIG-e2", pids=[8])}
    cards = [
        Card("GPU-a1", pids=[5, 6]),
        Card("GPU-a2"),
        Card("GPU-b1", status=pynvml.NVML_ERROR_NO_PERMISSION),
        Card("GPU-c1"),
        Card("GPU-d1", instances=instances),
    ]
    yield (library := Library(monkeypatch, cards))
    assert library.users == 0


def test_settings_beat_what_is_found(nvml, settings):
    given = {"total_cpus": 64, "total_memory": GB, "gpu_devices": (), "total_resources": {"a": 1}}
    assert machine.capacity(settings._replace(**given)) == tuple(given.values())
    assert nvml.starts == 0


@pytest.mark.parametrize(
    ("listed", "found"),
    [
        (None, "0 1 3 MIG-e1 MIG-e2"),
        ("", ""),
        ("NoDevFiles", ""),
        ("3, 1", "3 1"),
        ("0,3,-1,1", "0 3"),
        ("GPU-c,GPU-a2,GPU-a,0", "3 1"),
        ("MIG-e2", "MIG-e2"),
        ("4", "MIG-e1 MIG-e2"),
    ],
)
def test_cards_are_found_within_the_visible_ones(nvml, monkeypatch, caplog, listed, found):
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert (gpus.visible(), caplog.text) == (tuple(found.split()), "")


@pytest.mark.parametrize("order", ["FASTEST_FIRST", "PCI_BUS_ID"])
def test_numbers_of_unlike_cards_need_the_order_of_the_bus(nvml, monkeypatch, caplog, order):
    nvml.cards[0].model = "NVIDIA T400"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert gpus.visible() == ("1",)
    assert ("set CUDA_DEVICE_ORDER" in caplog.text) == (order != "PCI_BUS_ID")


def test_a_broken_driver_gives_no_cards_and_says_why(nvml, caplog):
    nvml.status = pynvml.NVML_ERROR_DRIVER_NOT_LOADED
    assert (gpus.visible(), gpus.users(["0"])) == ((), {"0": set()})
    assert "Driver Not Loaded" in caplog.text


def test_each_cards_processes_are_listed(nvml):
    found = gpus.users(["GPU-a1", "1", "2", "MIG-e2"])
    assert found == {"GPU-a1": {5, 6}, "1": set(), "2": set(), "MIG-e2": {8}}
