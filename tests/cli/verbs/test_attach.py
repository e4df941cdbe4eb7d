"""Typing into jobs, on real terminals."""

import os
import shutil
import signal
import sys
import termios
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, both_databases, finished, output, until
from tuirunner import Queue, Refused
from tuirunner.store.jobs.ledger import Ledger

DETACH = "\x1d"
PASSWORD = [sys.executable, "-c", "import getpass; print(len(getpass.getpass()), 'letters')"]


@pytest.fixture
def terminal():
    with ExitStack() as stack:
        yield lambda *words, **size: stack.enter_context(Terminal([*TUIRUNNER, *words], **size))


@pytest.fixture(params=["command line", "console"])
def attach(request, terminal):
    def attach():
        if request.param == "command line":
            opened = terminal("attach", "1")
        else:
            opened = terminal("console")
            opened.wait_for("A attach")
            opened.type("A")
        until(lambda: opened.text is not None and b"Attached to job 1" in opened.raw)
        until(lambda: not termios.tcgetattr(opened._master)[3] & termios.ICANON)
        return opened

    return attach


def files_holding(text, home):
    return [path for path in Path(home).rglob("*") if path.is_file() and text in path.read_bytes()]


def test_a_password_is_typed_and_never_stored(queue, serve, attach, home):
    serve()
    queue.submit(PASSWORD, interactive=True)
    until(lambda: queue.job(1).why == "waiting for input: Password:")
    attached = attach()
    attached.wait_for("Password:")
    attached.type("hunter22\r")
    attached.wait_for("Job 1 has ended")
    assert (finished(queue, 1).state, output(queue, 1)) == ("succeeded", b"Password: \n8 letters\n")
    assert files_holding(b"hunter22", home) == []


def test_a_debugger_outlasts_a_detach_and_a_lost_terminal(queue, serve, attach, call):
    serve()
    program = "x = 6\nbreakpoint()\nprint('x is', x)"
    queue.submit([sys.executable, "-c", program], interactive=True)
    first = attach()
    first.wait_for("(Pdb)")
    first.type("p x * 7\r")
    first.wait_for("42")
    first.type(DETACH)
    first.wait_for("Detached; job 1 goes on")
    with Terminal([*TUIRUNNER, "attach", "1"]) as second:
        second.wait_for("42")
    call("send", 1, "x", "=", "9")
    call("send", 1, stdin=b"c\n")
    assert finished(queue, 1).state == "succeeded"
    assert queue.job(1).last_line.endswith("x is 9")  # a newer pdb first resets the terminal


def test_a_full_screen_program_follows_the_windows_size(queue, serve, attach, folder):
    if not shutil.which("less") and not os.environ.get("CI"):
        pytest.skip("needs less")
    serve()
    (folder / "text").write_text("".join(f"line {n}.\n" for n in range(1, 200)))
    queue.submit(["less", "text"], interactive=True, env={"LESS": ""})
    attached = attach()
    attached.type("g")
    until(lambda: attached.text.splitlines()[22:23] == ["line 23."])
    attached.screen.resize(30, 80)
    termios.tcsetwinsize(attached._master, (30, 80))
    until(lambda: attached.text.splitlines()[28:29] == ["line 29."])
    attached.type("q")
    assert finished(queue, 1).state == "succeeded"


@pytest.mark.parametrize("ending", [DETACH, "\x1b[27;5;93~", signal.SIGTERM, signal.SIGINT])
def test_the_terminal_is_restored_however_attach_ends(queue, serve, terminal, ending):
    serve()
    queue.submit(r"printf '\033[?1049h\033[?25l\033[?1000h\033[6nready'; cat", interactive=True)
    until(lambda: queue.job(1).last_line)
    attached = terminal("attach", "1")
    attached.wait_for("ready")
    assert b"\x1b[6n" not in attached.raw  # its answer would be typed into the job
    if isinstance(ending, str):
        attached.type(ending)
    else:
        attached.process.send_signal(ending)
    attached.finish()
    assert b"\x1b[?1000l\x1b[?25h\x1b[?1049l" in attached.raw
    assert termios.tcgetattr(attached._master)[3] & termios.ECHO
    assert queue.job(1).state == "running"


def test_what_is_typed_as_the_console_attaches_never_acts_as_its_keys(queue, serve, terminal):
    serve()
    queue.submit(["sh", "-c", "echo ready; exec cat"], interactive=True)
    console = terminal("console")
    console.wait_for("A attach")
    console.type("AP")
    until(lambda: console.text is not None and b"ready" in console.raw.partition(b"Attached")[2])
    console.type(DETACH)
    console.wait_for("Detached")
    console.type("q")
    console.finish()
    assert not queue.status().paused


def test_ctrl_c_goes_to_the_job(queue, serve, terminal):
    serve()
    queue.submit(["sh", "-c", "echo ready; exec cat"], interactive=True)
    attached = terminal("attach", "1")
    attached.wait_for("ready")
    attached.type("\x03")
    assert finished(queue, 1).message == "killed by SIGINT"


def test_send_asks_for_its_text_without_showing_it(queue, serve, terminal):
    serve()
    queue.submit(PASSWORD, interactive=True)
    until(lambda: queue.job(1).last_line)
    sending = terminal("send", "1")
    sending.wait_for("(not shown)")
    sending.type("secret\r")
    assert "secret" not in sending.finish()
    assert finished(queue, 1).last_line == "6 letters"


@both_databases
def test_a_job_can_be_typed_into_straight_after_it_is_added(call, serve, queue):
    serve()
    call("add", "--interactive", 'read a; test -t 0 && echo "got $a"')
    queue.send(1, "one", enter=False)
    call("send", "last", " two")
    assert finished(queue, 1).last_line == "got one two"
    assert call("show", 1, "--json").json["tty"] is True


def test_each_refusal_says_what_would_work(call, serve, queue, settings, gate):
    serve()
    queue.submit(gate.command)
    queue.submit("true", interactive=True, hold=True)
    finished(queue, queue.submit("true", interactive=True))
    queue.submit("cat", interactive=True)
    for job_id, advice in enumerate(["add --interactive", "show 2", "retry 3"], 1):
        assert advice in call("send", job_id, "x", status=1).err
        assert advice in call("attach", job_id, status=1).err
    assert "needs a terminal" in call("attach", 4, status=1).err
    assert "limit of 1,000 bytes" in call("send", 4, "x" * 1001, status=2).err
    with Queue(settings, read_only=True) as reader:
        for use in (lambda: reader.send(4, "x"), lambda: reader.attach(4)):
            with pytest.raises(Refused, match="read-only"):
                use()


def test_a_job_on_another_machine_is_refused_naming_the_host(
    on_postgres, call, serve, queue, tmp_path
):
    serve()
    queue.send(queue.submit("cat", interactive=True), "x")
    with Ledger(queue._db) as ledger:
        ledger.write("UPDATE runners SET host = 'far.example'")
    assert "runs on far.example" in call("send", 1, "x", "--home", tmp_path / "b", status=1).err
