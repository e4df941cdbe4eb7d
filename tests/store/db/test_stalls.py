"""No process that is stopped, and no file that is deleted, holds up or doubles the others."""

import fcntl
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.support import TUIRUNNER, both_databases, finished, until
from tuirunner import Queue, StoreError
from tuirunner.client import doctor
from tuirunner.store.db import schema
from tuirunner.store.db.connect import open_database
from tuirunner.store.db.postgres import connection as postgres
from tuirunner.store.db.sqlite import connection as sqlite
from tuirunner.store.jobs.ledger import Ledger

# It has the turn from when it prints a line until it reads one.
WRITER = """
import sys
from tuirunner.client.queue import Queue
from tuirunner.config.settings import load_settings
from tuirunner.store.jobs.ledger import Ledger

def write():
    with Queue(load_settings()) as queue, Ledger(queue._db) as ledger:
        print(flush=True)
        ledger.state.last_id += 100
        input()
"""
ALONE = "write(); input()"
BESIDE_A_THREAD = """
import threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
write(); input()"""
IN_A_THREAD = """
import threading
(thread := threading.Thread(target=write)).start()
thread.join(); input()"""


@pytest.fixture
def start(queue):
    """Starts a program in a process group of its own, so that a terminal's signals can stop it."""
    started = []

    def start(*argv):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(argv, bufsize=0, process_group=0, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def writer(start):
    def with_the_turn(how=ALONE):
        process = start(sys.executable, "-c", WRITER + how)
        assert process.stdout.readline()
        return process

    return with_the_turn


@pytest.fixture
def impatient(monkeypatch):
    """Ask for it before `queue`."""
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.05)
    monkeypatch.setattr(postgres, "LOCK_TIMEOUT", 1)
    monkeypatch.setattr(doctor, "_PATIENCE", 0.05)


def is_stopped(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def stop(process, number=signal.SIGSTOP):
    process.send_signal(number)
    until(lambda: is_stopped(process))


def faults(settings, **options):
    return [finding for finding in doctor.examine(settings, **options) if not finding.ok]


@both_databases
@pytest.mark.parametrize("how", [ALONE, BESIDE_A_THREAD, IN_A_THREAD], ids=["one", "two", "other"])
def test_ctrl_z_stops_a_writer_only_once_it_has_committed(queue, writer, how):
    process = writer(how)
    for _ in range(2):
        process.send_signal(signal.SIGTSTP)
    process.stdin.write(b"\n")
    until(lambda: is_stopped(process))
    assert queue._db.value("SELECT last_id FROM state") == 100
    queue.submit("true")
    process.send_signal(signal.SIGCONT)
    stop(process, signal.SIGTSTP)  # and between turns it stops at once


def test_a_ctrl_z_in_the_last_instant_of_a_turn_is_not_lost(start):
    program = """
import signal
from tuirunner.store.db import stop_catcher

def read_then_signal(number, read=stop_catcher._handler):
    stop_catcher._handler, found = read, read(number)
    signal.raise_signal(signal.SIGTSTP)
    return found

with stop_catcher.catcher.catching():
    stop_catcher._handler = read_then_signal
"""
    process = start(sys.executable, "-c", program)
    assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED).si_code == os.CLD_STOPPED


@pytest.mark.parametrize("number", [signal.SIGTTIN, signal.SIGTTOU])
def test_using_the_terminal_from_the_background_stops_no_writer(queue, writer, number):
    process = writer(IN_A_THREAD)
    process.send_signal(number)
    process.stdin.write(b"\n")
    assert queue.submit("true") == 101


def test_a_program_keeps_its_own_handler_for_ctrl_z(queue):
    heard = []
    before = signal.signal(signal.SIGTSTP, lambda *_: heard.append(1))
    try:
        with Ledger(queue._db):
            signal.raise_signal(signal.SIGTSTP)
        signal.raise_signal(signal.SIGTSTP)
    finally:
        signal.signal(signal.SIGTSTP, before)
    assert heard == [1, 1]


def test_a_turn_that_another_thread_ends_leaves_the_signals_as_they_were(settings):
    def handling():
        with open("/proc/thread-self/status") as status:
            return [line for line in status if line.startswith(("SigBlk", "SigIgn", "SigCgt"))]

    with closing(open_database(settings)) as db, ThreadPoolExecutor(1) as thread:
        before = thread.submit(handling).result()
        thread.submit(db.begin).result()
        assert thread.submit(handling).result() != before
        db.rollback()
        assert thread.submit(handling).result() == before


def test_others_go_on_whenever_a_busy_runner_is_stopped(queue, serve_process):
    queue.submit_many(["true"] * 20_000)  # many more than it can finish meanwhile
    runner = serve_process(process_group=0)
    for _ in range(10):
        seen = queue.changes()
        until(lambda seen=seen: queue.changes() != seen)
        stop(runner, signal.SIGTSTP)
        assert queue._db.stuck_writer(5) is None
        runner.send_signal(signal.SIGCONT)


def gate_is_held(home):
    with open(f"{home}/gate.lock") as gate:
        try:
            fcntl.flock(gate, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_a_process_that_is_stopped_while_next_in_line_holds_up_nobody(queue, home, start, number):
    with Queue(queue.settings) as other:
        waiter = start("sh", "-c", 'read go; exec "$@"', "-", *TUIRUNNER, "add", "true")
        with Ledger(other._db):
            waiter.stdin.write(b"\n")
            until(lambda: gate_is_held(home))
            stop(waiter, number)
    assert queue.submit("true") == 1
    assert not gate_is_held(home)
    waiter.send_signal(signal.SIGCONT)
    assert waiter.stdout.readline() == b"2\n"


def test_a_command_whose_output_nobody_reads_holds_no_turn(queue, start, tmp_path):
    (tmp_path / "values").write_text("x\n" * 30_000)
    process = start(*TUIRUNNER, "add", "--each", tmp_path / "values", "echo")
    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    until(queue.count)
    queue.submit("true")
    assert process.poll() is None


@both_databases
def test_a_writer_that_was_stopped_from_outside_is_named(impatient, queue, writer):
    stop(process := writer())
    with pytest.raises(StoreError, match=f"pid {process.pid} .* has kept"):
        queue.submit("true")
    [fault] = faults(queue.settings, repair=True)
    assert f"pid {process.pid} " in fault.text
    assert ("terminate" if queue._db.shared else f"kill -CONT {process.pid}") in fault.advice
    process.kill()
    process.wait()
    assert not faults(queue.settings)


def test_another_program_that_holds_sqlites_own_lock_is_named(impatient, queue, home, start):
    program = "import sqlite3, sys; (db := sqlite3.connect(sys.argv[1])).execute(sys.argv[2]); "
    program += "print(flush=True); input()"
    process = start(sys.executable, "-c", program, f"{home}/store.db", "BEGIN IMMEDIATE")
    process.stdout.readline()
    with pytest.raises(StoreError, match=f"pid {process.pid} "):
        queue.submit("true")
    [fault] = faults(queue.settings)
    assert f"pid {process.pid} " in fault.text


@pytest.mark.parametrize("replaced", [False, True])
def test_a_cleaner_lets_in_no_second_runner_and_deafens_none(
    queue, home, serve_process, cli, replaced
):
    first = serve_process()
    stop(first, signal.SIGSTOP)
    for name in ("runner.lock", "gate.lock", "write.lock", "wake"):
        os.unlink(f"{home}/{name}")
        if replaced:
            os.close(os.open(f"{home}/{name}", os.O_CREAT))
    assert [runner.pid for runner in queue.runners()] == [first.pid]
    first.send_signal(signal.SIGCONT)
    second = cli("serve", "--detach")
    try:
        assert (second.returncode, f"pid {first.pid}" in second.stderr) == (1, True)
        assert finished(queue, queue.submit("true")).state == "succeeded"
        assert not faults(queue.settings)
    finally:
        queue.drain()


def test_writers_meet_at_a_new_lock_file(impatient, queue, home, writer):
    queue.pause()
    os.unlink(f"{home}/write.lock")
    process = writer()
    [connection] = queue._db._idle
    assert not connection._write_lock.take(0)
    assert connection._write_lock.holder() == process.pid


def test_a_migration_notices_an_older_runner_whose_fifo_is_gone(queue, home, serve_process):
    runner = serve_process()
    runner.kill()
    runner.wait()
    os.unlink(f"{home}/wake")
    assert not queue.runners()
    with closing(sqlite3.connect(f"{home}/store.db")) as db:
        db.execute(f"PRAGMA user_version = {schema.VERSION - 1}")
    with open(f"{home}/runner.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(StoreError, match=f"older runner .*pid {runner.pid}"):
            Queue(queue.settings)
