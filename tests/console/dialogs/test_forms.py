"""Submitting, editing and limits."""

import json
import os
import threading

import pytest
from textual import events

from tests.console.pilot import PATIENCE
from tests.every_field import JOBS, remove, spec_of, submit, with_parents
from tests.support import finished, output, until
from tuirunner.client.queue import Queue
from tuirunner.model.spec import JOB_FIELDS, NO_TIMEOUT


def fill(ui, name, text):
    label = ui.app.dialog.entries[name].label
    ui.burst("ctrl+p", *label, "enter", "ctrl+e", "ctrl+u", *text)


def test_a_command_typed_straight_after_s_is_submitted_and_runs(queue, serve, console):
    serve()
    ui = console()
    ui.type("secho hellx", "backspace", *"o | tr a-z A-Z", "enter")
    ui.see("Submitted job 1", "HELLO")


def test_the_form_has_every_job_field(queue, console, tmp_path):
    queue.submit("true", project="website")
    ui = console((80, 24))
    ui.type("smake", "tab", *"we", "tab", *"h", "tab")
    assert {field.name for field in JOB_FIELDS} < set(ui.app.dialog.entries)
    typed = {
        "needs": "1",
        "timeout": "10m",
        "cwd": str(tmp_path),
        "env": "A=1 B='x y'",
        "hold": " ",
    }
    for name, text in {**typed, "matrix": "n=1,2"}.items():
        fill(ui, name, text)
    ui.see("matrix")
    fill(ui, "command", "make {n}")
    ui.press("enter")
    ui.see("Submitted 2 jobs")
    spec = dict(queue.specs(3))[3]
    assert (spec.project, spec.priority, spec.needs, spec.timeout) == ("website", 10, (1,), 600)
    assert (spec.cwd, spec.env, spec.hold) == (str(tmp_path), (("A", "1"), ("B", "x y")), True)


def test_a_fault_is_shown_at_its_field_and_nothing_typed_is_lost(queue, console):
    ui = console()
    ui.burst("s", "enter")
    assert "is missing" in ui.row("command")
    ui.type("make")
    fill(ui, "retries", "many")
    ui.press("enter")
    assert "'many' is not a whole number" in ui.row("  retries")
    fill(ui, "retries", "2")
    fill(ui, "needs", "99")
    ui.press("enter")
    ui.see("✗", "99")
    assert queue.count() == 0
    fill(ui, "needs", "")
    ui.press("enter")
    assert (queue.job(1).spec.command, queue.job(1).spec.retries) == ("make", 2)


def test_history_and_paste(queue, console):
    queue.submit_many(["echo older", "echo newer"])
    ui = console()
    ui.burst("s", "up", "up", "down", "up", "enter", *"secho n", "right", "enter", "s")
    ui.app.post_message(events.Paste("echo a\r\necho b\n"))
    ui.burst("enter")
    commands = [job.spec.command for job in queue.jobs()]
    assert commands[2:] == ["echo older", "echo newer", "echo a\necho b"]


def test_a_job_file_is_submitted_whole_or_its_faults_are_shown(queue, console, tmp_path):
    path = tmp_path / "nightly.toml"
    path.write_text('[[job]]\ncommand = "a"\n[[job]]\ncomand = "b"\n')
    ui = console()
    ui.press("s")
    fill(ui, "file", str(tmp_path / "nigh"))
    ui.burst("right", "enter")
    ui.see("'command'?")
    assert queue.count() == 0
    path.write_text('[[job]]\ncommand = "a"\n[[job]]\ncommand = "b"\n')
    ui.press("enter")
    ui.see("Submitted 2 jobs")


def test_editing_changes_only_what_was_touched(queue, console):
    fields = {"timeout": 3725.5, "env": {"TOKEN": "s3cret"}, "tags": ["a", "b"], "key": "gpu"}
    queue.submit(["echo", "a b", "\x1b"], **fields)
    before = dict(queue.specs(1))[1]
    ui = console((120, 50))
    ui.press("e")
    ui.see("Edit job 1", "hidden until selected")
    assert "s3cret" not in ui.screen
    ui.type(" 'c d'")
    fill(ui, "key", "")
    ui.press("enter")
    assert dict(queue.specs(1))[1] == before._replace(command=(*before.command, "c d"), key=None)


def test_a_running_job_gets_a_timeout_and_is_retried_downstream(queue, serve, console, gate):
    queue.submit(gate.command)
    queue.submit("true", after=1)
    serve()
    ui = console()
    ui.row("while", "▶ running")
    ui.press("e")
    ui.see("only its timeout")
    ui.type("0.01s", "enter")
    assert (finished(queue, 1).cause, finished(queue, 2).state) == ("timeout", "succeeded")
    ui.row("while", "✗ failed")
    ui.press("R")
    ui.see("waits for it runs again")
    ui.press("y")
    ui.until(lambda: queue.job(2).attempt == 2)


def test_a_job_does_not_start_while_its_form_is_open(queue, serve, console):
    queue.submit("echo old")
    ui = console()
    ui.type("e and new")
    serve()
    finished(queue, queue.submit("true", priority="low"))
    assert queue.job(1).attempt == 0
    queue.set_priority(1, 5)
    ui.press("enter")
    assert (finished(queue, 1).priority, output(queue, 1)) == (5, b"old and new\n")


@pytest.mark.parametrize("ending", ["escape", "ctrl+c", "enter", "the console's end"])
def test_the_job_is_as_it_was_however_its_form_ends(queue, console, ending):
    queue.submit("true")
    before = queue.job(1)
    ui = console()
    ui.press("e")
    assert queue.job(1).state == "blocked"
    if ending == "the console's end":
        ui.close()
    else:
        ui.press(ending)
    until(lambda: queue.job(1) == before)


@pytest.mark.usefixtures("slow_work")
def test_esc_while_the_store_is_slow_to_begin_an_edit_leaves_no_hold(queue, console, monkeypatch):
    queue.submit("true")
    ui, draft, proceed = console(), Queue.draft, threading.Event()

    def slow_draft(queue, job_id):
        opened = draft(queue, job_id)
        proceed.wait(PATIENCE)
        return opened

    monkeypatch.setattr(Queue, "draft", slow_draft)
    ui.hurry("e")
    ui.until(lambda: ui.app.activity.key_is_slow and queue.job(1).state == "blocked")
    ui.hurry("escape")
    ui.until(lambda: not ui.app.activity.key_is_slow)
    proceed.set()
    ui.until(lambda: queue.job(1).state == "queued")
    assert ui.app.dialog is None


def test_background_is_a_choice_and_a_timeout_can_be_none(queue, console):
    ui = console((120, 50))
    ui.type("smake")
    fill(ui, "background", "  ")
    fill(ui, "timeout", "n")
    ui.press("tab", "enter")
    assert (queue.job(1).spec.background, queue.job(1).spec.timeout) == ("leave", NO_TIMEOUT)
    ui.press("e")
    ui.row("│ timeout", "none")
    ui.row("  background", "leave")
    ui.type(" all", "enter", "i")
    ui.row("Timeout", "none")
    ui.row("Background", "leave")


def test_esc_keeps_what_was_typed_for_the_same_form_and_ctrl_c_does_not(queue, console):
    queue.submit("old", priority="high")
    ui = console()
    ui.type("smake", "tab", *"wb", "left", "escape", *"e edit", "escape", *"S copy", "ctrl+c", "s")
    ui.see("As you left it: command, project")
    ui.burst("e", "enter", "g", "e", "enter", "S", "enter", *"snew", "enter")
    assert [job.spec.command for job in queue.jobs()] == ["old edit", "make", "old edit", "new"]
    assert queue.job(2).project == "web"


def test_submitting_a_copy(queue, console):
    queue.submit("make test", project="web", retries=2, unique="once")
    console().type("S -j4", "enter")
    assert queue.job(2).spec == queue.job(1).spec._replace(command="make test -j4", unique=None)


def test_limits_of_workers_project_and_key(queue, serve, console):
    serve(max_workers=4)
    queue.submit("exec sleep 600", project="web", key="gpu")
    ui = console()
    ui.see("1/4")
    ui.burst("l", "0", "enter")
    ui.see("✗", "pause: p")
    ui.burst("backspace", "6", "tab", "3", "tab", "2", "enter")
    status = queue.status()
    assert (status.max_workers, status.projects[0].limit, queue.keys()[0].limit) == (6, 3, 2)
    ui.see("1/6", "1/3")


def test_a_submission_says_how_many_jobs_were_there_already(queue, console, tmp_path):
    queue.submit("make a", unique="a")
    ui = console()
    ui.type("smake")
    fill(ui, "unique", "a")
    ui.press("enter")
    ui.see("Job 1 has this unique value already")
    ui.type("smake {}")
    fill(ui, "unique", "{}")
    fill(ui, "each", "a b c")
    ui.press("enter")
    ui.see("Submitted 2 jobs; 1 already there")


def test_the_mouse_chooses_an_entry_and_presses_only_the_footers_keys(queue, console):
    ui = console((120, 50))
    ui.type("smake")
    ui.click("When")
    ui.click("retries")
    ui.type("2")
    ui.click("Runners")
    ui.click("Enter submit")
    assert (queue.job(1).spec.command, queue.job(1).spec.retries) == ("make", 2)
    ui.see("Projects")


def test_a_sweep_is_submitted_from_a_table_and_filtered_by_a_parameter(
    queue, serve, console, write
):
    serve()
    table = write("Net,loss\nsmall,2\nlarge,1\n", "runs.csv")
    ui = console((140, 40))
    ui.type("s" + """printf '{"loss": %s}' {loss}""")
    fill(ui, "table", table)
    ui.press("enter")
    ui.see("Submitted 2 jobs")
    queue.wait([1, 2])
    ui.type("/param:net=large", "enter")
    ui.press("i")
    ui.see("Net=large, loss=1", '{"loss": 1}')


def test_five_fields_are_shown_and_tab_leads_through_the_topics_to_every_other(console):
    ui = console((80, 24))
    ui.press("s")
    form = ui.app.dialog
    ui.see("│ timeout", "▸ Many jobs", "▸ Resources", "▸ Other")
    assert "│   matrix" not in ui.screen
    ui.press("pagedown", "pagedown")
    assert form.entry.name == "needs"
    ui.see("▾ When", "▸ Many jobs")
    ui.burst("pageup", "pageup")
    reached = set()
    for _ in range(len(form.entries) + 1):
        form.action_next()
        reached.add(form.entry.name)
    assert reached > {field.name for field in JOB_FIELDS}
    ui.burst("ctrl+p", *"standard", "ctrl+u", *"cards")
    ui.see("gpus", "The GPUs that the job needs")
    ui.burst("tab", "2", "pagedown")
    ui.row("│   gpus", " 2 ")  # it is filled in, so its closed topic still shows it


def test_the_palette_finds_a_field_and_the_form_previews_its_jobs(queue, console, write):
    ui = console((80, 24))
    ui.type(":matrix", "enter", *"lr=1,2 seed=1..3")
    ui.see("No jobs yet: command: is missing")
    fill(ui, "command", "train {lr} {seed}")
    ui.see("This makes 6 jobs", "│ train 1 1", "… train 2 3")
    fill(ui, "table", write("size\nS\nL\n", "runs.csv"))
    fill(ui, "command", "train {lr} {seed} {size}")
    ui.see("This makes 12 jobs", "… train 2 3 L")
    assert queue.count() == 0
    ui.press("enter")
    assert (queue.count(), ui.subject) == (12, "1")


def test_the_preview_does_not_read_a_pipe(console, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    ui = console()
    ui.type("smake {1}")
    fill(ui, "table", str(tmp_path / "pipe"))
    ui.see("table: is no ordinary file")


def test_a_job_of_a_sweep_is_edited_with_its_values_and_its_params_follow(queue, console):
    matrix = {"lr": ["0.1", "a b"], "seed": ["1"], "fold": ["1"]}
    queue.submit_many([{"command": "train {lr} --seed {seed} --fold {fold}", "matrix": matrix}])
    before = queue.job(2).spec
    ui = console()
    ui.press("G", "e")
    ui.row("│ command", "train 'a b' --seed 1 --fold 1")
    fill(ui, "retries", "1")
    ui.press("enter")
    assert queue.job(2).spec == before._replace(retries=1)
    ui.burst("k", "e", "backspace", "7", "enter")
    spec = queue.job(1).spec
    assert (spec.command, spec.args) == ("train 0.1 --seed 1 --fold 7", ())
    assert dict(spec.params) == {"lr": "0.1", "seed": "1", "fold": "7"}


def test_a_line_that_reads_its_own_parameters_keeps_them(queue, console):
    queue.submit('echo "${1}" $2', args=["a", "b"])
    console().type("e!", "enter")
    assert queue.job(1).spec[:2] == ('echo "${1}" $2!', ("a", "b"))


def test_a_command_of_several_lines_is_shown_as_lines(queue, console):
    queue.submit("cd src\nmake all\n")
    ui = console()
    ui.row("● queued", "cd src ↵ make all")
    for key in ("i", "e"):
        ui.press(key)
        assert "cd src" not in next(
            line for line in ui.lines if "  make all" in line or "│ make all" in line
        )
        assert "\\n" not in ui.screen


def test_the_form_of_a_call_leads_with_its_function_and_arguments(queue, console):
    queue.submit_many([{"call": "math:pow", "call_args": [2, 3]}])
    console().burst("e", "tab", "ctrl+u", *"[2, 4]", "enter")
    assert json.loads(queue.job(1).spec.call_args) == [2, 4]


@pytest.mark.parametrize("fields", JOBS.values(), ids=JOBS)
def test_every_field_means_the_same_in_the_form_in_a_copy_and_after_an_edit(queue, console, fields):
    with_parents(queue)
    first = submit(queue, fields)
    wanted = spec_of(queue, first)
    remove(queue, first)
    ui = console()
    ui.press("s")
    for name, value in fields.items():
        fill(ui, name, {True: " ", "false": " "}.get(value, value))
    ui.press("enter")
    ui.see("Submitted job 4")
    assert spec_of(queue, 4) == wanted
    ui.press("e")
    fill(ui, "retries", "5")
    ui.press("enter")
    ui.until(lambda: spec_of(queue, 4) == wanted._replace(retries=5))
    queue.cancel(4)
    ui.press("S", "enter")
    ui.see("Submitted job 5")
    starts_now = {
        "needs": (),
        "after": (),
        "hold": False,
        "at": None,
        "delay": None,
        "unique": None,
    }
    assert spec_of(queue, 5) == wanted._replace(retries=5, **starts_now)
