"""`metrics` and `events`."""

import json
import os
import re
import shutil
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tuirunner.cli.verbs.metrics import MOST_NAMES, OTHERS
from tuirunner.store.jobs.ledger import Ledger


def samples(text):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics(call, serve, queue):
    serve(max_workers=3)
    odd = 'a"} 1 \\'
    queue.wait(queue.submit("false", project=odd))
    queue.pause("web")
    queue.submit("true", project="web", key="gpu")
    found = samples(call("metrics").out)
    assert found["tuirunner_jobs", odd, "failed"] == 1
    assert found["tuirunner_jobs", "web", "blocked"] == 1
    assert found["tuirunner_project_paused", "web"] == 1
    assert found["tuirunner_key_waiting", "gpu"] == 1
    assert found["tuirunner_runners", "running"] == 1
    assert found["tuirunner_workers",] == 3
    assert found["tuirunner_attempts_finished_total",] == 1
    queue.discard(1)  # a counter that dropped would read as a burst
    assert samples(call("metrics").out)["tuirunner_attempts_finished_total",] == 1


def test_labels_are_bounded_and_no_job_is_left_out(call, queue):
    queue.submit_many({"command": "true", "project": f"p{n}", "key": f"k{n}"} for n in range(150))
    queue.submit("true", project="p149")
    found = samples(call("metrics").out)
    queued = {name[1]: count for name, count in found.items() if name[2:] == ("queued",)}
    assert (len(queued), sum(queued.values())) == (MOST_NAMES + 1, 151)
    assert (queued["p149"], queued[OTHERS]) == (2, 50)
    assert sum(name[0] == "tuirunner_key_limit" for name in found) == MOST_NAMES


def test_a_metrics_file_is_replaced_in_one_step(call, folder):
    (folder / "q.prom").write_text("old")
    with open(folder / "q.prom") as reader:
        assert call("metrics", "-o", "q.prom").out == ""
        assert reader.read() == "old"
    assert ("tuirunner_workers",) in samples((folder / "q.prom").read_text())
    assert os.listdir(folder) == ["q.prom"]
    os.mkfifo("pipe")
    assert "not a regular file" in call("metrics", "-o", "pipe", status=2).err
    assert "cannot write no/q.prom" in call("metrics", "-o", "no/q.prom", status=1).err


def test_events_tell_a_jobs_life_and_resume_from_a_cursor(call, serve):
    serve()
    call("add", "--wait", "false", status=1)
    events = [json.loads(line) for line in call("events").out.splitlines()]
    assert [(event["id"], event["state"], event["cause"]) for event in events] == [
        (1, "queued", None),
        (1, "running", None),
        (1, "failed", "exit"),
    ]
    assert json.loads(call("events", "--after", events[1]["cursor"]).out) == events[2]


def test_a_reader_that_fell_behind_is_told_what_it_missed(call, queue):
    queue.discard(queue.cancel(queue.submit("true")).ids)
    queue.submit("true")
    assert call("events", "--after", 2).err == ""
    with Ledger(queue._db) as ledger:
        ledger.write("DELETE FROM events WHERE id < 4")
    assert call("events", "--after", 1).err == "Events 2 to 3 are no longer kept.\n"
    assert call("events", "--after", 3).err == call("events").err == ""


def test_following_ends_when_the_reader_leaves(start, queue):
    queue.submit("true")
    following = start("events", "--follow", "--after", "0")
    assert json.loads(following.stdout.readline())["state"] == "queued"
    queue.cancel(1)
    assert json.loads(following.stdout.readline())["state"] == "cancelled"
    following.stdout.close()
    assert (following.wait(), following.stderr.read()) == (141, "")


def test_following_ends_where_a_poll_for_no_event_reports_no_hang_up(queue):
    """As on macOS, whose poll() watches a descriptor only for the events that were asked for."""
    script = """if True:
        import select
        from tuirunner.cli.main import main

        class Poll:
            def __init__(self, real=select.poll):
                self.real = real()
                self.poll = self.real.poll

            def register(self, file, events):
                if events:
                    self.real.register(file, events)

        select.poll = Poll
        main()"""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as output:
        command = [sys.executable, "-c", script, "events", "--follow"]
        assert subprocess.run(command, stdout=output, timeout=30).returncode == 141


def test_a_hook_under_the_systemd_unit_finds_tuirunner(call, monkeypatch):
    monkeypatch.setenv("PATH", "/opt/tools:.:/usr/bin")
    unit = call("serve", "--print-unit").out
    (path,) = re.findall(r'^Environment="?PATH=(.*?)"?$', unit, re.MULTILINE)
    assert path.startswith("/opt/tools:/usr/bin:")
    assert shutil.which("tuirunner", path=path)
