"""The job list and its keys, against a real store and runner."""

import re

import pytest

FOREVER = "echo started; exec sleep 600"


def states(queue):
    return [job.state for job in queue.jobs()]


@pytest.fixture
def three(queue):
    return [queue.submit("true", name=name) for name in ("one", "two", "three")]


def test_the_first_screen_says_what_runs_what_is_next_and_what_blocks(queue, serve, console):
    runner = serve(max_workers=2, project_limits={"web": 1})
    queue.submit(FOREVER, project="web", name="serve")
    queue.submit("true", project="web", name="docs")
    queue.submit("true", project="etl", name="load", needs=[1])
    queue.submit("true", project="etl", name="nightly", delay="2h")
    ui = console((80, 24), hosted=runner.name)
    ui.see("started", "1/2", "CPU")
    assert "serve" in ui.row("▶ running")
    assert queue.job(2).why in ui.row("docs")
    assert "needs 1" in ui.row("load")
    assert re.search("-1h 59m|-2h 00m", ui.row("nightly"))
    assert ui.row(" web  ").split()[:4] == ["web", "1/1", "·", "1"]


def test_moving_keys_reach_every_part_of_a_long_list(queue, console):
    queue.submit_many(["true"] * 1000)
    ui = console(grouped=False)
    page = ui.app.main.jobs.table.page
    moves = [("j", 2), ("down", 3), ("k", 2), ("pagedown", 2 + page), ("G", 1000), ("up", 999)]
    for key, job_id in [*moves, ("pageup", 999 - page), ("g", 1), ("end", 1000), ("home", 1)]:
        ui.press(key)
        assert ui.job == job_id
        assert f"{job_id:,} of 1,000" in ui.screen


def test_keys_in_one_burst_act_in_order_on_the_right_jobs(queue, console):
    queue.submit_many(["true"] * 500)
    ui = console(grouped=False)
    ui.burst(*"jjcy", *"Gcy", *"k+++", "g", *"j" * 100, "h")
    changed = {job.id: (job.state, job.priority) for job in queue.jobs()}
    changed = {job_id: now for job_id, now in changed.items() if now != ("queued", 0)}
    # The list ends with the jobs that have finished, so G finds job 3 again and `k` job 500.
    assert changed == {3: ("cancelled", 0), 500: ("queued", 30), 101: ("blocked", 0)}


def test_the_cursor_follows_a_job_that_is_moved(queue, console):
    queue.submit_many(["true"] * 300)
    ui = console(grouped=False)
    ui.press("G", "plus")
    assert (ui.job, queue.job(300).priority) == (300, 10)
    ui.see("1 of 300", "high")
    ui.press("minus", "minus")
    assert (ui.job, queue.job(300).priority) == (300, -10)
    ui.see("300 of 300")
    ui.press("t")
    assert queue.page(limit=1)[0].id == ui.job == 300
    ui.see("1 of 300")


def test_the_cursor_and_marks_stay_with_their_jobs_when_others_move(queue, three, console):
    ui = console()
    ui.press("space")
    queue.submit("true", name="urgent", priority="high")
    ui.see("urgent")
    assert ui.job == 2
    assert "one" in ui.row("✓ 1")


def test_a_job_that_ends_under_the_cursor_keeps_its_row_until_the_cursor_leaves(queue, console):
    queue.submit_many([f"echo job-{n}." for n in range(1, 301)])
    ui = console(grouped=False)
    ui.press("j")
    queue.cancel(2)
    ui.row("job-2.", "cancelled")
    assert ui.job == 2
    assert "job-1." in ui.screen
    ui.press("j")
    assert ui.job == 3
    ui.miss("job-2.")


def test_cancel_names_its_job_and_only_y_confirms(queue, serve, console):
    serve()
    queue.submit(FOREVER, name="long")
    ui = console()
    ui.see("started")
    for refusal in ("n", "enter", "escape"):
        ui.press("c")
        ui.see("Cancel job 1?")
        ui.press(refusal)
        ui.miss("Cancel job 1?")
    assert states(queue) == ["running"]
    assert not queue.job(1).stopping
    ui.press("c", "y")
    ui.row("○ cancelled", " at ")
    assert queue.job(1).cause == "user"


def test_a_key_that_does_not_apply_says_why_and_is_not_in_the_footer(queue, three, console):
    ui = console((200, 40))
    assert "c cancel" in ui.lines[-1]
    assert "r retry" not in ui.lines[-1]
    ui.press("r")
    ui.see("Job 1 is queued")
    ui.press("d")
    ui.see("No runner is live")


def test_hold_release_retry_and_discard(queue, three, console):
    ui = console()
    ui.press("h")
    assert queue.job(1).reason == "held"
    ui.press("h")
    assert queue.job(1).state == "queued"
    ui.burst(*"cyr")
    assert queue.job(1).state == "queued"
    ui.burst(*"cyxy")
    assert list(queue.ids()) == [2, 3]
    assert ui.job in (2, 3)


def test_freeze_and_thaw(queue, serve, console):
    serve()
    queue.submit(FOREVER)
    ui = console()
    ui.see("▶ running")
    ui.press("z")
    ui.see("‖ frozen")
    ui.press("z")
    ui.see("▶ running")
    assert not queue.job(1).frozen


def test_marked_jobs_are_acted_on_together_after_a_count(queue, three, console):
    ui = console()
    ui.press("space", "j", "space", "plus")
    ui.see("Raise 2 marked jobs?")
    ui.press("y")
    assert [job.priority for job in queue.jobs()] == [10, 0, 10]
    ui.miss("marked")


def test_marked_jobs_all_go_to_the_front(queue, console):
    queue.submit_many(["true"] * 8)
    ui = console(grouped=False)
    ui.burst(*"jjj     t")
    ui.see("Give first place to 5 marked jobs?")
    ui.press("y")
    ui.see("Gave first place to 5 jobs")
    assert {job.id for job in queue.page(limit=5)} == {4, 5, 6, 7, 8}


def test_copy_and_pause_take_the_marked_jobs(queue, console):
    queue.submit_many([{"command": f"echo {name}", "project": name} for name in "abc"])
    ui = console(grouped=False)
    ui.burst(*"  yp")
    assert ui.app.clipboard == "echo a\necho b"
    assert [project.paused for project in queue.status().projects] == [True, True, False]
    ui.press("p")
    assert not any(project.paused for project in queue.status().projects)


def test_marking_all_takes_the_filtered_jobs_of_that_moment(queue, console):
    queue.submit_many(["echo a"] * 1500 + ["echo b"] * 5)
    ui = console(grouped=False)
    ui.type("/echo a", "enter", "a", " ", "c")
    ui.see("Cancel 1,499 marked jobs?", "and 1,494 more")
    queue.submit("echo a")
    ui.press("y")
    ui.see("Cancelled 1,499 jobs")
    assert [job.id for job in queue.jobs() if not job.final] == [1, *range(1501, 1507)]


def test_the_filter_follows_each_letter_and_esc_undoes_it(queue, console):
    queue.submit("make test", project="web", tags=["ci"])
    queue.submit("make docs", project="web", hold=True)
    queue.submit("pytest", project="api")
    ui = console()
    ui.type("/make")
    ui.see("1 of 2")
    ui.type(" state:blocked")
    ui.see("1 of 1", "make docs")
    ui.type("x")
    ui.see("is not a state")
    ui.press("escape")
    ui.see("of 3")
    ui.type("/project:w", "tab", " ", *"tag:ci", "enter")
    ui.see("/project:web tag:ci", "1 of 1")
    assert ui.job == 1
    ui.press("escape")
    ui.see("of 3")


def test_a_filter_past_the_queues_limits_is_refused_at_the_prompt(three, console):
    ui = console()
    ui.type("/tag:" + ",".join(map(str, range(101))))
    ui.see("more than the limit of 100 tags")


def test_sorting_keeps_the_cursor_on_its_job(queue, console):
    queue.submit_many(["true"] * 200)
    ui = console(grouped=False)
    ui.press("j", "o")
    ui.see("by newest", "199 of 200")
    assert ui.job == 2


def test_choosing_a_project_narrows_the_list_and_p_pauses_it(queue, console):
    queue.submit("echo first", project="api")
    queue.submit("echo second", project="web")
    ui = console()
    ui.burst("tab", "j", "j", "p", "enter", "h")
    assert [project.paused for project in queue.status().projects] == [False, True]
    assert queue.job(2).reason == "held"
    ui.miss("echo first")
    ui.press("p")
    assert not any(project.paused for project in queue.status().projects)
    ui.press("escape", "P")
    ui.see("echo first", "NO RUNNER")
    assert queue.status().paused
    ui.press("P")
    assert not queue.status().paused


def test_copy_gives_the_command_as_it_would_be_typed(queue, console):
    queue.submit(["printf", "%s\n", "a b"])
    ui = console()
    ui.press("y")
    assert ui.app.clipboard == "printf '%s\n' 'a b'"


def test_the_mouse_selects_opens_and_presses_keys(queue, three, console):
    ui = console()
    ui.click("three")
    assert ui.job == 3
    ui.click("cancel")
    ui.click("Yes, cancel")
    assert states(queue) == ["queued", "queued", "cancelled"]
    ui.click("two", times=2)
    ui.see("Not started", "/ search")
    ui.click("Runners")
    ui.see("No runner is live")
