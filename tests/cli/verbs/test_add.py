import json
import os
import re
import signal

import pytest
import tomli_w

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, until, wait_for_output
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JOB_FIELDS, JobSpec


def specs(queue):
    return [spec for _, spec in queue.specs()]


def test_the_id_is_data_and_the_missing_runner_is_a_note(call):
    result = call("add", "true")
    assert result.out == "1\n"
    assert "No runner is live" in result.err
    assert "`tuirunner serve --detach`" in result.err


def test_with_a_live_runner_there_is_only_the_id(call, serve):
    serve()
    assert call("add", "true") == (0, "1\n", "")


def test_a_submission_during_a_drain_is_stored_and_says_so(call, serve, queue, gate):
    serve()
    call("add", f"echo; {gate.command}")
    wait_for_output(queue, 1)
    queue.drain()
    result = call("add", "true")
    gate.open()
    assert result.ids == [2]
    assert "draining" in result.err


def test_one_word_is_a_shell_line_and_several_are_exact(call, serve):
    serve()
    assert call("add", "--follow", "echo a && echo b").out == "a\nb\n"
    assert call("add", "--follow", "--", "printf", "%s\n", "a b", "$HOME").out == "a b\n$HOME\n"


def test_options_end_at_the_commands_first_word(call, queue):
    call("add", "--name", "mine", "ls", "--name", "its", "--help", "--", "-5")
    (spec,) = specs(queue)
    assert (spec.name, spec.command) == ("mine", ("ls", "--name", "its", "--help", "--", "-5"))


def test_a_job_can_need_the_last_one(call, queue):
    assert "no job has been submitted" in call("add", "--needs", "last", "true", status=1).err
    call("add", "true")
    call("add", "--after", "last", "true")
    assert specs(queue)[1].after == (1,)


def test_every_field_is_an_option(call, queue, folder):
    call("add", "true")
    call("add", "true")
    line = """--name n -p web --priority -5 --needs 1 --after 2 --timeout 1m --retries 2
        --backoff 1s --key k --on-conflict skip --unique u --delay 1h --cwd sub -e A=1 --env B=a=b
        --tag x --tags y,z --hold --tty --shell /bin/bash --args one --runs-on gpu
        -g sweep -j 3 echo"""
    call("add", *line.split())
    assert specs(queue)[-1] == JobSpec(
        "echo", args=("one",), name="n", project="web", priority=-5, needs=(1,), after=(2,),
        timeout=60, retries=2, backoff=1, key="k", on_conflict="skip", unique="u", delay=3600,
        cwd=f"{folder}/sub", env=(("A", "1"), ("B", "a=b")), tags=("x", "y", "z"), hold=True,
        tty=True, shell="/bin/bash", runs_on=("gpu",), group="sweep", group_limit=3,
    )  # fmt: skip
    shown = re.findall("--[a-z-]+", call("add", "--help").out)
    assert [f.name for f in JOB_FIELDS if f"--{f.name.replace('_', '-')}" not in shown] == [
        "command"
    ]


@pytest.mark.parametrize("command", [["printf", "<%s>"], ["printf '<%s>' {}"]])
def test_each_value_arrives_exactly(call, serve, command):
    serve()
    values = ["a b", "it's", '"q"', "$(echo no)", "-n", "caf\udce9"]
    listed = "\r\n".join(values).encode(errors="surrogateescape")
    ids = call("add", "--wait", "--each", "-", *command, stdin=listed).ids
    assert [call("logs", job_id).out for job_id in ids] == [f"<{value}>" for value in values]


def test_null_batch_and_matrix(call, queue):
    call("add", "--each", "-", "--null", "--batch", "2", "rm", "--", stdin=b"a\nb\0c\0d\0")
    call("add", "--matrix", "a=1,2", "--matrix", "b=x", "echo", "{a}{b}")
    assert [spec.command for spec in specs(queue)] == [
        ("rm", "--", "a\nb", "c"),
        ("rm", "--", "d"),
        ("echo", "1x"),
        ("echo", "2x"),
    ]


def test_a_dry_run_prints_the_commands_and_stores_nothing(call, queue):
    result = call("add", "-n", "--each", "-", "gzip", "-9", stdin=b"a\nb c\n")
    assert result == (0, "gzip -9 a\ngzip -9 'b c'\n", "Would add 2 jobs.\n")
    assert "no job 7" in call("add", "-n", "--needs", "7", "true", status=2).err
    assert queue.count() == 0


def test_a_toml_file_gives_jobs_and_replaces_its_schedules(call, queue, folder):
    path = folder / "jobs.toml"
    jobs = '[[job]]\ncommand = "b"\nneeds = ["a"]\n[[job]]\nname = "a"\ncommand = "a"\n'
    path.write_text(jobs + '[[schedule]]\nname = "old"\nevery = "1h"\ncommand = "c"\n')
    result = call("add", "--file", path, "--project", "forced")
    assert [queue.job(job_id).spec.command for job_id in result.ids] == ["b", "a"]
    assert {spec.project for spec in specs(queue)} == {"forced"}
    assert "1 schedule (old)" in result.err
    path.write_text('[[schedule]]\nname = "new"\nevery = "1h"\ncommand = "c"\n')
    call("add", "--file", "jobs.toml")
    assert [schedule.spec.name for schedule in queue.schedules()] == ["new"]


def test_nothing_of_a_bad_toml_file_is_stored(call, queue, folder):
    (folder / "jobs.toml").write_text(
        '[[job]]\ncommand = "a"\n[[job]]\ncommand = "b"\ntimout = 1\n'
    )
    fault = call("add", "--file", "jobs.toml", status=2).err
    assert "jobs.toml: job 2: timout: unknown key; did you mean 'timeout'?" in fault
    assert queue.count() == 0


@pytest.mark.parametrize(
    ("needed", "fault"), [("a", "cycle: 'a' -> 'b' -> 'a'"), ("nobody", "is named 'nobody'")]
)
def test_needs_that_can_never_be_met_are_refused_by_name(call, queue, folder, needed, fault):
    jobs = [
        {"name": "a", "command": "true", "needs": ["b"]},
        {"name": "b", "command": "true", "needs": [needed]},
    ]
    (folder / "jobs.toml").write_text(tomli_w.dumps({"job": jobs}))
    assert fault in call("add", "--file", "jobs.toml", status=2).err
    with pytest.raises(BadInput, match=fault):
        queue.submit_many(jobs)
    assert queue.count() == 0


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (["x" * 131_072], "131,071"),
        (["--each", "/dev/zero", "echo"], "131,071"),
        (["--file", "/dev/zero"], "50 MB"),
    ],
    ids=["command", "line", "file"],
)
def test_input_past_a_limit_gets_one_line_that_names_it(call, queue, words, limit):
    (line,) = call("add", *words, status=2).err.splitlines()
    assert (limit in line, len(line) < 200, queue.count()) == (True, True, 0)


@pytest.mark.parametrize("path", ["/dev/stdin", "/dev/fd/0"])
def test_jobs_from_a_piped_toml_file_run_in_the_current_directory(cli, queue, folder, path):
    cli("add", "--file", path, input='[[job]]\ncommand = "a"\n', check=True)
    assert specs(queue) == [JobSpec("a", cwd=str(folder))]


def test_options_beat_json_lines(call, queue, folder):
    line = json.dumps({"command": "a", "project": "own", "env": {"A": "1"}, "priority": 3})
    call("add", "--file", "-", "-p", "forced", "-e", "B=2", "--cwd", "sub", stdin=line.encode())
    (spec,) = specs(queue)
    assert (spec.project, spec.priority, spec.cwd) == ("forced", 3, f"{folder}/sub")
    assert dict(spec.env) == {"A": "1", "B": "2"}


def test_a_bad_json_line_says_what_was_stored_before_it(call, queue):
    result = call("add", "--file", "-", stdin=b'"a"\n"b"\n{oops\n"c"\n', status=2)
    assert result.ids == list(queue.ids()) == [1, 2]
    assert "2 jobs (1-2) stored" in result.err
    assert "standard input, line 3" in result.err


def test_wait_and_follow_give_the_jobs_own_code(call, serve):
    serve()
    assert call("add", "--wait", "exit 7", status=7).out == "1\n"
    assert call("add", "--follow", "echo hi; exit 3", status=3).out == "hi\n"


def test_wait_ends_when_max_failures_holds_the_rest(call, serve, queue):
    serve(max_workers=1)
    line = ["add", "--wait", "--max-failures", "2", "--each", "-", "exit"]
    result = call(*line, stdin=b"1\n1\n0\n0\n0\n", status=1)
    assert "2 jobs failed, so --max-failures holds the other 3" in result.err
    assert [job.attempt for job in queue.jobs()] == [1, 1, 0, 0, 0]


def test_a_full_queue_can_refuse(call, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_MAX_QUEUED", "1")
    call("add", "true")
    assert "max_queued is 1" in call("add", "--if-full", "refuse", "true", status=1).err


def test_a_producer_waits_for_room_and_can_be_interrupted(start, queue, monkeypatch):
    monkeypatch.setenv("TUIRUNNER_MAX_QUEUED", "2")
    adding = start("add", "--matrix", "n=1,2,3,4", "echo", "{n}")
    assert "Waiting for room" in adding.stderr.readline()
    queue.cancel(1)
    assert [adding.stdout.readline() for _ in range(3)] == ["1\n", "2\n", "3\n"]
    adding.send_signal(signal.SIGINT)
    assert adding.wait() == 130
    assert (
        adding.stderr.read()
        == "Stopped part way, with 3 jobs (1-3) stored.\ntuirunner: interrupted\n"
    )
    assert queue.count() == 3


def test_a_terminal_shows_a_slow_loads_progress_and_then_ranges(queue, monkeypatch, folder):
    monkeypatch.setenv("TUIRUNNER_MAX_QUEUED", "2500")
    os.mkfifo("values")
    with Terminal([*TUIRUNNER, "add", "--each", "values", "echo"]) as terminal:
        with open("values", "w") as values:
            until(lambda: print("x", file=values, flush=True) or "Storing" in terminal.text)
            values.write("x\n" * 2500)
        terminal.wait_for("Waiting for room")
        queue.cancel(queue.ids())
        screen = terminal.finish()
    assert f"\n1-{queue.count()}\nAdded {queue.count():,} jobs to @1." in screen
    assert "Storing" not in screen


def test_the_first_job_is_stored_while_input_is_open_and_ctrl_c_ends_the_read(start, queue):
    adding = start("add", "--each", "-", "echo")
    print("first", file=adding.stdin, flush=True)
    assert adding.stdout.readline() == "1\n"
    adding.send_signal(signal.SIGINT)
    assert adding.wait() == 130
    assert queue.count() == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_load_that_is_stopped_printed_only_stored_ids(start, queue, number):
    thousand = ",".join(map(str, range(1000)))
    adding = start("add", f"--matrix=a={thousand}", f"--matrix=b={thousand}", "echo", "{a}", "{b}")
    first = adding.stdout.readline()
    adding.send_signal(number)
    printed, stored = [int(line) for line in (first, *adding.stdout)], list(queue.ids())
    assert printed == (stored[: len(printed)] if number == signal.SIGKILL else stored)
    assert "Traceback" not in adding.stderr.read()


def test_a_reader_of_ids_that_leaves_loses_no_job(start, queue):
    adding = start("add", "--each", "-", "echo")
    adding.stdout.close()
    adding.stdin.write("x\n" * 2500)
    adding.stdin.close()
    assert adding.wait() == 0
    assert queue.count() == 2500


def test_twenty_submitters_at_once_beside_a_busy_runner(start, serve, queue):
    serve()
    queue.submit_many(["true"] * 200)
    racing = [start("add", *(["--unique", "once"] * (n % 2)), "true") for n in range(20)]
    results = [process.communicate() for process in racing]
    assert sorted("already" in err if err else 0 for _, err in results) == [0] * 11 + [True] * 9
    assert len({out for out, _ in results[0::2]}) == 10
    assert len({out for out, _ in results[1::2]}) == 1
