"""Alerts reach a hook, a mail server and a web server, which are these tests' own."""

import email
import email.policy
import json
import socket
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

from tests.store.simulation import PaperRunner
from tests.support import finished, output, until, wait_for_output
from tuirunner.client.doctor import examine
from tuirunner.config.settings import load_settings
from tuirunner.runner import notify
from tuirunner.runner.host import RunnerThread
from tuirunner.store.jobs.ledger import Ledger
from tuirunner.store.query.log_storage import ends_of

SECRET = "hunter2hunter2"


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def web():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := server.status) == 200:
                server.taken.append(body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(self.path.encode())  # as an error page may

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.taken = 200, []
        server.address = f"json://me:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def mail():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    inbox, port = Inbox(), free_port()
    inbox.address = f"mailto://127.0.0.1:{port}?from=q@example.com&to=a@example.com&smtp=127.0.0.1"
    server = Controller(inbox, hostname="127.0.0.1", port=port, ready_timeout=30)
    server.start()
    yield inbox
    server.stop()


@pytest.fixture
def heard(tmp_path):
    class Heard:
        path = tmp_path / "heard"
        hook = f'echo "$TUIRUNNER_ALERT $TUIRUNNER_SCHEDULE $TUIRUNNER_ALERT_COUNT" >> {path}'

        def __call__(self, least=0):
            self.path.touch()
            until(lambda: len(self.path.read_text().splitlines()) >= least)
            return [line.split() for line in self.path.read_text().splitlines()]

    return Heard()


def test_a_dead_letter_reaches_each_address_and_no_address_is_ever_shown(
    web, mail, queue, serve, home, monkeypatch
):
    monkeypatch.setenv("TUIRUNNER_NOTIFY", f"{web.address}, {mail.address}")
    web.status = 503
    runner = serve(on_finish=f"env > {home}/of-a-hook")
    job = finished(queue, queue.submit(r"env; seq 20; printf '\033[31m<b>é\n'; exit 3", name="b"))
    [fault] = until(lambda: queue.status().concerns.faults)
    assert (fault.name, fault.problem) == ("notify json", "failed: the server answered 503")
    findings = [finding for finding in examine(queue.settings) if not finding.ok]
    assert any("notify json failed" in finding.text for finding in findings)
    web.status = 200
    [posted], [letter] = until(lambda: web.taken), until(lambda: mail)
    assert posted["title"] == letter["Subject"] == "tuirunner: job 1 (b) failed: exit 3"
    assert posted["message"].splitlines()[-10:] == [f"  | {n}" for n in (*range(12, 21), "<b>é")]
    assert "b>é" in letter.get_body(("plain",)).get_content()
    until(lambda: not queue.status().concerns.faults)
    runner.drain()
    runner.wait()
    assert (len(web.taken), len(mail)) == (1, 1)
    left = [path.read_bytes() for path in Path(home).glob("*") if path.suffix in (".log", "")
            and path.is_file()]  # fmt: skip
    stored = subprocess.run(["cat", *Path(home).glob("store.db*")], capture_output=True).stdout
    shown = b"".join([*left, stored, output(queue, job.id), repr(findings).encode()])
    assert b"notify json" in shown
    assert SECRET.encode() not in shown


@pytest.mark.parametrize(
    ("address", "said"),
    [
        (f"nosuch://{SECRET}", "Apprise does not understand the address"),
        (f"json://127.0.0.1:{{}}/{SECRET}", "the server could not be reached"),
        ("mailto://127.0.0.1:{}?from=q@example.com&smtp=127.0.0.1", "could not be reached"),
    ],
)
def test_an_address_that_fails_says_how(address, said):
    assert notify.send(address.format(free_port()), "failed", "title", "body").endswith(said)


def test_a_schedule_tells_of_each_change_once(queue, serve, heard, tmp_path):
    runner = serve(on_alert=heard.hook)
    queue.schedule("backup", f"test -e {tmp_path}/disk", every="1h")
    for _ in range(3):
        finished(queue, queue.run_schedule("backup"))
    heard(1)
    (tmp_path / "disk").touch()
    for _ in range(2):
        finished(queue, queue.run_schedule("backup"))
    runner.drain()
    runner.wait()
    assert heard() == [["failed", "backup", "1"], ["recovered", "backup", "1"]]


def test_a_runner_wakes_for_lateness(queue, serve, heard):
    serve(on_alert=heard.hook)
    queue.schedule("backup", "true", every="1h", expect="1s")
    assert heard(1) == [["late", "backup", "1"]]


def test_a_drain_sends_what_a_burst_has_held_back(queue, serve, heard):
    runner = serve(on_alert=heard.hook)
    queue.submit("false")
    heard(1)
    queue.wait(queue.submit_many(["false"] * 30))
    runner.drain()
    runner.wait()
    assert sum(int(count) for _, count in heard()) == 31
    assert len(heard()) <= 3  # 2, unless the machine is so busy that the gap ran out


@pytest.mark.parametrize("hook_dies_too", [False, True])
def test_an_alert_survives_a_kill_and_is_sent_once(
    queue, serve_process, serve, heard, gate, tmp_path, hook_dies_too
):
    began = tmp_path / "began"
    hook = f"touch {began}; {gate.command}; "
    hook += "exit 1" if hook_dies_too else heard.hook
    killed = serve_process(env={"TUIRUNNER_ON_ALERT": hook})
    queue.submit("false")
    until(began.exists)
    killed.kill()
    killed.wait()
    runner = serve(on_alert=heard.hook)
    gate.open()
    heard(2)
    runner.drain()
    runner.wait()
    assert heard() == [["failed", "1"], ["runner_lost", "1"]]


def test_a_runner_that_starts_by_draining_sends_what_waits(queue, heard):
    with closing(PaperRunner(on_alert=heard.hook)) as dead:
        queue.submit("false")
        dead.finish(*dead.step(), "exit")
    runner = RunnerThread(load_settings({"on_alert": heard.hook}))
    runner.drain()
    runner.start()
    runner.wait()
    assert heard()[0] == ["failed", "1"]


def test_on_a_cluster_one_runner_sends_each(on_postgres, queue, serve, heard, tmp_path):
    runners = [serve(on_alert=heard.hook, home=str(tmp_path / name)) for name in "abc"]
    queue.wait(queue.submit("false"))
    heard(1)
    queue.drain(all_runners=True)
    for runner in runners:
        runner.wait()
    assert heard() == [["failed", "1"]]


def test_on_a_cluster_a_run_that_hangs_is_told_of(on_postgres, queue, serve, heard, gate):
    serve(on_alert=heard.hook)
    queue.schedule("slow", f"echo up; {gate.command}", every="1d")
    wait_for_output(queue, job_id := queue.run_schedule("slow"))
    queue.schedule("slow", "true", every="1d", expect=1)
    assert heard(1) == [["late", "slow", "1"]]
    with Ledger(queue._db):  # numbers are then sent as bigint, as they are through a pooler
        assert ends_of(queue._db, [(job_id, 1)], 2) == [b"p\n"]


def test_a_hook_that_fails_is_shown_until_it_works(queue, serve, tmp_path):
    serve(on_finish=f"test -e {tmp_path}/mended || {{ echo no mailer; exit 7; }}")
    queue.submit("true")
    [fault] = until(lambda: queue.status().concerns.faults)
    assert (fault.name, fault.problem) == ("on_finish", "exited with 7: no mailer")
    (tmp_path / "mended").touch()
    until(lambda: queue.wait(queue.submit("sleep 0.3")) and not queue.status().concerns.faults)
