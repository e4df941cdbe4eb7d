"""`results`, and selecting by parameters."""

import csv
import io
import json
import shlex

import pytest

from tests.support import both_databases
from tuirunner import BadInput, Selection
from tuirunner.jobspec.selection import parse_filter
from tuirunner.model.results import MAX_RESULT


@pytest.fixture
def ran(serve, queue):
    """Runs a job for each pair of parameters and result."""

    def run(*pairs):
        jobs = [
            {"command": f"printf '%s\\n' {shlex.quote(json.dumps(result))}", "params": params}
            for params, result in pairs
        ]
        serve()
        assert queue.wait(queue.submit_many(jobs)).ok

    return run


@both_databases
def test_rows_are_sorted_by_any_column_with_the_empty_last(ran, call, queue):
    ran(
        ({"Learning Rate": "1e-3", "net": "b"}, {"val": {"loss": 10}, "net": "z"}),
        ({"Learning Rate": "0.10", "net": "a"}, None),
        ({"Learning Rate": "auto", "net": "b"}, {"val": {"loss": 9.5}, "net": "y"}),
        ({"Learning Rate": "0.02", "net": "a"}, {"val": {"loss": -1}}),
    )

    def order(*options):
        return [row["id"] for row in call("results", "--all", "--json", *options).json]

    assert order() == [1, 2, 3, 4]
    assert order("--sort", "val.loss") == [4, 3, 1, 2]
    assert order("--sort", "-val.loss") == [1, 3, 4, 2]
    assert order("--sort", "learning_rate") == [1, 4, 2, 3]
    assert order("--sort", "-net", "--sort", "-id", "--limit", 3) == [3, 1, 4]
    assert order("--sort", "result.net") == [3, 1, 2, 4]
    assert order("--limit", 1) == [1]
    assert [row.id for row in queue.results(sort="-val.loss", limit=1)] == [1]
    assert "did you mean 'val.loss'?" in call("results", "-a", "--sort", "val.los", status=2).err
    (row,) = call("results", 1, "--json").json
    assert row.keys() == {"id", "state", "params", "result", "run_time", "peak_memory"}
    assert 0 < row["run_time"] < 60
    heading, first, *_ = (line.split() for line in call("results", "--all").out.splitlines())
    assert heading[:8] == [
        "ID",
        "STATE",
        "Learning",
        "Rate",
        "net",
        "val.loss",
        "result.net",
        "TIME",
    ]
    assert first[2:7] == ["succeeded", "1e-3", "b", "10", "z"]


def test_jobs_that_have_yet_to_run_can_be_sorted_by_a_result(call, queue):
    queue.submit("true", name="first")
    assert call("results", 1, "--sort", "loss", "--csv").out == (
        "id,state,name,run_time,peak_memory\n1,queued,first,,\n"
    )


def test_in_csv_no_cell_is_a_formula_and_numbers_stay_numbers(ran, call):
    formulas = ["=1+1", "+a", "-2+3", "@SUM(1)", "\t=1", " =1", "\uff1d1", "\r=1"]
    kept = ["-0.50", "+3", "-1e-3", "007", 'a,"b"', "a\r=1"]
    result = {"=key": -1.5e-07, "id": True, "list": [1], "text": "=x"}
    ran(*(({"v": text}, result) for text in formulas + kept))
    heading, *rows = csv.reader(io.StringIO(call("results", "--all", "--csv").out, newline=""))
    assert heading[2:7] == ["v", "'=key", "result.id", "list", "text"]
    assert [row[2] for row in rows] == [f"'{text}" for text in formulas] + kept
    assert rows[0][3:7] == ["-1.5e-07", "true", "[1]", "'=x"]


def test_a_table_for_people_is_short_and_holds_no_control_code(ran, call):
    ran(({"a\x1b[2J": "\x1b]0;x\a"}, {"tiny": 1.2345678901234e-05}))
    table = call("results", 1).out
    assert "\x1b" not in table
    assert " 1.23457e-05 " in table


def test_show_gives_both_or_why_there_is_no_result(ran, call):
    ran(({"lr": "0.10"}, {"loss": 1}), ({}, {"a": "x" * MAX_RESULT}))
    assert 'Params     lr=0.10\nResult     {"loss": 1}\n' in call("show", 1).out
    assert "Result     no result was kept: its last line is longer" in call("show", 2).out
    for job in (call("show", 1, "--json").json, call("list", "--json").json[0]):
        assert (job["params"], job["result"]) == ({"lr": "0.10"}, {"loss": 1})


@both_databases
def test_jobs_are_selected_by_their_parameters(call, queue):
    odd = 'é,"lr":"0.1"\\ %\udcff'
    queue.submit_many(
        {"command": "true", "params": params}
        for params in (
            {"lr": "0.1", "Net Name": "a"},
            {"lr": "0.10", "Net Name": "A", "other": "a"},
            {"xlr": "0.1", "lr": "", "note": odd},
            {"N": "1", "n": "2"},
            {},
        )
    )

    def selected(*params):
        return call("list", "--ids", *(f"--param={each}" for each in params)).ids

    assert selected("lr=0.1") == selected("LR=0.1") == selected("net_name=a") == [1]
    assert selected("lr=0.1", "lr=0.10") == [1, 2]
    assert selected("lr=0.1", "lr=0.10", "other=a") == [2]
    assert selected("lr=") == selected(f"note={odd}") == [3]
    assert (selected("n=2"), selected("N=1"), selected("n=1")) == ([4], [4], [])
    assert "NAME=VALUE" in call("cancel", "--param", "lr", status=2).err
    call("cancel", "--param", "lr=0.10")
    assert list(queue.ids(Selection(states=("cancelled",), params={"other": "a"}))) == [2]
    assert queue.count(parse_filter('param:"net name=a" param:lr=0.1 param:seed')) == 1
    with pytest.raises(BadInput, match="expected text"):
        queue.count(Selection(params={"lr": 0.1}))
