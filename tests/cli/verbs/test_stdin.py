"""A job's `stdin`: a file, or input that is stored with it."""

import errno
import glob
import os
import subprocess

import pytest

from tests.support import TUIRUNNER, both_databases, finished, output, stop_at_once, until
from tuirunner import BadInput, Queue
from tuirunner.config.settings import load_settings
from tuirunner.model.stored_input import MAX_INPUT, stored_input
from tuirunner.store.admin import retention
from tuirunner.store.query import stored_stdin

DATA = b"one\r\n\xff\0two"


def stored(queue):
    """The uses of each input, and how many copies of inputs there are."""
    copies = glob.glob(f"{queue.settings.home}/spool/*stored:*")
    uses = queue._db.column("SELECT uses FROM stdin_uses ORDER BY uses")
    assert queue._db.value("SELECT count(*) FROM stdin_data") == len(uses)
    return uses, len(copies)


def test_a_job_reads_its_file_from_its_own_directory(call, serve, folder):
    serve()
    (folder / "sub").mkdir()
    (folder / "sub/in").write_text("a\n")
    assert call("add", "-f", "--cwd", "sub", "--stdin", "in", "cat").out == "a\n"
    assert "No such file" in call("add", "-w", "--stdin", "in", "cat", status=1).err


def test_a_fifo_is_waited_for_within_the_timeout(queue, serve, folder):
    serve()
    os.mkfifo(folder / "fifo")
    unfed = queue.submit(["cat"], stdin=f"{folder}/fifo", timeout=0.1)
    assert finished(queue, unfed).cause == "timeout"
    fed = queue.submit(["cat"], stdin=f"{folder}/fifo")
    (folder / "fifo").write_text("late\n")
    assert (finished(queue, fed).state, output(queue, fed)) == ("succeeded", b"late\n")


def test_each_value_may_name_the_file_whatever_it_looks_like(call, serve, folder):
    serve()
    names = ["a b", "-", "~", stored_input(b"")]
    for name in names:
        (folder / name).write_text(f"{name}\n")
    listed = "".join(f"{name}\n" for name in names)
    assert call("add", "-f", "--each", "-", "--stdin", "{}", "cat", stdin=listed.encode()).out == (
        listed
    )


@both_databases
def test_piped_input_is_stored_once_for_every_attempt_and_goes_with_its_last_job(
    call, serve, queue
):
    options = ["--matrix", "n=1,2", "--retries", 1, "--backoff", 0]
    call("add", "--stdin", "-", *options, "cat; : {n}; [ $TUIRUNNER_ATTEMPT = 2 ]", stdin=DATA)
    assert stored(queue) == ([2], 0)
    serve()
    assert queue.wait().ok
    assert {output(queue, job, attempt) for job in (1, 2) for attempt in (1, 2)} == {DATA}
    queue.discard(1)
    assert stored(queue) == ([1], 1)
    queue.discard(2)
    assert stored(queue) == ([], 0)


@both_databases
def test_a_schedule_keeps_its_input_and_retention_lets_go_of_it(call, serve, queue):
    for _ in range(2):
        call("schedule", "add", "--every", "1h", "--stdin", "-", "tick", "cat", stdin=DATA)
    runner = serve()
    assert output(queue, finished(queue, queue.run_schedule("tick")).id) == DATA
    assert stored(queue) == ([2], 1)
    queue.remove_schedule("tick")
    stop_at_once(runner)
    serve(keep="1s")
    until(lambda: not queue.count())
    assert stored(queue) == ([], 0)


@pytest.mark.parametrize("data", [DATA, b"plain\ntext\n", b""])
def test_an_export_carries_the_input_to_another_queue(call, queue, folder, tmp_path, data):
    call("add", "--stdin", "-", "--matrix", "n=1,2", "cat {n}", stdin=data)
    (folder / "jobs.toml").write_text(text := call("export", "--all").out)
    assert text.count("stored:") == 1
    call("add", "--home", tmp_path / "other", "--file", "jobs.toml")
    with Queue(load_settings({"home": str(tmp_path / "other")})) as other:
        assert [spec.stdin.data for _, spec in other.specs()] == [data, data]


@both_databases
def test_an_edit_keeps_changes_or_drops_the_input(call, queue, monkeypatch):
    queue.submit("cat", stdin=DATA)
    monkeypatch.setenv("EDITOR", "perl -pi -e s/cat/wc/")
    call("edit", 1)
    assert (queue.job(1).spec.command, stored(queue)) == ("wc", ([1], 0))
    first = queue.job(1).spec.stdin
    queue.edit(1, queue.job(1).spec._replace(stdin={"text": "other"}))
    assert [spec.stdin.data for _, spec in queue.specs()] == [b"other"]
    with pytest.raises(BadInput, match="this queue has no stored:"):
        queue.submit("cat", stdin=first)
    queue.edit(1, queue.job(1).spec._replace(stdin=None))
    assert (queue.count(), stored(queue)) == (1, ([], 0))


def test_migrate_takes_the_input_along(call, request, serve):
    call("add", "--stdin", "-", "cat", stdin=DATA)
    call("schedule", "add", "--every", "1h", "--stdin", "-", "tick", "cat", stdin=DATA)
    request.getfixturevalue("on_postgres")
    call("migrate")
    with Queue(load_settings()) as queue:
        assert stored(queue) == ([2], 0)
        queue.release(1)
        serve()
        assert output(queue, finished(queue, 1).id) == DATA


def test_input_is_stored_in_a_callers_transaction(on_postgres, queue, serve):
    import psycopg

    with psycopg.connect(on_postgres) as connection:
        job_id = queue.submit("cat", stdin=DATA, connection=connection)
    serve()
    assert output(queue, finished(queue, job_id).id) == DATA


def test_retention_removes_the_copy_of_an_input_that_another_machine_deleted(queue):
    queue.submit("cat", stdin=DATA)
    stored_stdin.file_of(queue._db, queue.job(1).spec.stdin)
    queue._db.execute("DELETE FROM jobs")
    queue._db.execute("DELETE FROM stdin_uses")
    list(retention.prune(queue._db))
    assert os.listdir(f"{queue.settings.home}/spool") == []


def test_a_job_stays_queued_while_its_input_cannot_be_copied(queue, serve, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(stored_stdin, "open_private", no_room)
        serve()
        queue.submit("cat", stdin=DATA)
        until(lambda: "could not start yet: No space" in queue.job(1).why)
    assert (finished(queue, 1).attempt, output(queue, 1)) == (1, DATA)


def test_what_cannot_be_stored_is_refused_with_the_way_out(call, queue, folder):
    too_much = call("add", "--stdin", "-", "cat", stdin=bytes(MAX_INPUT + 1), status=2)
    assert "limit of 10 MB" in too_much.err
    for option in ("--each", "--file"):
        assert "both read" in call("add", "--stdin", "-", option, "-", status=2).err
    (folder / "jobs.toml").write_text('[[job]]\ncommand = "cat"\nstdin = "-"\n')
    assert "will be gone" in call("add", "--file", "jobs.toml", status=2).err
    assert queue.count() == 0


def test_a_shells_process_substitution_is_stored_too(queue):
    subprocess.run(
        ["bash", "-c", '"$@" --stdin <(echo hi) cat', "-", *TUIRUNNER, "add"], check=True
    )
    assert [spec.stdin.data for _, spec in queue.specs()] == [b"hi\n"]
