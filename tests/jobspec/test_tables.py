"""Tables as spreadsheets and people save them, ranges, and files of commands."""

import csv
import io
import os
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuirunner.jobspec.columns import MAX_COLUMNS
from tuirunner.jobspec.faults import FieldError, FileError
from tuirunner.jobspec.files import OpenFile
from tuirunner.jobspec.jobfile import read_job_file
from tuirunner.jobspec.jobs import read_job, read_jobs
from tuirunner.jobspec.tables import MAX_ROW
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec

BY_NAME = ["x", "{lr}", "{run_id}"]
BY_PLACE = ["x", "{1}", "{2}"]
RIGHT = [("0.10", "007"), ("1e-3", "a b")]


def jobs(text, command=BY_NAME, name="t.csv", **fields):
    table = OpenFile(io.BytesIO(text if isinstance(text, bytes) else text.encode()), name)
    return read_job({"command": command, "table": table, **fields}, JobSpec(""))


def filled(*args, **fields):
    return [spec.command[1:] for spec in jobs(*args, **fields)]


@pytest.mark.parametrize("command", [BY_NAME, BY_PLACE])
@pytest.mark.parametrize(
    "text",
    [
        "lr,run_id\n0.10,007\n1e-3,a b\n",
        "lr;run_id\r\n0.10;007\r\n1e-3;a b",
        "lr\trun_id\r0.10\t007\r1e-3\ta b\r",
        '\ufeff"LR","Run ID"\n"0.10","007"\n"1e-3","a b"\n',
        'lr,"Run\nid"\n0.10,007\n1e-3,a b\n',
        'lr, run-id\n0.10, 007\n1e-3, "a b"\n',
        "\n,\nlr,run_id,,\n\n0.10,007,,\n,,,\n  \n1e-3,a b\n\n",
        "lr,run_id\n0.10,007,\n1e-3,a b,\n",
        "sep=|\nlr|run_id\n0.10|007\n1e-3|a b\n",
        "lr;run_id;cost, in $\n0.10;007;1\n1e-3;a b;2,5\n",
    ],
)
def test_every_way_of_saving_it_gives_the_same_jobs(text, command):
    assert filled(text, command) == RIGHT


@pytest.mark.parametrize("title", ["Runs", "Runs;", '"Runs, in May"\n\n# by me', "Runs, in May"])
def test_a_title_is_passed_over_where_names_find_the_header_and_refused_elsewhere(title):
    text = f"{title}\nlr;run_id\n0.10;007\n1e-3;a b\n"
    assert filled(text) == RIGHT
    with pytest.raises(FieldError, match=r"t.csv, line 1|line 1 has 2 columns"):
        next(jobs(text, BY_PLACE))


def test_a_row_is_never_taken_for_the_header():
    with pytest.raises(FieldError, match=r"'\{image\}' is not .* line 1 has \{file\}, \{kind\}"):
        jobs("file,kind\na,text\nb,image\nc,image\n", "x {image}")


CELLS = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=8)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t"))
def test_any_text_arrives_as_it_was_written(rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("lr", "run id"), *rows])
    made = list(jobs(text.getvalue()))
    rows = [row for row in rows if "".join(row).strip()]
    assert [spec.command[1:] for spec in made] == rows
    assert [spec.params for spec in made] == [(("lr", a), ("run id", b)) for a, b in rows]


def test_any_name_takes_the_path_forms():
    command = "x {File_Name/.} {2//} {file-name.} {no.} {1/} {m/.} {#}"
    (spec,) = jobs("no.,File Name\n7,a/b.c\n", command.split(), matrix={"m": "d/e.f"})
    assert spec.command[1:] == ("b", "a", "a/b", "7", "7", "e", "1")
    assert spec.params == (("no.", "7"), ("File Name", "a/b.c"), ("m", "d/e.f"))


def test_a_shell_line_gets_cells_as_data():
    (spec,) = jobs("Run ID\n$(touch x)\n", 'echo {run id} "a {Run ID}"')
    assert spec.command == 'echo "${1}" "a ""${2}"'
    assert spec.args == ("$(touch x)",) * 2
    with pytest.raises(FieldError, match="would be run as code"):
        jobs("a\nb\n", ["sh", "-c", "echo {a}"])


def test_with_no_header_the_first_row_is_a_job():
    (first, second) = jobs("a,\nb,c\n", BY_PLACE, no_header=True)
    assert (first.command[1:], second.params) == (("a", ""), (("1", "b"), ("2", "c")))


def test_a_header_that_looks_like_values_is_taken_on_the_jobs_word():
    text = "land,2024\nPeru,7\n"
    assert filled(text, BY_PLACE, no_header=False) == [("Peru", "7")]
    assert filled(text, ["x", "{land}", "{2}"]) == [("Peru", "7")]


def test_names_that_differ_only_in_case_are_told_apart():
    assert filled("N,n\n1,2\n", ["x", "{n}", "{N}"]) == [("2", "1")]


def test_a_table_of_one_column_may_hold_separators():
    assert filled("lr\na;b\n", ["x", "{lr}"]) == [("a;b",)]
    assert filled("lr\n0,1\n", ["x", "{1}"], name="t.TSV") == [("0,1",)]
    assert filled("lr\n0,1\n", ["x", "{1}"], separator=";") == [("0,1",)]


@pytest.mark.parametrize(
    ("text", "fields", "cause"),
    [
        ("lr,run_id\n1,2\n\n3\n", {}, "line 4: line 1 has 2 columns, but this row has 1"),
        ('lr,run_id\n"1\n",2\n0,1,2\n', {}, "line 4: .* has 3; put a value that holds commas in"),
        ('lr,run_id\n1,2\n"3,4\n5,6\n', {}, "line 3: a cell's quote is not closed"),
        ('lr,run_id\n"1' + "\n2" * MAX_ROW, {}, "line 2: the row is longer .* quote not closed"),
        ("lr,run_id\n1," + "é" * (MAX_ROW // 2), {}, "line 2: the row is longer than the limit"),
        (b"lr,run_id\n1,2\n3,caf\xe9\n", {}, "line 3: is not UTF-8"),
        ("lr,run_id\n1,2\n".encode("utf-16"), {}, "line 1: is not UTF-8"),
        ("\n,,\n", {}, "t.csv: is empty"),
        ("lr,run_id,lr\n", {}, "line 1: columns 1 and 3 are both named 'lr'"),
        ("LR,Lr,run_id\n", {}, "{lr} could be 'LR' or 'Lr'"),
        ("lr,run_id" + "," * MAX_COLUMNS, {}, "limit of 500 columns"),
        ("lr,seed\n", {}, r"'\{run_id\}' is not a placeholder; t.csv, line 1 has \{lr\}, \{seed\}"),
        ("a,b\n", {"command": "x {3}"}, r"'\{3\}' is not a placeholder; t.csv, line 1 has"),
        ("a,b\n", {"command": 'echo "{a}, {c}"'}, r"'\{c\}' is not a placeholder"),
        ("a,b\n", {"command": "x {a} {c d}"}, r"'\{c d\}' is not a placeholder"),
        ("a b\n", {"command": ["x", "{a", "b}"]}, "split at its space"),
        ("a,b\n", {"command": "x {}"}, "nothing uses a column"),
        ("0.1,2\n0.2,3\n", {"command": BY_PLACE}, "line 1: has numbers.* give `no_header`"),
        ("a,8\n\nb,9\n", {"command": BY_PLACE}, "line 1: 'a,8' looks like the row below it"),
        ("a.png;x\nb.PNG;y\n", {"command": BY_PLACE}, "looks like the row below it"),
        ("2024-01-31\n2025-02-01\n", {"command": "x {1}"}, "looks like the row below it"),
        ("lr,run_id\n1,2\n", {"group": "{lr}"}, "group: .* 1 would be the group of job 1"),
        ("0,1;2\n", {"command": BY_PLACE, "no_header": True}, "commas or by semicolons"),
        ("lr,run_id\n", {"matrix": ["LR=1"]}, "is a column of the table too"),
        ("lr,run_id\n", {"each": ["a"]}, "cannot be given with `each`"),
        ("lr,run_id\n", {"unique": "same"}, "would make one job of many; add {lr}"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_before_any_job_is_made(text, fields, cause):
    with pytest.raises(FieldError, match=cause):
        next(jobs(text, **fields))


def test_the_braces_of_other_languages_pass():
    line = """awk '{print}' {a} | jq '{name}' | python -c 'print(f"{x}")'; find -exec rm {} +"""
    (spec,) = jobs("a\n1\n", line)
    assert spec.command == line.replace("{a}", '"${1}"')


def test_the_rows_of_a_pipe_are_passed_on_as_they_come():
    ours, theirs = os.pipe()
    with open(ours, "rb") as pipe, open(theirs, "wb", buffering=0) as writer:
        writer.write(b"lr,run_id\n1,2\n")
        made = read_jobs([{"command": BY_NAME, "table": OpenFile(pipe, "-")}], JobSpec(""))
        assert [spec and spec.command[1:] for spec in islice(made, 2)] == [("1", "2"), None]
        writer.write(b"3,4\n5\n")
        assert next(made).command[1:] == ("3", "4")
        with pytest.raises(FieldError, match="line 4"):
            next(made)


def test_a_job_file_finds_its_files_beside_it_and_may_hold_its_rows(write):
    write("Model,size\na,1\nb,2\n", "sub/runs.csv")
    write("#!/bin/sh\nmake {} a\n\n  # later\nmake b # c\n", "sub/lines.txt")
    text = """
        [defaults]
        params = {note = "{lr}", size = 0}
        [[job]]
        name = "fit-{model}"
        command = "fit {size}"
        table = "runs.csv"
        params = {note = "of {model}"}
        [[job]]
        command = "test {lr}"
        table = [{lr = 0.10, model = "b"}]
        needs = ["fit-{model}"]
        [[job]]
        commands = "lines.txt"
        name = "step {#}"
        params = {note = ""}
    """
    fit, _, test, *steps = read_job_file(write(text, "sub/jobs.toml")).jobs
    assert dict(fit.params) == {"note": "of a", "size": "1", "Model": "a"}
    assert (test.args, test.needs, dict(test.params)["note"]) == (("0.10",), ("fit-b",), "0.10")
    assert [(job.name, job.command) for job in steps] == [
        ("step 1", "make {} a"),
        ("step 2", "make b # c"),
    ]
    write("Model,size\na\n", "sub/runs.csv")
    with pytest.raises(FileError, match=r"job 1 \('fit-\{model\}'\): table: runs.csv, line 2"):
        read_job_file(write(text, "sub/jobs.toml"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"table": "nowhere.csv"}, "No such file"),
        ({"table": "-"}, "not a regular file"),
        ({"table": []}, "has no rows"),
        ({"table": [{"a": 1}, {"b": 2}]}, "row 2: .*, unlike row 1"),
        ({"table": [{"a": [1]}]}, "row 1: expected text"),
        ({"no_header": True}, "needs `table`"),
        ({"commands": ["a"]}, "cannot be given with a command"),
        ({"command": None, "commands": ["a", " "]}, "commands: is empty"),
        ({"command": None, "commands": ["a", "b"], "unique": "u"}, "one job of many"),
        ({"matrix": ["a=0.1..0.5"]}, "not a range of whole numbers"),
        ({"matrix": ["a=1..5..0"]}, "step cannot be 0"),
        ({"matrix": ["a=1..99999999999999"]}, "more than the limit of 100,000"),
    ],
)
def test_fields_that_cannot_be_meant_are_refused(fields, cause):
    with pytest.raises(BadInput, match=cause):
        list(read_job({"command": "x {a}", **fields}, JobSpec("")))


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("1..3, 10", ["1", "2", "3", "10"]),
        ("1..-1", ["1", "0", "-1"]),
        ("08..10", ["08", "09", "10"]),
        ("0..25..10", ["0", "10", "20"]),
        (r"64\,32,a\b", ["64,32", r"a\b"]),
        (r"\1..5,v1..v2,../a", ["1..5", "v1..v2", "../a"]),
        (["1..3", "a,b"], ["1..3", "a,b"]),
    ],
)
def test_the_values_of_a_matrix(given, values):
    made = read_job({"command": "x {a}", "matrix": {"a": given}}, JobSpec(""))
    assert [spec.params for spec in made] == [(("a", value),) for value in values]


def test_a_value_of_each_is_a_parameter_unless_it_is_one_of_a_batch():
    def params(**fields):
        return next(read_job({"command": "x", "each": ["a", "b"], **fields}, JobSpec(""))).params

    assert (params(), params(batch=2)) == ((("each", "a"),), ())
