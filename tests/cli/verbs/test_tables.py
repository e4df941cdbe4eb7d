"""`add --table` and `add --commands`."""

import pytest

from tuirunner import BadInput


def test_each_cell_arrives_exactly(call, serve):
    serve()
    table = '\ufeffFirst Name;n\r\n"$(echo a); ""b""\r\nc";007\r\n;\r\n*;0,10\r\n'.encode()
    line = "printf '<%s>' {first name} {2}"
    printed = call("add", "--follow", "--table", "-", line, stdin=table).out
    assert printed == '<$(echo a); "b"\nc><007><*><0,10>'


def test_a_file_with_a_bad_row_stores_nothing(call, queue, folder):
    (folder / "runs.csv").write_text("a,b\n" + "1,2\n" * 5000 + "3\n")
    refusal = call("add", "--table", "runs.csv", "x {a}", status=2).err
    assert "--table: runs.csv, line 5002" in refusal
    assert not queue.count()


def test_each_command_is_a_shell_line(call, serve):
    serve()
    lines = b"echo a | tr a b\r\n\r\n# no job\r\necho '{}' $((1 + 1))\r\n"
    assert call("add", "--follow", "--commands", "-", stdin=lines).out == "b\n{} 2\n"
    refusal = call("add", "--commands", "-", stdin=b"rm -r \\\n a\n", status=2).err
    assert "line 1: ends in a backslash" in refusal


def test_parameters_are_kept_through_export_and_edit(call, queue, folder, monkeypatch):
    table = b"Run ID,unused\n007,0.10\n"
    call("add", "--table", "-", "--matrix", "s=1..1", "--param", "v=2", "x {1} {s}", stdin=table)
    (folder / "again.toml").write_text(call("export", 1).out)
    call("add", "--file", "again.toml")
    monkeypatch.setenv("EDITOR", "sed -i s/x/y/")
    call("edit", 1)
    expected = {"v": "2", "Run ID": "007", "unused": "0.10", "s": "1"}
    assert [(job.spec.command[0], job.params) for job in queue.jobs()] == [
        ("y", expected),
        ("x", expected),
    ]


def test_python_gives_a_file_or_its_rows(queue, folder):
    (folder / "runs.tsv").write_text("lr\n0.10\n")
    tables = [folder / "runs.tsv", ({"lr": n} for n in (1, 2))]
    ids = queue.submit_many([{"command": "x {lr}", "table": table} for table in tables])
    assert [job.params["lr"] for job in queue.jobs(ids)] == ["0.10", "1", "2"]
    with pytest.raises(BadInput, match="submit_many"):
        queue.submit("x {lr}", table="runs.tsv")


def test_a_first_row_is_never_lost_in_silence(call):
    add, table = ("add", "--dry-run", "--table", "-"), b"ann,red\nbob,blue\n"
    assert "line 1: 'ann,red' was taken for the header" in call(*add, "x {1}", stdin=table).err
    assert call(*add, "x {ann} {2}", stdin=table).err == "Would add 1 job.\n"
    assert call(*add, "--no-header", "x {1}", stdin=table).err == "Would add 2 jobs.\n"


def test_an_edit_fills_in_each_jobs_parameters(call, queue):
    call("add", "--table", "-", "old {1} {Run ID}", stdin=b"Run ID,f\n$(x),a/b.c\n2,[d].e\n")
    call("add", "--each", "-", "old", "{}", stdin=b"g.h\n")
    call("add", "--call", "m:f", "--matrix", "n=7")
    call("edit", 1, 2, "--set=command=new {run_id}", "--set=output={f/.}", "--set=env=F={f}")
    call("edit", 3, "--set=command=new {.}")
    call("edit", 4, "--set", 'call_args=["{n}"]', "--set=call_kwargs=", "--set=name=n-{n}")
    first, second, of_each, of_call = (job.spec for job in queue.jobs())
    assert (first.command, first.args, first.outputs) == ('new "${1}"', ("$(x)",), ("b",))
    assert (second.args, second.outputs, second.env) == (("2",), ("[[]d]",), (("F", "[d].e"),))
    assert (of_each.command, of_each.args) == ('new "${1}"', ("g",))
    assert (of_call.call_args, of_call.call_kwargs, of_call.name) == ('["7"]', "{}", "n-7")
    for wrong, why in (("{#}", "has no number"), ("'{f}'", "inside single quotes")):
        assert why in call("edit", 1, f"--set=command=new {wrong}", status=1).err
