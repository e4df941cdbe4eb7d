"""Which runners a command acts on, pausing one, and a role that can only watch."""

import re
from pathlib import Path

import psycopg
import pytest

import tuirunner
from tests.support import both_databases, finished, until
from tuirunner import BadInput, Refused, Selection

MANUAL = (Path(__file__).parents[3] / "docs" / "cluster.md").read_text(encoding="utf-8")

pytestmark = pytest.mark.usefixtures("queue")
on_a_cluster = pytest.mark.parametrize("database", ["postgres"], indirect=True)


@pytest.fixture
def elsewhere(serve, tmp_path):
    """Starts a runner with a home of its own."""
    return lambda name, **more: serve(True, runner_name=name, home=str(tmp_path / name), **more)


def states(queue):
    return {runner.name: runner.state for runner in queue.runners()}


@on_a_cluster
def test_a_drain_is_for_this_homes_runner_unless_told_otherwise(call, queue, serve, elsewhere):
    elsewhere("east"), elsewhere("west")
    for verb in ("drain", "restart"):
        assert "no runner is live in this home" in call(verb, status=1).err
    with pytest.raises(Refused, match=r"--runner \(east, west\), or give --all"):
        queue.drain()
    with pytest.raises(BadInput):
        queue.drain(runner="east", all_runners=True)
    serve(True, runner_name="here")
    call("drain")
    assert states(queue) == {"east": "running", "here": "drained", "west": "running"}
    call("drain", "--all")
    assert set(states(queue).values()) == {"drained"}
    assert "`tuirunner drain --abort --runner east`" in call("add", "true").err
    call("drain", "--abort")
    assert states(queue) == {"east": "drained", "here": "running", "west": "drained"}


@on_a_cluster
def test_restart_all_reports_each_runner_and_keeps_a_pause(call, queue, serve_process, tmp_path):
    (broken := tmp_path / "config" / "tuirunner").mkdir(parents=True)
    serve_process("--name=here")
    serve_process("--name=far", env={"TUIRUNNER_HOME": str(tmp_path / "far")})
    own = {"TUIRUNNER_HOME": str(tmp_path / "bad"), "XDG_CONFIG_HOME": str(broken.parent)}
    serve_process("--name=bad", env=own)
    for folder in broken, tmp_path / "bad":
        (folder / "config.toml").write_text("max_workers = 'many'")
    call("pause", "--runner", "far")
    before = {runner.name: runner.started_at for runner in queue.runners()}
    said = call("restart", "--all", status=1).err
    assert "runner bad was not restarted" in said
    after = {r.name: (r.started_at > before[r.name], r.paused) for r in queue.runners()}
    assert after == {"bad": (False, False), "far": (True, True), "here": (True, False)}


@on_a_cluster
def test_a_paused_runner_sees_its_job_out_and_takes_no_other(call, queue, elsewhere, gate):
    elsewhere("east", max_workers=1)
    first = queue.submit(gate.command)
    until(lambda: queue.job(first).state == "running")
    elsewhere("west", max_workers=1)
    many = queue.submit_many(["true"] * 150)
    until(lambda: queue.count(Selection(states=("succeeded",))) > 10)
    call("pause", "--runner", "east")
    gate.open()
    tied = queue.submit("true", runs_on=["east"], priority="high")
    assert queue.wait([first, *many]).ok
    assert call("list", "--runner", "east", "--ids").ids == [first]
    assert re.search(r"RUNNER.*\n.* west ", call("list", "--runner", "west").out)
    assert re.search(r"east +paused", call("status").out)
    assert [each["paused"] for each in call("status", "--json").json["runners"]] == [True, False]
    metrics = call("metrics").out
    assert 'tuirunner_runner_taking_work{runner="east"} 0' in metrics
    assert 'tuirunner_runner_workers{runner="west"} 1' in metrics
    assert "east stays paused" in call("resume").err
    call("resume", "--runner", "east")
    assert finished(queue, tied).runner == "east"


@both_databases
def test_the_only_runner_can_be_paused_too(call, queue, serve):
    serve(runner_name="only", kill_grace=0)
    call("pause", "web", "--runner", "only", status=2)
    assert "there is only" in call("pause", "--runner", "other", status=1).err
    call("pause", "--runner", "only")
    assert "`tuirunner resume --runner only`" in call("add", "true").err
    # It is due after the other was queued, so by then the runner has passed that over.
    later = queue.submit("true", delay=0.05)
    until(lambda: queue._db.value("SELECT stage FROM jobs WHERE id = ?", (later,)) == "queued")
    assert queue.job(1).attempt == 0
    call("resume", "--runner", "only")
    assert queue.wait().ok


@on_a_cluster
def test_run_hosts_a_runner_only_when_asked(call, queue, elsewhere, write, background, monkeypatch):
    monkeypatch.setattr("tuirunner.cli.verbs.run.PATIENCE", 0)
    jobs = write('[[job]]\ncommand = "true"\nproject = "mine"')
    assert "only with --host" in call("run", "-j2", jobs, status=2).err
    assert "With --host" in call("run", jobs, status=1).err
    assert queue.runners() == []
    elsewhere("east", projects=("theirs",))
    queue.submit("true", runs_on=["absent"])
    call("run", "--host", "-j2", jobs)
    until(lambda: list(states(queue)) == ["east"])


@on_a_cluster
def test_the_manuals_role_can_watch_everything_and_change_nothing(
    call, queue, elsewhere, postgres, monkeypatch, tmp_path
):
    runner, url = elsewhere("east"), queue.settings.database_url
    queue.schedule("tick", "true", every="1h")
    finished(queue, queue.submit("seq 1000; echo '{}'", group="g", key="k"))
    queue.drain(runner="east")
    runner.exit_when_drained()
    runner.wait()
    [grants] = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
    with psycopg.connect(url) as connection:
        connection.execute(grants.replace("ROLE jobs", "ROLE admin"))
        queue.submit("true", connection=connection)  # which a client that may write would admit
    monkeypatch.setenv("TUIRUNNER_DATABASE_URL", url.replace("admin@", "watcher@"))
    for words in (
        *("status", "list", "list --runner east --json", "show 1", "summary", "groups", "limit"),
        *("logs 1", "logs 1 --follow", "logs 1 --path", "results @g", "export --all", "wait 1"),
        *("history", "metrics", "schedule list", "schedule show tick", "schedule export"),
        *("cancel --all --dry-run", "add --dry-run true"),
    ):
        call(*words.split())
    assert "permission" not in call("doctor", status=None).out
    for words in ("add true", "discard 1", "pause", "schedule run tick", "serve"):
        assert "role may only read" in call(*words.split(), status=1).err
    with tuirunner.connect() as watcher:
        assert (watcher.read_only, bool(watcher.events())) == (True, True)
