"""Calls on the command line and in job files."""

import pytest

pytestmark = pytest.mark.usefixtures("tasks")

JOBS = """
[[job]]
name = "first"
call = "tasks:echo"
call_args = ["a.png", 2024-01-31]
call_kwargs = { width = 80, scale = 1.50 }

[[job]]
call = "tasks:refuse"
call_args = ["too wide"]
needs = ["first"]

[[schedule]]
name = "nightly"
every = "1d"
call = "tasks:square"
call_args = [4]
"""


def test_calls_are_run_shown_and_exported(call, serve, write, tasks, queue):
    serve()
    call("add", "--wait", "--file", write(JOBS, "work/jobs.toml"), status=1)
    queue.wait(queue.run_schedule("nightly"), timeout=30)
    rows = call("list").out.splitlines()[1:]
    assert rows[0].endswith('returned [["a.png", "2024-01-31"], {"width": 80, "scale": 1.5}]')
    assert 'tasks:refuse("too wide")' in rows[1]
    assert rows[1].endswith("  tasks.TooLarge: too wide")
    assert rows[2].endswith("returned 16")
    assert 'tasks:echo("a.png", "2024-01-31", width=80, scale=1.5)' in call("show", 1).out
    assert "failed: exception" in call("show", 2).out
    assert "tasks:square(4)" in call("schedule", "list").out
    shown = call("show", 1, "--json").json
    assert (shown["call"], shown["call_args"]) == ("tasks:echo", ["a.png", "2024-01-31"])
    assert shown["call_kwargs"] == shown["result"][1] == {"width": 80, "scale": 1.5}

    [copy] = call("add", "--file", write(call("export", 3).out, "copy.toml")).ids
    call("wait", copy)
    queue.edit(copy, queue.job(copy).spec._replace(call_args=[5]))
    call("retry", copy)
    assert queue.get_call(copy).result(30) == 25


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_a_search_reads_a_call_as_it_is_shown(call, queue):
    wanted = queue.call("tasks:echo", "a.png", width=80).id
    queue.call("tasks:square", 80)
    for text in ("TASKS:echo", 'echo("a.png", wid', "width=80)"):
        assert call("list", "--ids", "--match", text).ids == [wanted]
    assert queue.history() == []  # the console would offer them as shell lines


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (["--each", "-"], ['m:f("a\'b.png")', 'm:f("\\"c\\"")']),
        (
            ["--each", "-", "--call-args", "[1]", "--call-kwargs", '{"to": ["{.}.jpg"]}'],
            ['m:f(1, to=["a\'b.jpg"])', 'm:f(1, to=["\\"c\\".jpg"])'],
        ),
        (["--matrix", "n=1..2", "--call-args", '["{n}"]'], ['m:f("1")', 'm:f("2")']),
        (["--matrix", "n=1", "--matrix", "k=2", "--call-args", '["{n}"]'], ['m:f("1", k="2")']),
        (["--table", "-", "--no-header"], ['m:f("a\'b.png")', 'm:f("c")']),
    ],
)
def test_values_are_filled_into_a_calls_texts(call, options, shown):
    added = call("add", "--dry-run", "--call", "m:f", *options, stdin=b'a\'b.png\n"c"\n')
    assert added.out.splitlines() == shown


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--call", "m:f", "a.png"], "a call takes --call-args"),
        (["--call", "m.f"], "--call: expected MODULE:FUNCTION, such as m:f"),
        (["--call", "m:f", "--call-args", "a.png"], "--call-args: 'a.png' is not JSON"),
        (["--call", "m:f", "--call-kwargs", "[1]"], "--call-kwargs: expected a table"),
        (["--call", "m:f", "--call-args", "[" * 50_000], "is not JSON"),
        (["--call", "m:f", "--matrix", "n=1", "--call-kwargs", '{"n": 2}'], "would give too"),
        (["--call-args", "[1]", "true"], "needs `call`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_call_is_refused(call, words, problem):
    assert problem in call("add", *words, status=2).err


def test_a_tables_columns_are_a_calls_keywords(call):
    add, table = ("add", "--dry-run", "--call", "m:f", "--table", "-"), b"Run ID,N,\n007,{1},\n"
    added = call(*add, "--matrix", "seed=1", "--name", "{run_id}", stdin=table)
    assert added.out == 'm:f(run_id="007", N="{1}", seed="1")\n'
    assert call(*add, "--call-args", '["{n}"]', stdin=table).out == 'm:f("{1}")\n'
