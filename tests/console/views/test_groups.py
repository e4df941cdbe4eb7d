"""Groups in the job list: how they fold, what their rows say, and what keys do to them."""

import pytest

from tests.support import finished
from tuirunner import Selection
from tuirunner.console.widgets import jobs

FOREVER = "exec sleep 600"


def sweep(queue, size, command="train --seed {seed}", **fields):
    return queue.submit_many([{"command": command, "matrix": {"seed": f"1..{size}"}, **fields}])


def test_a_small_group_starts_open_and_a_folded_one_shows_what_runs(queue, serve, console):
    sweep(queue, 40, "test {seed} -gt 3 && exec sleep 600; test {seed} = 2", group="big")
    queue.set_limit(2, group="big")
    sweep(queue, 2, group="small", hold=True)
    serve()
    ui = console((80, 24))
    ui.row("▸ @big", " 3/40", "2 failed")
    ui.row("│ seed=5", "running")
    ui.row("▾ @small", "0/2", "train --seed {seed}", "held")
    assert ui.screen.count("│ seed=") == 4
    assert "PROJECT" not in ui.line_with("STATE")
    ui.press("right")
    ui.row("│ seed=6", "group limit 2/2")
    ui.press("j", "j", "left")
    assert (ui.subject, "seed=6" in ui.screen) == ("big", False)
    ui.click("@small", times=2)
    ui.see("▸ @small", "of 4 ")


def test_a_job_that_keeps_its_row_does_not_seem_to_be_of_another_group(queue, console):
    sweep(queue, 2, "first {seed}", group="a")
    sweep(queue, 3, "second {seed}", group="b")
    sweep(queue, 60, group="c")
    ui = console((80, 24))
    ui.press(*"jjjjjj", "right", "j", "j", "j", "right", "g", "j", "j")
    assert ui.job == 2
    queue.cancel("@a")
    assert "│" not in ui.row("first 2", "cancelled")
    assert ui.job == 2


def test_on_a_short_screen_projects_make_room_for_what_runs(queue, serve, console):
    queue.submit("true", project="a-held-one", hold=True)
    for number in range(8):
        queue.submit(f"{FOREVER} # job{number}", project=f"p{number}")
    serve(max_workers=8)
    ui = console((80, 22))
    ui.see("8/8", *(f"job{number}" for number in range(8)))
    ui.until(lambda: [line.split()[0] for line in ui.lines[3:6]] == ["all", "p0", "p1"])
    ui.press("tab")
    ui.row("p3  ", "1/8")


def test_keys_typed_ahead_act_on_the_rows_that_folding_gives(queue, console):
    for name in "abc":
        sweep(queue, 100, group=name)
    ui = console()
    ui.burst("j", "right", "g", *"jjj", "h", "left", "j", "enter", "G", "h", "enter", "escape")
    assert [job.id for job in queue.jobs() if job.reason == "held"] == [102, 300]
    ui.burst("F", "k", "c", "y", "F", "left", "o", "j", "h")
    assert list(queue.ids(Selection(states=("cancelled",)))) == [102]


def test_keys_on_a_groups_row_act_on_the_group(queue, console):
    other = queue.submit("first")
    sweep(queue, 20, group="lr")
    queue.cancel(2)
    ui = console()
    ui.burst(*"j++-")
    assert {job.priority for job in queue.jobs("@lr") if not job.final} == {10}
    ui.see("1 of 2", "Lowered 19 jobs of @lr")
    ui.press("h")
    assert (queue.group("lr").counts["blocked"], ui.subject) == (19, "lr")
    ui.burst("h", "l", "3", "enter", "y")
    assert (queue.group("lr").counts["queued"], queue.group("lr").limit) == (19, 3)
    assert ui.app.clipboard.splitlines()[-1] == "train --seed 20"
    ui.burst("e", "ctrl+p", *"retries", "enter", "2", "enter", "z")
    assert {job.spec.retries for job in queue.jobs("@lr")} == {2}
    ui.see("@lr has no job to freeze")
    ui.press("r")
    ui.see("Retry 1 job of @lr?")
    ui.burst("y", "i")
    ui.see("Group @lr", "3 at once")
    ui.press("c")
    ui.see("Cancel 20 jobs of @lr?", "and 15 more")
    ui.burst(*"yxy")
    assert list(queue.ids()) == [other]
    ui.see("@lr has been discarded")


def test_marking_a_group_marks_its_jobs(queue, console):
    sweep(queue, 3)
    sweep(queue, 30)
    ui = console()
    ui.burst(" ", " ")
    ui.see("33 marked", "✓ @1", "✓ @4")
    ui.burst("g", " ", "h")
    ui.see("Hold 30 marked jobs?")


def test_the_cursor_stays_on_its_job_when_a_filter_ends_and_goes_to_a_new_job(queue, console):
    sweep(queue, 300)
    ui = console()
    ui.type("/param:seed=200", "enter", "k")
    ui.see("seed=200  train --seed 200")
    ui.burst("escape", "h")
    assert [job.id for job in queue.jobs() if job.reason == "held"] == [200]
    ui.burst("g", *"strue", "enter", "h")
    assert queue.job(301).reason == "held"


def test_fresh_jobs_owe_no_progress_or_time_left_to_earlier_ones(queue, serve, console):
    serve(max_workers=4)
    queue.wait(queue.submit_many([{"command": "true", "project": "p"}] * 20))
    queue.submit_many([{"command": FOREVER, "project": "p"}] * 3)
    ui = console()
    ui.row("@21", " 0/3")
    ui.row(" p  ", "3/4", "  0%")
    assert "~" not in ui.screen


def test_a_running_job_shows_its_latest_line_and_what_it_holds(queue, serve, console, gate):
    serve(total_cpus=8, total_memory="16GB", gpu_devices=["2", "3"])
    script = f"echo starting; {gate.command}; echo epoch 3/5; {FOREVER} # {'long ' * 30}"
    queue.submit(script, name="fit", cpus=2, memory="4GB", gpus=1)
    ui = console((80, 24))
    ui.row("running", "starting")
    ui.row("cpu ", " 2/8", " 4/16 GB", "gpu ", " 1/2")
    gate.open()
    row = ui.row("running", "fit", "━━━── epoch 3/5")
    assert row[ui.line_with(" STATE").index("GPU")] == "2"


@pytest.mark.parametrize("patience", [0, 600])
def test_a_column_gives_up_its_room_once_it_has_been_empty_for_a_while(
    queue, console, monkeypatch, patience
):
    monkeypatch.setattr(jobs, "SHRINK_AFTER", patience)
    queue.submit("true")
    ui = console((80, 24))
    assert ui.line_with("STATE").split() == ["ID", "STATE", "JOB", "NOTE"]
    ui.press("+", "-")
    assert ("PRI" in ui.screen) == bool(patience)


def test_a_toast_goes_once_it_is_no_longer_true(queue, serve, console, monkeypatch, tmp_path):
    monkeypatch.setattr("tuirunner.console.app.Console.NOTIFICATION_TIMEOUT", 600)
    serve()
    ui = console()
    job = queue.submit(f"mkdir once && exit 3; {FOREVER}", cwd=str(tmp_path), name="flaky")
    ui.see("1 flaky: exit 3")
    finished(queue, job)
    queue.retry(job)
    ui.row("running", "flaky")
    ui.miss("1 flaky: exit 3")
    queue.cancel(job)
    ui.see("Nothing left to run")
    queue.retry(job)
    ui.miss("Nothing left to run")
