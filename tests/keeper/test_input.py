"""A job's standard input, and typing into its terminal, through a real keeper."""

import os
import select
import sys
from pathlib import Path

import pytest

from tests.support import finished, output, until
from tuirunner import Refused
from tuirunner.keeper import client
from tuirunner.runner import workers
from tuirunner.store.query import runners

ASKS_FOR_A_PASSWORD = [sys.executable, "-c", "import getpass; print(len(getpass.getpass()))"]


@pytest.fixture
def start(queue, serve, monkeypatch):
    """Submits a job with these values in the keeper's order, and gives its id."""
    order_to_start = workers.order_to_start
    serve()

    def start_one(command, cwd=None, **values):
        monkeypatch.setattr(
            workers, "order_to_start", lambda *a: order_to_start(*a)._replace(**values)
        )
        job_id = queue.submit(command, tty=values.get("interactive", False), cwd=cwd)
        until(lambda: queue.job(job_id).attempt)
        return job_id

    return start_one


def marker_at_prompt(queue, job_id, note):
    until(lambda: queue.job(job_id).why == note)
    return runners.markers(queue._db)[job_id]


def read_until(attachment, text):
    seen = attachment.recent
    while text not in seen:
        assert select.select([attachment], [], [], 30)[0]
        assert not attachment.ended
        seen += attachment.read()


def test_a_job_reads_a_file_from_its_directory_and_a_missing_one_is_named(queue, start, tmp_path):
    (tmp_path / "words").write_bytes(b"b\na\n")
    finished(queue, start("sort", tmp_path, stdin="words"))
    assert output(queue, 1) == b"a\nb\n"
    job = finished(queue, start("sort", tmp_path, stdin="gone"))
    assert (job.cause, job.message) == ("spawn", f"{tmp_path}/gone: No such file or directory")


def test_a_prompt_is_shown_and_its_answer_is_stored_nowhere(queue, start, home):
    job_id = start(ASKS_FOR_A_PASSWORD, interactive=True)
    marker = marker_at_prompt(queue, job_id, "waiting for input: Password:")
    client.send(home, marker, b"hunter2\n")
    assert (finished(queue, job_id).why, output(queue, job_id)) == ("", b"Password: \n7\n")
    files = [path for path in Path(home).rglob("*") if path.is_file() and "store" not in path.name]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    with pytest.raises(Refused, match="not running"):
        client.send(home, marker, b"again\n")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a prompt is known by its looks")
def test_a_job_is_at_a_prompt_only_while_it_reads(queue, start, home, gate):
    job_id = start(f"printf 'name? '; read a; printf 'more? '; {gate.command}", interactive=True)
    client.send(home, marker_at_prompt(queue, job_id, "waiting for input: name?"), b"me\n")
    until(lambda: output(queue, job_id).endswith(b"more? ") and not queue.job(job_id).why)


def test_viewers_come_and_go_type_and_resize(queue, start, home):
    job_id = start("printf 'go? '; read a; stty size; read b; echo $a$b", interactive=True)
    marker = marker_at_prompt(queue, job_id, "waiting for input: go?")
    with client.Attachment(home, marker) as first:
        read_until(first, b"go? ")
        first.resize(33, 77)
        first.type(b"one\r")
        read_until(first, b"33 77\r\n")
        os.write(first.fileno(), b'["type"]\n["no such kind"]\nnot JSON\n')
    with client.Attachment(home, marker) as second:
        read_until(second, b"33 77")
        second.type(b"two\r")
        while not second.ended:
            second.read()
    assert finished(queue, job_id).state == "succeeded"
    assert output(queue, job_id).endswith(b"\nonetwo\n")


def test_only_an_interactive_job_of_this_home_is_typed_into(queue, start, home, gate, tmp_path):
    job_id = start(f"echo up; {gate.command}")
    until(lambda: output(queue, job_id))
    marker = runners.markers(queue._db)[job_id]
    with pytest.raises(Refused, match="not interactive"):
        client.Attachment(home, marker)
    with pytest.raises(Refused, match="not started from this home"):
        client.send(str(tmp_path), marker, b"\n")
