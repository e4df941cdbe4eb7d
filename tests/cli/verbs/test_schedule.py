import socket
from datetime import datetime

from tests.support import both_databases
from tuirunner.jobspec.selection import parse_filter


def test_a_schedules_life(call, serve, folder, monkeypatch):
    monkeypatch.setenv("WHO", "me")
    added = call(
        "schedule", "add", "hi", "--cron", "30 2 * * *", "--timezone", "UTC", "echo $WHO $PWD"
    )
    assert "Added schedule hi, next due" in added.err
    assert "No runner is live" in added.err
    monkeypatch.delenv("WHO")
    serve()
    (job_id,) = call("schedule", "run", "hi").ids
    assert call("logs", job_id, "-f").out == f"me {folder}\n"

    (listed,) = call("schedule", "list", "--json").json
    assert datetime.fromisoformat(listed["next_due_at"]).strftime("%H:%M") == "02:30"
    assert (listed["last_job"]["state"], listed["overdue"]) == ("succeeded", False)
    assert "succeeded (job 1)" in call("schedule", "list").out

    call("schedule", "pause", "hi")
    assert "paused" in call("schedule", "list").out
    call("schedule", "resume", "hi")
    assert "Replaced" in call("schedule", "add", "hi", "--every", "100m", "ls", "--every").err
    assert (
        call("schedule", "list")
        .out.splitlines()[1]
        .startswith("hi        every 1h40m  ok      in 1h40m")
    )
    call("schedule", "remove", "hi")
    assert call("schedule", "list", "--json").json == []


def test_bad_timing_is_refused_by_name(call):
    for words, fault in (
        (["--cron", "0 0 31 2 *"], "--cron"),
        (["--cron", "@daily", "--timezone", "Mars/Olympus"], "Mars/Olympus"),
        (["--every", "often"], "often"),
        (["--every", "1h", "--delay", "1m"], "--delay: `cron` or `every` says when"),
    ):
        assert fault in call("schedule", "add", "x", *words, "true", status=2).err


def test_one_unknown_name_changes_nothing(call, queue):
    call("schedule", "add", "backup", "--every", "1h", "true")
    assert "did you mean 'backup'?" in call("schedule", "remove", "backup", "bakup", status=1).err
    assert len(queue.schedules()) == 1


def test_dry_runs_change_nothing(call, queue):
    call("schedule", "add", "x", "--every", "1h", "true")
    before = queue.changes()
    times = call("schedule", "add", "y", "--cron", "@hourly", "-n", "true").out.splitlines()
    assert [time[-5:] for time in times] == ["00:00"] * 3
    for verb in ("remove", "pause", "resume", "run"):
        assert call("schedule", verb, "x", "--dry-run").err.startswith("Would")
    assert queue.changes() == before


def test_many_are_paused_resumed_and_removed_by_project_or_all_at_once(call, queue):
    for name, project in ("a", "web"), ("b", "web"), ("c", "db"):
        queue.schedule(name, "true", every="1h", project=project)

    def paused():
        return {each.spec.name: each.paused for each in queue.schedules()}

    assert "--all" in call("schedule", "remove", status=2).err
    assert "not both" in call("schedule", "remove", "a", "--all", status=2).err
    call("schedule", "pause", "--all")
    call("schedule", "resume", "--project", "web")
    assert paused() == {"a": False, "b": False, "c": True}
    assert "No schedule matches" in call("schedule", "remove", "-p", "nowhere").err
    call("schedule", "remove", "-p", "web")
    assert paused() == {"c": True}


def test_schedules_with_no_next_time_say_so(call):
    assert "after a boot" in call("schedule", "add", "a", "--cron", "@reboot", "x").err
    ends = ["--every", "1h", "--until"]
    assert "never" in call("schedule", "add", "b", *ends, "2020-01-01", "x").err
    assert len(call("schedule", "add", "c", *ends, "+90m", "-n", "x").out.splitlines()) == 1
    listed = call("schedule", "list", "--json").json
    assert [(each["next_due_at"], each["ended"]) for each in listed] == [
        (None, False),
        (None, True),
    ]
    _, first, second = call("schedule", "list").out.splitlines()
    assert ("at boot" in first, "ended" in second) == (True, True)


def test_a_schedules_jobs_can_wait_for_a_job_and_be_unique(call, serve, queue):
    def add(*options, status=0):
        return call("schedule", "add", "x", "--every", "1h", *options, "true", status=status)

    assert "there is no job 7" in add("--needs", 7, status=2).err
    assert "no job named 'setup'" in add("--after", "setup", status=1).err
    call("add", "--hold", "true")
    add("--needs", "last", "--unique", "once")
    assert call("schedule", "run", "x").ids == [2]
    assert queue.job(2).reason == "needs"
    serve()
    call("release", 1)
    call("wait", 2)
    assert call("schedule", "run", "x").ids == [2]


def test_a_crontab_on_standard_input_may_be_a_socket(start, queue):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"@daily ./backup\n")
        ours.shutdown(socket.SHUT_WR)
        assert start("schedule", "import", "-", stdin=theirs).wait() == 0
    assert [each.spec.job.command for each in queue.schedules()] == ["./backup"]


def test_every_way_of_adding_a_schedule_stores_the_zone(call, folder, monkeypatch):
    rule = "CET-1CEST,M3.5.0,M10.5.0/3"
    monkeypatch.setenv("TZ", rule)
    (folder / "jobs.toml").write_text('[[schedule]]\nname = "b"\ncron = "@daily"\ncommand = "x"')
    call("schedule", "add", "a", "--cron", "@daily", "x")
    call("add", "--file", "jobs.toml")
    assert rule in call("schedule", "import", "-", stdin=b"@daily c\n").out
    monkeypatch.setenv("TZ", "Nowhere")
    assert "Nowhere" in call("schedule", "add", "d", "--cron", "@daily", "-n", "x", status=2).err
    call("schedule", "add", "d", "--cron", "@daily", "--timezone", rule, "x")
    assert [each["timezone"] for each in call("schedule", "list", "--json").json] == [rule] * 4


@both_databases
def test_show_and_the_filter_give_one_schedules_runs(call, serve, queue):
    queue.schedule("backup", "echo saved; exit $CODE", every="1h", env={"CODE": "0"})
    queue.schedule("other", "true", every="1h")
    assert "Last success none" in call("schedule", "show", "backup").out
    serve()
    queue.wait([queue.run_schedule("backup"), queue.run_schedule("other"), queue.submit("true")])
    queue.schedule("backup", "exit 3", every="1h", env={"TOKEN": "a secret"})
    queue.wait(queue.run_schedule("backup"))

    shown = call("schedule", "show", "backup", "--json").json
    assert (shown["health"], [run["id"] for run in shown["runs"]]) == ("failing", [4, 1])
    assert shown["last_success_at"] == shown["runs"][1]["finished_at"]
    text = call("schedule", "show", "backup").out
    assert all(words in text for words in ("failing  job 4: exit 3", "every 1h", "TOKEN", "saved"))
    assert "secret" not in text
    assert "did you mean 'backup'?" in call("schedule", "show", "bakup", status=1).err

    def selected(*options):
        return sorted(job["id"] for job in call("list", "--json", *options).json)

    assert selected("--schedule", "backup", "--schedule", "other") == [1, 2, 4]
    assert selected("--schedule", "backup", "--state", "failed") == [4]
    assert queue.count(parse_filter("schedule:other")) == 1
    call("schedule", "remove", "backup")
    call("discard", "--schedule", "backup")
    assert selected() == [2, 3]
