"""Standard output and errors kept apart, through real jobs."""

import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support import TUIRUNNER, both_databases, finished, until
from tuirunner import BadInput

BRIEF = r"printf 'out\377\n'; echo err >&2"
LONG = "seq 2000; seq 3000 4000 >&2"


def numbers(first, last):
    return "".join(f"{n}\n" for n in range(first, last + 1))


@both_databases
def test_each_stream_is_printed_byte_for_byte_with_no_headings(call, serve):
    serve()
    call("add", "-w", BRIEF)
    call("add", "-w", LONG)
    for follow in ([], ["--follow"]):
        assert call("logs", "1-2", "--stdout", *follow).out == "out\udcff\n" + numbers(1, 2000)
        assert call("logs", "1-2", "--stderr", *follow).out == "err\n" + numbers(3000, 4000)
        assert call("logs", "1-2", "--stdout", "--tail", 1, *follow).out == "out\udcff\n2000\n"
    assert Path(call("logs", 2, "--stderr", "--path").out[:-1]).read_text() == numbers(3000, 4000)
    assert "do not go together" in call("logs", 1, "--stdout", "--stderr", status=2).err


def test_a_brief_job_has_no_file_until_one_is_asked_for_and_keeps_its_streams(call, serve, home):
    serve()
    # On a busy machine a job may last long enough to be given its files.
    until(lambda: not glob.glob(f"{home}/logs/0/{call('add', '-w', BRIEF).ids[0]}.*"))
    for _ in range(2):
        assert call("logs", "last", "--stderr") == (0, "err\n", "")
        assert b"err\n" in Path(call("logs", "last", "--path").out[:-1]).read_bytes()
    call("logs", "last", "--stdout", "--path")
    call("discard", "--all", "--yes")
    assert glob.glob(f"{home}/logs/*/*") == []


def test_the_merged_view_is_in_order_and_a_terminal_has_one_stream(call, serve, queue, gate):
    serve()
    command = f"echo a; {gate.command}; echo b >&2"
    queue.submit_many([command, {"command": command, "tty": True}])
    until(lambda: [job.last_line for job in queue.jobs()] == ["a", "a"])
    gate.open()
    queue.wait()
    assert call("logs", 1).out == call("logs", 2, "--stdout").out == "a\nb\n"
    assert (call("logs", 1, "--stderr").out, call("logs", 2, "--stderr").out) == ("b\n", "")


def test_timestamps_say_when_each_line_came(call, serve, queue, gate):
    serve()
    before = time.time()
    queue.submit(f"echo a; {gate.command}; sleep 0.02; echo b >&2; exit 1", retries=1, backoff=0)
    until(lambda: queue.job(1).last_line)
    between = time.time()
    gate.open()
    queue.wait()
    lines = call("logs", 1, "--timestamps", "--attempt", 1).out.splitlines()
    (first, a), (second, b) = (line.split(" ") for line in lines)
    moments = [datetime.fromisoformat(each).timestamp() for each in (first, second)]
    assert (a, b) == ("a", "b")
    assert before - 0.001 <= moments[0] <= between <= moments[1] <= time.time()
    assert call("logs", 1, "--timestamps", "--stderr", "--attempt", 1).out == f"{second} b\n"


@both_databases
def test_output_that_was_cut_is_never_passed_on_as_whole(call, serve):
    serve(max_log=10_000)
    said = "The output of job 1 is not whole: `max_log` cut out its middle.\n"
    assert call("add", "--follow", "seq 1000000", status=1).err.endswith(said)
    for options in ([], ["--stdout"], ["--stderr"], ["--follow"], ["--path"], ["--tail", 9999]):
        assert call("logs", 1, *options, status=1).err == said
    assert "tuirunner" not in call("logs", 1, "--stdout", status=1).out
    assert call("logs", 1, "--stdout", "--tail", 1) == (0, "1000000\n", "")


def test_a_log_that_has_lost_its_end_says_so(call, serve):
    serve()
    call("add", "-w", "seq 1000")
    os.truncate(call("logs", 1, "--path").out[:-1], 2)
    assert "only 2 of its 3,893 bytes are left" in call("logs", 1, "--stdout", status=1).err


def test_a_log_from_before_streams_were_kept_apart_is_all_standard_output(call, serve, queue):
    serve()
    call("add", "-w", LONG)
    os.unlink(queue.log(1).path() + ".index")
    whole = call("logs", 1)
    assert (len(whole.out), whole.err) == (len(numbers(1, 2000) + numbers(3000, 4000)), "")
    assert call("logs", 1, "--stdout").out == whole.out
    assert "no record of streams or times" in call("logs", 1, "--timestamps").err


# The first value ends last. The second fails once, having written some of its output.
EACH = """
    if [ "$1" = 1 ]; then until [ -e ran-3 ]; do sleep 0.01; done; fi
    printf 'out %s\\n' "$1"; echo "err $1" >&2
    if [ "$1" = 2 ] && [ ! -e ran-2 ]; then touch ran-2; exit 1; fi
    touch "ran-$1"; printf 'no line end'
"""


def test_add_follow_gives_what_parallel_gives(serve, folder):
    if not shutil.which("parallel") and not os.environ.get("CI"):
        pytest.skip("needs GNU parallel")
    serve(max_workers=3)
    (folder / "work.sh").write_text(EACH)

    def run(*words):
        for path in folder.glob("ran-*"):
            path.unlink()
        environment = os.environ | {"PARALLEL_HOME": str(folder)}
        command = [*words, "sh", "work.sh"]
        return subprocess.run(
            command, input=b"1\n2\n3\n", capture_output=True, check=True, env=environment
        )

    theirs = run("parallel", "-k", "-j3", "--retries", "2")
    ours = run(*TUIRUNNER, "add", "--follow", "--each", "-", "--retries", "1", "--backoff", "0")
    assert ours.stdout == theirs.stdout != b""
    assert ours.stderr.startswith(b"1\n2\n3\n==> 1 sh work.sh 1 <==\nerr 1\n")
    assert b"out" not in ours.stderr


def test_add_follow_passes_on_only_the_last_attempts_output_and_every_attempts_errors(call, serve):
    serve()
    command = "echo out $TUIRUNNER_ATTEMPT; echo err $TUIRUNNER_ATTEMPT >&2; sleep 0.1; exit 3"
    result = call("add", "--follow", "--retries", 1, "--backoff", 0, command, status=3)
    assert result.out == "out 2\n"
    assert result.err.startswith("1\nerr 1\nerr 2\n")


def test_add_follow_passes_on_output_as_it_comes(start, serve, gate):
    serve()
    adding = start("add", "--follow", f"echo early; {gate.command}", stdin=subprocess.DEVNULL)
    assert (adding.stderr.readline(), adding.stdout.readline()) == ("1\n", "early\n")
    gate.open()
    assert adding.wait() == 0


@both_databases
def test_the_last_line_is_in_the_json_while_the_job_runs_and_after(call, serve, queue, gate):
    serve()
    queue.submit(
        f"seq 2000; printf 'half '; sleep 0.3; printf 'way\\n\\n'; {gate.command}; echo end"
    )
    queue.submit("true", needs=[1])
    until(lambda: [job["last_line"] for job in call("list", "--json").json] == ["half way", None])
    gate.open()
    finished(queue, 1)
    assert call("show", 1, "--json").json["last_line"] == "end"


def test_python_follows_one_stream(queue, serve, gate):
    following = queue.follow(queue.submit(f"echo a >&2; {gate.command}; {LONG}"), stream="stderr")
    serve()
    assert next(following) == b"a\n"
    gate.open()
    assert b"".join(following).decode() == numbers(3000, 4000)
    with pytest.raises(BadInput, match="stdout"):
        queue.log(1, stream="errors")


def test_the_examples_of_input_and_output_run(serve):
    page = Path(__file__).parents[3].joinpath("docs/input-and-output.md").read_text("utf-8")
    serve()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    define = f'tuirunner() {{ {shlex.join(TUIRUNNER)} "$@"; }}\n'
    printed = subprocess.check_output(
        ["bash", "-eo", "pipefail", "-c", define + script], stdin=subprocess.DEVNULL, text=True
    )
    assert "skipped 1 row\n3\n3\n3\nselect 1;\n" in printed
    assert printed.endswith("Hello, Ada\n")
    [program] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)
