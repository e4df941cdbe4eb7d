import pytest

from tuirunner.config.settings import load_settings
from tuirunner.jobspec.jobs import read_job
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec


def job(**fields):
    [spec] = read_job(fields, JobSpec("true"))
    return spec


@pytest.mark.parametrize(
    ("field", "given", "parsed"),
    [
        ("cpus", "4", 4),
        ("cpus", 1.001, 1.001),
        ("gpus", 1 / 6, 0.166),
        ("gpus", "2.0", 2),
        ("gpus", 0, 0),
        ("memory", "1.5 GiB", 3 * 2**29),
        ("resources", {"b": 1, "a": 0.5}, (("a", 0.5), ("b", 1))),
        ("resources", ["b=1,a=.5", "c=3"], (("a", 0.5), ("b", 1), ("c", 3))),
        ("resources", (("a", 2),), (("a", 2),)),
    ],
)
def test_amounts_are_read_as_people_write_them(field, given, parsed):
    assert getattr(job(**{field: given}), field) == parsed


@pytest.mark.parametrize(
    ("field", "given", "problem"),
    [
        *(("cpus", bad, "not an amount") for bad in (-1, "many", True, float("nan"), "inf", [1])),
        ("cpus", 0, "more than 0"),
        ("cpus", 0.0001, "least allowed"),
        ("cpus", "1e999", "limit"),
        ("gpus", 1.5, "whole number"),
        ("memory", 4000, "no unit is bytes"),
        ("memory", "lots", "not a size"),
        ("resources", "licence", "NAME=AMOUNT"),
        ("resources", {"licence": 0}, "'licence': must be more"),
        ("resources", {"licence": "x"}, "'licence': 'x' is not an amount"),
        ("resources", "a=1 a=2", "twice"),
        ("resources", {"GPUs": 1}, "built in"),
        ("resources", {"a b": 1}, "cannot name"),
    ],
)
def test_a_bad_amount_is_refused_by_name(field, given, problem):
    with pytest.raises(BadInput, match=f"{field}: .*{problem}"):
        job(**{field: given})


def test_settings_say_what_a_runner_has(tmp_path):
    (tmp_path / "config.toml").write_text(
        'total_memory = "64GB"\ngpu_devices = [2, "3"]\ntotal_resources = {a = 1, b = 2}'
    )

    def loaded(**flags):
        return load_settings({"home": tmp_path, **flags}, {"TUIRUNNER_TOTAL_CPUS": "1.5"})

    found = loaded(total_resources="b=0")
    assert (found.total_cpus, found.total_memory, found.gpu_devices) == (1.5, 64e9, ("2", "3"))
    assert found.total_resources == {"a": 1, "b": 0}
    assert loaded(gpu_devices="none").gpu_devices == ()
    with pytest.raises(BadInput, match="--gpu-devices: '0-3' is neither"):
        loaded(gpu_devices="0-3")
