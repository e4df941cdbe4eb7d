"""The sample job files, run by a real runner."""

import os
import sys
import tarfile

import pytest

from tuirunner.config.bundled import bundled


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The samples' temporary folder. Their own must be left as it was."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    before = os.listdir(bundled("sample_jobs"))
    yield folder
    assert os.listdir(bundled("sample_jobs")) == before


def submit(queue, name):
    return queue.submit_file(os.path.join(bundled("sample_jobs"), name))


def outputs(queue, ids):
    return {job.name: queue.log(job.id).read(0, 10_000).decode() for job in queue.jobs(ids)}


def test_the_pipeline_releases_and_cleans_up(queue, serve, scratch):
    serve()
    ids = submit(queue, "pipeline.toml")
    assert queue.wait(ids).ok
    printed = outputs(queue, ids)
    assert printed["test-api"] == "hello from build api\n"
    assert printed["deploy"].startswith("deployed to staging: ")
    assert printed["report"] == "released\n"
    assert not os.listdir(scratch)


def test_a_broken_pipeline_releases_nothing(queue, serve, scratch, monkeypatch):
    monkeypatch.setenv("BREAK", "api")
    serve()
    ids = submit(queue, "pipeline.toml")
    queue.wait(ids)
    causes = {job.name: job.cause for job in queue.jobs(ids) if job.cause}
    assert causes == {"test-api": "exit", "package": "dependency", "deploy": "dependency"}
    assert outputs(queue, ids)["report"] == "nothing was released\n"


def test_the_sweep_uses_both_gpus_and_no_other(queue, serve, scratch):
    ids = submit(queue, "gpu-sweep.toml")
    serve(gpu_devices="0,1")
    assert queue.wait(ids).ok
    printed = outputs(queue, ids)
    assert "lr=0.01 and seed=2" in printed["train-0.01-2"]
    assert {text.partition("GPU ")[2][:1] for text in printed.values()} == {"0", "1", ""}


def test_the_backup_makes_an_archive_that_the_clean_up_keeps(queue, serve, scratch):
    submit(queue, "nightly-backup.toml")
    serve()
    assert queue.wait([queue.run_schedule("backup"), queue.run_schedule("prune")]).ok
    (archive,) = scratch.glob("*/*")
    with tarfile.open(archive) as saved:
        assert "./nightly-backup.toml" in saved.getnames()


def test_the_sweep_from_a_table_ends_in_its_results(queue, serve, scratch, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    serve()
    ids = submit(queue, "sweep.toml")
    assert queue.wait(ids).ok
    heading, *rows = (line.split() for line in outputs(queue, ids)["compare"].splitlines())
    assert heading[2:9] == ["Method", "Learning", "rate", "Momentum", "seed", "loss", "slope"]
    losses = [float(row[7]) for row in rows]
    assert (len(losses), losses) == (8, sorted(losses))
    assert rows[-1][3:5] == ["plain", "0.01"]
