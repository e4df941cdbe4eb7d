"""Real runner processes on one PostgreSQL server."""

import glob
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest

import tuirunner
from tests.runner.test_recovery import keeper_of, linux_only
from tests.support import SOAK, TUIRUNNER, alive, finished, output, until, wait_for_output
from tuirunner import BadInput, Refused, Selection, StoreError
from tuirunner.client.migration import move_to_postgres
from tuirunner.store.admin import audit, transfer
from tuirunner.store.dispatch.dispatcher import Dispatcher
from tuirunner.store.query.logs import Log, log_path

SHORT_LEASE = {"TUIRUNNER_LEASE": "2s", "TUIRUNNER_KILL_GRACE": "0.2s"}


@pytest.fixture
def machine(serve_process, tmp_path):
    """Starts a runner with a home of its own, as on another machine."""
    homes = iter(range(99))

    def start(*args, env=None, **options):
        own = {"TUIRUNNER_HOME": str(tmp_path / f"machine{next(homes)}")}
        return serve_process(*args, env=own | (env or {}), **options)

    return start


def peak(lines, group):
    """The most jobs of a group that were ever between their own start and end lines."""
    running = most = 0
    for edge, *groups in lines:
        running += (1 if edge == "+" else -1) * (group in groups)
        most = max(most, running)
    return most


@pytest.mark.timeout(300)
def test_three_runners_start_each_job_once_and_never_pass_a_limit(queue, machine, tmp_path):
    count, evidence = 10_000 if SOAK else 800, tmp_path / "evidence"
    for _ in range(3):
        machine("--max-workers=6")
    queue.set_limit(2, project="p0")
    queue.set_limit(3, key="k")
    note = f"echo {{}} $TUIRUNNER_JOB_ID $TUIRUNNER_PROJECT $K >>{evidence}"
    job = {"command": f"{note.format('+')}; {note.format('-')}"}
    keyed = {"key": "k", "env": {"K": "k"}}
    queue.submit_many(
        job | {"project": f"p{n % 10}"} | (keyed if n % 11 == 0 else {}) for n in range(count)
    )
    assert queue.wait().ok
    lines = [line.split() for line in evidence.read_text().splitlines()]
    assert sorted(int(line[1]) for line in lines if line[0] == "+") == list(range(1, count + 1))
    assert (peak(lines, "p0") <= 2, peak(lines, "k") <= 3) == (True, True)
    assert queue.summary(Selection(projects=("p0",)))[0].peak == 2
    assert len({job.runner for job in queue.jobs()}) == 3
    assert audit.miscounts(queue._db) == []


def test_runners_started_together_migrate_once_and_differ_in_name(home, on_postgres):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    together = [subprocess.Popen([*TUIRUNNER, "serve"], **quiet) for _ in range(3)]
    try:
        until(lambda: os.path.exists(f"{home}/runner.log"))
        with tuirunner.connect() as queue:
            until(lambda: len({runner.name for runner in queue.runners()}) == 3)
            leaving, *staying = queue.runners()
            assert queue.wait_drained(queue.drain(runner=leaving.name))
            assert [
                runner.name
                for runner in until(lambda: [r for r in queue.runners() if r.state == "running"])
            ] == [r.name for r in staying]
    finally:
        for process in together:
            process.terminate()
        assert [process.wait(30) for process in together] == [0, 0, 0]


def test_any_runner_takes_over_a_killed_ones_jobs_and_upkeep(queue, machine):
    first = machine(env=SHORT_LEASE)
    once, again = (
        queue.submit("echo $$; [ $TUIRUNNER_ATTEMPT = 2 ] || sleep 999", retries=n, backoff=0.01)
        for n in (0, 1)
    )
    pids = [int(wait_for_output(queue, job_id)[0]) for job_id in (once, again)]
    second = machine(env=SHORT_LEASE)
    first.kill()
    until(lambda: [runner.pid for runner in queue.runners()] == [second.pid])
    queue.schedule("tick", "true", every="1s")
    assert (finished(queue, once).cause, finished(queue, again).state) == ("lost", "succeeded")
    assert not any(map(alive, pids))
    until(lambda: queue.count(Selection(match="tick", states=("succeeded",))))


def test_what_a_killed_runner_had_not_copied_of_a_log_is_saved_and_its_files_go(
    queue, serve_process, home
):
    first = serve_process(env=SHORT_LEASE)
    job_id = queue.submit("echo copied; sleep 999")
    wait_for_output(queue, job_id)
    first.send_signal(signal.SIGSTOP)
    keeper_of(first.pid).kill()
    first.kill()
    first.wait()
    with open(log_path(queue._db, job_id, 1), "ab") as log:
        log.write(rest := b"not copied\n" * 500_000)
    for of_no_job in ("", ".cut", ".copy"):
        Path(log_path(queue._db, 99, 1) + of_no_job).touch()
    serve_process(env=SHORT_LEASE | {"TUIRUNNER_KEEP": "1s"})
    until(lambda: not glob.glob(f"{home}/spool/*"))
    assert (queue.job(job_id).cause, output(queue, job_id) == b"copied\n" + rest) == ("lost", True)


def test_a_runner_spares_the_jobs_that_another_homes_keeper_still_has(queue, machine):
    first = machine()
    [pid] = wait_for_output(queue, queue.submit("echo $$; sleep 999"))
    first.kill()
    first.wait()
    until(lambda: not queue.runners())
    machine()
    assert alive(int(pid))


def test_a_runner_stops_what_a_dead_one_and_its_keeper_left_on_its_host(queue, machine):
    pids, runners = [], [machine(f"--project={project}") for project in "ab"]
    for project in "ab":
        pids += map(
            int, wait_for_output(queue, queue.submit("echo $$; sleep 999", project=project))
        )
    runners[0].send_signal(signal.SIGSTOP)
    keeper_of(runners[0].pid).kill()
    runners[0].kill()
    runners[0].wait()
    until(lambda: len(queue.runners()) == 1)
    assert all(map(alive, pids))
    machine()
    assert [alive(pid) for pid in pids] == [False, True]


def test_a_frozen_runners_job_is_stopped_before_anyone_else_starts_it(queue, machine, tmp_path):
    frozen = machine("--project-limits=p=3", env=SHORT_LEASE)
    # The first attempt exits 0 when stopped, which its runner will try to report once thawed.
    first = f"trap 'exit 0' TERM; echo $$ | tee {tmp_path}/pid; sleep 999 & wait"
    second = f"ps -o stat= -p $(cat {tmp_path}/pid); echo again"
    job_id = queue.submit(
        f"if [ $TUIRUNNER_ATTEMPT = 1 ]; then {first}; else {second}; fi", retries=1, backoff=0.01
    )
    wait_for_output(queue, job_id)
    machine(env=SHORT_LEASE)
    queue.set_limit(1, project="p")
    frozen.send_signal(signal.SIGSTOP)
    assert finished(queue, job_id).attempt == 2
    assert output(queue, job_id) == b"again\n"
    frozen.send_signal(signal.SIGCONT)
    until(lambda: len(queue.runners()) == 2)
    assert [attempt.cause for attempt in queue.details(job_id).attempts] == ["lease_lost", None]
    assert queue.wait(queue.submit_many([{"command": "true", "project": "p"}] * 20)).ok
    assert queue.summary(Selection(projects=("p",)))[0].limit == 1


@pytest.fixture
def on_postgres(request, on_postgres, monkeypatch):
    if "own_server" in request.fixturenames:
        monkeypatch.setenv("TUIRUNNER_DATABASE_URL", request.getfixturevalue("own_server").url())
    return os.environ["TUIRUNNER_DATABASE_URL"]


def test_a_restart_within_the_lease_costs_no_job_and_no_result(
    own_server, queue, machine, gate, cli, tmp_path
):
    machine("--max-workers=4")
    long = queue.submit(f"echo $$; {gate.command}; seq 30000")
    [pid] = wait_for_output(queue, long)
    queue.submit_many([f"echo $TUIRUNNER_JOB_ID | tee -a {tmp_path}/starts"] * 400)
    until(lambda: queue.status().counts["succeeded"] > 50)
    own_server.stop("immediate")
    refused = cli("status")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    gate.open()
    until(lambda: not alive(int(pid)))
    own_server.start()
    assert queue.wait().ok
    assert sorted(map(int, (tmp_path / "starts").read_text().split())) == list(range(2, 402))
    assert all(output(queue, job_id) == b"%d\n" % job_id for job_id in range(2, 402))
    assert output(queue, long).endswith(b"\n30000\n")


def test_a_runner_that_cannot_renew_stops_its_own_jobs(own_server, queue, machine):
    machine(env=SHORT_LEASE)
    [pid] = wait_for_output(queue, queue.submit("echo $$; sleep 999"))
    own_server.stop()
    until(lambda: not alive(int(pid)))
    own_server.start()
    assert finished(queue, 1).cause == "lease_lost"
    assert finished(queue, queue.submit("true")).state == "succeeded"


def test_a_host_whose_clock_is_wrong_changes_nothing(queue, machine, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import time; real = time.time; time.time = lambda: real() + 600"
    )
    later = queue.submit("true", delay="5m")
    machine(env={"PYTHONPATH": str(tmp_path)})
    job = finished(queue, queue.submit("true"))
    assert job.submitted_at <= job.started_at <= job.finished_at <= queue.status().now
    assert queue.job(later).state == "scheduled"


def test_a_schedule_keeps_the_time_zone_of_the_machine_that_added_it(queue, cli):
    cli("schedule", "add", "report", "--cron", "0 9 * * *", "true", env={"TZ": "Asia/Tokyo"})
    assert queue.schedules()[0].spec.timezone == "Asia/Tokyo"


@linux_only
def test_a_runner_that_loses_its_connections_with_no_descriptor_left_keeps_its_jobs(
    queue, machine, gate, tmp_path
):
    process = psutil.Process(machine().pid)
    wait_for_output(queue, job_id := queue.submit(f"echo up; {gate.command}"))
    limits = process.rlimit(resource.RLIMIT_NOFILE)
    process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    queue._db.query(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    )
    until(lambda: "will try again" in (tmp_path / "machine0" / "runner.log").read_text())
    process.rlimit(resource.RLIMIT_NOFILE, limits)
    gate.open()
    assert finished(queue, job_id).state == "succeeded"


def test_one_descriptor_too_few_to_listen_is_an_error_that_a_runner_sits_out(queue):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + 1, limits[1]))
    try:
        with pytest.raises(StoreError, match="Too many open files"):
            queue._db.listen()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_log_whose_files_are_deleted_keeps_what_was_copied(queue, serve, home, gate):
    serve(max_log=10_000)
    job_id = queue.submit(f"seq 9000; {gate.command}; echo more")
    until(lambda: output(queue, job_id).endswith(b"\n9000\n"))
    shutil.rmtree(f"{home}/spool")
    gate.open()
    assert finished(queue, job_id).state == "succeeded"
    assert output(queue, job_id).startswith(b"1\n2\n")


def test_jobs_go_to_runners_that_can_take_them(queue, machine):
    machine("--name=cpu", "--project=web")
    gpu, web = (
        queue.submit("true", runs_on=["gpu"], project="ml"),
        queue.submit("true", project="web"),
    )
    assert (finished(queue, web).runner, queue.job(gpu).reason) == ("cpu", "no_runner")
    machine("--name=big", "--label=gpu")
    assert finished(queue, gpu).runner == "big"
    assert "named big" in machine("--name=big", stderr=subprocess.PIPE, text=True).stderr.read()


def test_no_password_and_no_inherited_variable_reaches_a_job_or_a_message(
    queue, machine, cli, on_postgres, monkeypatch
):
    url = on_postgres.replace("admin@", "admin:hunter2@")
    machine(env={"TUIRUNNER_DATABASE_URL": url, "PGPASSWORD": "hunter2", "RUNNERS": "1"})
    monkeypatch.setenv("SUBMITTERS", "hunter2")
    finished(queue, queue.submit("env", env={"NAMED": "2"}))
    assert {b"RUNNERS=1", b"NAMED=2"} <= set(output(queue, 1).split())
    assert b"hunter2" not in output(queue, 1)
    for bad in (
        url.replace("/queue", "/missing"),
        url + "&no such=1",
        url.replace("hunter2", "hunter2%zz"),
    ):
        refused = cli("status", env={"TUIRUNNER_DATABASE_URL": bad})
        assert refused.returncode
        assert "hunter2" not in refused.stderr


def test_a_runner_short_of_connections_gives_the_numbers(postgres, home, cli):
    postgres.sql("CREATE ROLE frugal LOGIN CONNECTION LIMIT 2")
    postgres.sql("CREATE DATABASE frugal OWNER frugal")
    refused = cli("serve", env={"TUIRUNNER_DATABASE_URL": postgres.url("frugal", "frugal")})
    assert "needs 3 connections, but the role frugal allows 2" in refused.stderr


def test_a_runner_is_live_from_the_moment_that_it_is_registered(queue, serve, monkeypatch):
    register, seen = Dispatcher.register, []

    def register_and_look(*args):
        adopted = register(*args)
        seen.extend(runner.name for runner in queue.runners())
        return adopted

    monkeypatch.setattr(Dispatcher, "register", register_and_look)
    assert [serve().name] == seen


def test_a_pooler_that_drops_listen_is_refused(serve, monkeypatch):
    monkeypatch.setattr(psycopg.Connection, "notifies", lambda *_, **__: iter(()))
    with pytest.raises(Refused, match="pooler"):
        serve()


def test_a_missing_extra_and_a_newer_schema_are_explained(queue, monkeypatch):
    queue._db.set_version(99)
    with pytest.raises(StoreError, match="newer tuirunner"):
        tuirunner.connect()
    monkeypatch.delitem(sys.modules, "tuirunner.store.db.postgres.connection")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(BadInput, match="`postgres` extra"):
        tuirunner.connect()


def test_a_job_exists_only_if_the_callers_transaction_commits(queue, serve, on_postgres):
    with psycopg.connect(on_postgres, row_factory=psycopg.rows.dict_row) as connection:
        queue.submit("true", connection=connection)
        connection.rollback()
        early = queue.submit("true", connection=connection)
        connection.commit()
        assert list(queue.ids()) == [early]
        with tuirunner.connect(read_only=True) as reader, pytest.raises(Refused, match="read-only"):
            reader.submit("true", connection=connection)
        serve()
        first = queue.submit("echo first", connection=connection)
        second = queue.submit("true", needs=[first], connection=connection)
        with pytest.raises(BadInput, match="no job 99"):
            queue.submit("true", needs=[99], connection=connection)
        assert finished(queue, queue.submit("true")).state == "succeeded"
        assert first not in queue.ids()
        connection.commit()
    log = Log(queue._db, first, 1)
    until(log.size)  # the runner needed no client to admit it
    assert finished(queue, second).state == "succeeded"


def test_a_row_that_someone_has_locked_holds_up_no_other(queue, serve, on_postgres):
    locked, free = queue.submit_many(["true", "true"])
    with psycopg.connect(on_postgres) as connection:
        connection.execute("SELECT 1 FROM tuirunner.jobs WHERE id = %s FOR UPDATE", (locked,))
        serve(max_workers=1)
        assert (finished(queue, free).state, queue.job(locked).state) == ("succeeded", "queued")
    assert finished(queue, locked).state == "succeeded"


def test_moving_up_keeps_ids_and_links_and_holds_what_lost_its_environment(settings, serve):
    with tuirunner.Queue(settings._replace(database_url=None)) as old:
        dead, ready = old.submit("true", tags=["t"]), old.submit("true", key="k")
        dependant = old.submit("true", needs=[ready])
        old.cancel(dead)
        old.schedule("tick", "true", every="1h")
        old.set_limit(2, key="k")
        assert move_to_postgres(settings, dry_run=True)[:4] == (3, 2, 1, 1)
        assert move_to_postgres(settings)[:4] == (3, 2, 1, 1)
        assert old.status().paused
    with pytest.raises(Refused, match="used already"):
        move_to_postgres(settings)
    with tuirunner.Queue(settings) as new:
        assert [job.reason or job.cause for job in new.jobs()] == ["user", "held", "held"]
        assert (new.schedules()[0].paused, new.keys()[0].limit) == (True, 2)
        assert (new.submit("true"), audit.miscounts(new._db)) == (4, [])
        serve()
        new.release([ready, dependant])
        assert new.wait([ready, dependant]).ok


def test_a_move_that_is_interrupted_leaves_both_stores_as_they_were(settings, queue, monkeypatch):
    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    with tuirunner.Queue(settings._replace(database_url=None)) as old:
        old.submit("true")
        monkeypatch.setattr(transfer, "_describe", press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            move_to_postgres(settings)
        assert (old.status().paused, queue.count()) == (False, 0)


def test_a_writer_frozen_in_a_bulk_load_costs_nobody_a_lease(queue, machine):
    machine(env={"TUIRUNNER_LEASE": "8s"})
    jobs = "itertools.repeat({'command': 'x', 'hold': True})"
    load = f"import itertools, tuirunner; tuirunner.connect(lease=2).submit_many({jobs})"
    holds_the_lock = """SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted
                        AND mode = 'ExclusiveLock'"""
    with subprocess.Popen([sys.executable, "-c", load], stderr=subprocess.DEVNULL) as loader:
        until(lambda: queue.count() and queue._db.query(holds_the_lock))
        loader.send_signal(signal.SIGSTOP)
        state = finished(queue, queue.submit("true")).state
        loader.kill()
    assert state == "succeeded"


def test_an_outage_neither_ends_a_follower_nor_keeps_a_runner_from_going(
    own_server, queue, machine
):
    runner = machine("--grace=0")
    job_id = queue.submit("while :; do echo more; sleep 0.01; done")
    argv = [*TUIRUNNER, "logs", "--follow", str(job_id)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as follower:
        follower.stdout.readline()
        own_server.stop("immediate")
        runner.terminate()
        assert runner.wait(30) == 1
        assert follower.poll() is None
        follower.kill()


def test_odd_encodings_and_passwords(postgres, home, serve):
    for name in ("sql_ascii", "latin1"):
        postgres.sql(f"CREATE DATABASE {name} ENCODING {name} TEMPLATE template0")
    serve(database_url=(url := postgres.url("sql_ascii")))
    with tuirunner.connect(database_url=url) as queue:
        assert finished(queue, queue.submit("echo 日本; exit 1", name="é")).name == "é"
    with pytest.raises(StoreError, match="LATIN1"):
        tuirunner.connect(database_url=postgres.url("latin1"))
    with pytest.raises(BadInput, match="%2F"):
        tuirunner.connect(database_url=url.replace("admin@", "admin:hunter2/x@"))
