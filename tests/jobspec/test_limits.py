"""Each input at its stated limit and just past it, in a process capped in memory and CPU time."""

import io
import multiprocessing
import resource
import sys
from pathlib import Path

import pytest

from tuirunner import Selection, connect
from tuirunner.config.settings import MAX_LIMIT, MAX_NAMED_LIMITS, load_settings
from tuirunner.jobspec import expansion, fields, files, graph, jobfile, jsonl, shell, values
from tuirunner.jobspec.jobs import read_job
from tuirunner.jobspec.lines import read_lines
from tuirunner.jobspec.schedule_files import read_schedule_file
from tuirunner.jobspec.selection import MAX_FILTER, parse_filter, parse_ids
from tuirunner.model import calendar, selection, units
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import MAX_BATCH, MAX_RETRIES, JobSpec
from tuirunner.present.text import plain, terminal_line

EXTRA_MEMORY = 700 * 2**20
CPU_SECONDS = 30

# The child only parses and reports, so it needs nothing of the threads that it leaves behind.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def capped(work):
    """The message with which the work was refused, or None if it was done."""

    def child():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        if sys.platform == "linux":
            now = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (now + EXTRA_MEMORY, now + EXTRA_MEMORY))
        try:
            work()
        except BadInput as error:
            outcome.put(str(error)[-2000:])
        else:
            outcome.put(None)

    context = multiprocessing.get_context("fork")
    outcome = context.SimpleQueue()
    process = context.Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    message = outcome.get()
    outcome.close()
    return message


def job(command="true", **given):
    return next(read_job({"command": command, **given}, JobSpec("")))


def saved(text, name="input"):
    Path(name).write_text(text)
    return name


def numbers(count):
    return [str(number) for number in range(1, count + 1)]


def schedules(count):
    return "".join(f"[[schedule]]\nname='{n}'\nevery=1\ncommand='x'\n" for n in range(count))


def setting(**given):
    return load_settings({"home": "home", **given}, {})


def cancel(message=None, **filters):
    with connect("home") as queue:
        queue.submit("true")
        queue.cancel(Selection(**filters), message)


def crontab_variables(count):
    return read_schedule_file(saved("".join(f"A{n}=1\n" for n in range(count))))


# By name: the limit, and what reads an input of a given size.
LIMITS = {
    "line": (values.MAX_WORD, lambda n: job("x" * n)),
    "line in bytes": (values.MAX_WORD, lambda n: job("é" * 1000 + "x" * (n - 2000))),
    "filled word": (values.MAX_WORD, lambda n: job(["echo", "x{}"], each=["x" * (n - 1)])),
    "words": (values.MAX_WORDS, lambda n: job(["x"] * 99_000 + ["x" * (n - 990_009)])),
    "variable": (values.MAX_WORD, lambda n: job(env={"A": "x" * (n - 2)})),
    "variables": (values.MAX_ITEMS, lambda n: job(env=dict.fromkeys(numbers(n), ""))),
    "name": (values.MAX_NAME, lambda n: job(name="x" * n)),
    "project": (values.MAX_LABEL, lambda n: job(project="x" * n)),
    "tags": (values.MAX_ITEMS, lambda n: job(tags=",".join(numbers(n)))),
    "needs": (fields.MAX_REFERENCES, lambda n: job(needs=f"1-{n}")),
    "priority": (units.MAX_PRIORITY, lambda n: job(priority=-n)),
    "retries": (MAX_RETRIES, lambda n: job(retries=n)),
    "batch": (MAX_BATCH, lambda n: job(each=["a"], batch=n)),
    "duration": (100, lambda n: job(delay=f"{n * 365}d")),
    "spelling": (units.MAX_SPELLING, lambda n: job(delay="1".zfill(n))),
    "matrix names": (
        fields.MAX_MATRIX_NAMES,
        lambda n: job(
            "".join(f"{{a{k}}}" for k in numbers(n)), matrix=[f"a{k}=1" for k in numbers(n)]
        ),
    ),
    "matrix values": (fields.MAX_MATRIX_VALUES, lambda n: job("{a}", matrix={"a": range(n)})),
    "shell nesting": (shell.MAX_DEPTH, lambda n: job("$(" * n + "{}" + ")" * n, each=["a"])),
    "cron": (calendar.MAX_CRON, lambda n: calendar.parse_cron("* * * * " + "1".zfill(n - 8))),
    "filter": (MAX_FILTER, lambda n: parse_filter("x" * n)),
    "id": (18, lambda n: parse_ids(["9" * n])),
    "list line": (values.MAX_WORD, lambda n: list(read_lines(io.BytesIO(b"x" * n), "list"))),
    "JSON line": (
        jsonl.MAX_LINE,
        lambda n: list(jsonl.read_jsonl(io.BytesIO(b'"x"'.ljust(n)), "-", JobSpec(""))),
    ),
    "brackets": (files.MAX_NESTING, lambda n: files.parse_toml("a=" + "[" * n + "]" * n, "f")),
    "dotted key": (files.MAX_NESTING, lambda n: files.parse_toml(".".join("a" * n) + "=1", "f")),
    "schedules": (jobfile.MAX_SCHEDULES, lambda n: jobfile.read_job_file(saved(schedules(n)))),
    "crontab lines": (jobfile.MAX_SCHEDULES, lambda n: read_schedule_file(saved("@daily x\n" * n))),
    "crontab variables": (values.MAX_ITEMS, crontab_variables),
    "message": (values.MAX_NAME, lambda n: cancel("x" * n)),
    "match": (selection.MAX_MATCH, lambda n: cancel(match="\udcff" * n)),
    "selected projects": (selection.MAX_PROJECTS, lambda n: cancel(projects=tuple(numbers(n)))),
    "selected tags": (selection.MAX_TAGS, lambda n: cancel(tags=tuple(numbers(n)))),
    "workers": (MAX_LIMIT, lambda n: setting(max_workers=n)),
    "named limits": (MAX_NAMED_LIMITS, lambda n: setting(key_limits=dict.fromkeys(numbers(n), 1))),
}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", LIMITS)
def test_input_is_taken_up_to_its_limit_and_refused_past_it(name):
    limit, read = LIMITS[name]
    assert capped(lambda: read(limit)) is None
    assert f"{limit:,}" in capped(lambda: read(limit + 1))


def endless(read):
    with open("/dev/zero", "rb") as zeros:
        list(read(zeros))


def two_groups(size):
    first = [JobSpec("x", name="first")] * size
    return graph.in_dependency_order(first + [JobSpec("x", needs=("first",))] * size)


def matrix_file(a, b, more=""):
    text = f"[[job]]\ncommand='{{a}}{{b}}{more}'\nmatrix={{a={numbers(a)}, b={numbers(b)}}}"
    return jobfile.read_job_file(saved(text))


TOO_MUCH = {
    "job file": ("50 MB", lambda: jobfile.read_job_file(saved("#" * (jobfile.MAX_JOB_FILE + 1)))),
    "config": (
        "1 MB",
        lambda: load_settings({"home": Path(saved("#" * 1_000_001, "config.toml")).parent}, {}),
    ),
    "endless job file": ("50 MB", lambda: jobfile.read_job_file("/dev/zero")),
    "endless crontab": ("1 MB", lambda: read_schedule_file("/dev/zero", crontab_fields={})),
    "endless list": ("131,071", lambda: endless(lambda file: read_lines(file, "-"))),
    "endless JSON": (
        "4,000,000",
        lambda: endless(lambda file: jsonl.read_jsonl(file, "-", JobSpec(""))),
    ),
    "nested JSON": (
        "nested",
        lambda: list(jsonl.read_jsonl(io.BytesIO(b'{"a":' * 10**5), "-", JobSpec(""))),
    ),
    "size": ("1000 TB", lambda: setting(max_log=units.MAX_SIZE + 1)),
    "range in needs": ("100,000", lambda: job(needs=f"1-{10**17}")),
    "combinations": (
        f"{expansion.MAX_COMBINATIONS:,}",
        lambda: job("{a}{b}", matrix={"a": range(10_001), "b": range(1000)}),
    ),
    "jobs in a file": (f"{jobfile.MAX_JOBS:,}", lambda: matrix_file(1001, 1000)),
    "text of a file's jobs": (
        f"{jobfile.MAX_JOBS_TEXT:,}",
        lambda: matrix_file(31, 100, "{#}" + "x" * 100_000),
    ),
    "dependencies": (f"{graph.MAX_DEPENDENCIES:,}", lambda: two_groups(2237)),
    "faults": ("stopped after 100", lambda: jobfile.read_job_file(saved("[[job]]\n" * 10_000))),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_input_past_a_limit_is_refused(name):
    limit, read = TOO_MUCH[name]
    assert limit in capped(read)


@pytest.mark.parametrize("piece", ["\x1b[", "\x1b]", "\x1b[1mx\r", "\x1b[1m\bx", "x\t", "xx\b"])
def test_the_sanitiser_takes_a_long_line_of_controls_in_its_stride(piece):
    text = piece * 100_000
    assert capped(lambda: (terminal_line(text.encode()), plain(text))) is None


@pytest.mark.parametrize("piece", ["{} ", "a[", "${", "'' ", "# \n", "<<a ", "sh -c "])
def test_so_does_the_reader_of_shell_lines(piece):
    line = "echo {} " + piece * (50_000 // len(piece))
    assert capped(lambda: job(line, each=["a"])) is None
