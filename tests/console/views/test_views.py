"""The views that are one key away."""

from tuirunner.model.spec import JobSpec, ScheduleSpec

FOREVER = "exec sleep 600"


def test_details_give_relatives_attempts_and_place_but_no_secret(queue, serve, console):
    serve()
    queue.submit(
        "echo broken; exit 4", name="build", retries=1, backoff="1h", env={"TOKEN": "s3cret"}
    )
    queue.submit("true", name="deploy", needs=[1])
    ui = console()
    ui.type("/build", "enter", "i")
    ui.see("exit 4", "broken", "TOKEN")
    assert "2 deploy" in ui.row("Needed by")
    assert "s3cret" not in ui.screen
    ui.press("c", "y")
    assert queue.job(1).state == "cancelled"
    ui.press("escape")
    ui.see("Projects")


def test_going_to_and_fro_between_log_and_details_leaves_a_short_way_back(queue, console):
    queue.submit("true")
    ui = console()
    ui.burst(*["enter", "i"] * 3, "escape", "escape")
    ui.see("Projects")


def test_the_views_of_a_job_close_when_it_is_discarded(queue, console):
    queue.cancel(queue.submit("true"))
    ui = console()
    ui.burst("enter", "i", "x", "y")
    ui.see("No jobs yet", "Job 1 has been discarded")


def test_a_wide_screen_shows_details_beside_the_list(queue, console):
    queue.submit_many(["true"] * 3)
    ui = console((200, 50))
    ui.press("G")
    assert "number 3" in ui.row("In line")


def test_dead_letters_are_retried_or_discarded(queue, serve, console):
    serve()
    queue.wait(queue.submit_many(["echo fine", "echo first; exit 1", "echo second; exit 1"]))
    queue.pause()
    ui = console()
    ui.press("3")
    ui.see("Dead letters", "1 of 2")
    assert "echo fine" not in ui.screen
    retried = ui.job
    ui.burst("r", "a", "x")
    ui.see("Discard 1 marked job?")
    ui.press("y")
    assert list(queue.ids()) == [1, retried]
    assert not queue.job(retried).final


def test_the_timeline_has_a_row_for_each_worker_and_marks_a_cancel(queue, serve, console):
    serve(max_workers=2)
    queue.submit(FOREVER, project="web")
    queue.submit(FOREVER, project="api")
    ui = console()
    ui.press("2", "plus")
    ui.see("last 10s", "1 web", "2 api")
    queue.cancel(2)
    ui.row("worker 1", "○")
    assert "○" not in ui.row("worker 0")
    queue.drain()
    ui.see("drain began")
    ui.press("minus")
    ui.see("last 30s")


def test_keys_show_their_use_and_take_a_new_limit(queue, serve, console):
    serve()
    queue.submit_many([{"command": FOREVER, "key": "gpu"}] * 3)
    ui = console()
    ui.press("4")
    ui.until(lambda: ui.line_with("gpu").strip("│ ").split()[-3:] == ["1", "1", "2"])
    ui.burst("l", "2", "enter")
    ui.until(lambda: ui.line_with("gpu").strip("│ ").split()[-3:] == ["2", "2", "1"])
    ui.until(lambda: ui.screen.count("▶ running") == 2)
    queue.submit(FOREVER, key="licence", name="simulate")
    ui.see("1 of 2")
    assert "simulate" not in ui.screen
    ui.press("j")
    ui.see("simulate")
    assert ui.screen.count("▶ running") == 1


def test_a_runner_is_shown_and_drained_from_its_row(queue, serve, console):
    runner = serve(runner_name="lab-1", labels=("gpu",), gpu_devices="6,7")
    ui = console()
    ui.press("5")
    assert "[gpu]" in ui.row("lab-1")
    queue.submit(FOREVER, name="simulate", gpus=0.5)
    ui.row("simulate", "running", " 6 ")
    ui.row("lab-1", "0.5/2")
    queue.cancel(1)
    ui.press("d", "enter")
    ui.see("Latest errors")
    assert runner.wait(20)


def test_a_schedule_is_run_paused_and_removed(queue, serve, console):
    serve()
    queue.add_schedules([ScheduleSpec("backup", JobSpec("echo saved | tr a-z A-Z"), every=7200)])
    ui = console()
    ui.press("6")
    assert "never" in ui.row("every 2h")
    ui.see("It has not run yet")
    ui.press("r")
    ui.see("✓ succeeded", "SAVED")
    ui.press("p")
    assert queue.schedules()[0].paused
    ui.press("p", "enter")
    assert not queue.schedules()[0].paused
    ui.see("/ search")
    ui.press("escape", "x", "y")
    ui.see("There are no schedules")


def test_the_summary_gives_causes_and_last_lines(queue, serve, console):
    serve()
    queue.submit("echo disk | sed 's/$/ full/'; exit 2", project="etl")
    queue.submit(FOREVER, project="etl", timeout=0.05)
    queue.wait()
    ui = console((80, 24))
    ui.press("7")
    ui.see("1 exit", "1 timeout", "disk full")
    ui.press("1")
    ui.see("BLOCKED")


def test_a_short_list_of_dead_letters_leaves_the_room_to_the_output(queue, serve, console):
    serve()
    queue.wait([queue.submit("seq 101 112; exit 1")])
    ui = console((80, 24))
    ui.press("3")
    ui.see(*(f"\n {number} " for number in range(101, 113)))


def test_four_projects_fit_a_small_screen_under_a_banner_and_over_a_hint(queue, console):
    queue.submit_many([{"command": "true", "project": name} for name in ("a", "b", "c", "web")])
    ui = console((80, 24), guide=lambda _: "a hint of two lines " * 6)
    ui.see("NO RUNNER", "\n web ")
