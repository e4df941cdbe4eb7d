import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import TUIRUNNER, alive, until
from tests.terminal.window import DOWN, ENTER, ESCAPE
from tuirunner.cli.verbs.demo_story import Guide


@pytest.fixture
def scratch(tmp_path, monkeypatch, home):
    """Where the demo makes its home. The user's own settings are ones that nothing could run on."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("TUIRUNNER_MAX_WORKERS", "0")
    monkeypatch.setenv("TUIRUNNER_DATABASE_URL", "nonsense")
    yield folder
    assert not os.path.exists(home)


def nothing_left(scratch, processes):
    return not os.listdir(scratch) and not any(alive(each.pid) for each in processes)


def test_without_a_terminal_it_plays_by_itself(cli, scratch):
    done = cli("demo")
    assert (done.returncode, done.stderr) == (0, "")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    started = [line.partition("running ")[2] for line in lines if re.match(r"\S+s . running", line)]
    photos = [job for job in started if job.startswith("photos")]
    assert 2 <= photos.index("photos urgent cover") < 100
    on_the_gpu = [job for job in started if job.startswith("ml") and "./fit" not in job]
    assert on_the_gpu == ["ml train", "ml evaluate large"]
    for expected in (
        r"failed web test cart \(exit 1\)",
        r"cancelled web deploy",
        r"cancelled ml train .*: Checkpoint saved",
        r'^lr=0\.\d+ seed=\d {"loss": 0\.\d+}',
        r"^# Runner .* has restarted",
        r"`stubborn export` is still running, in attempt 1",
        r"cancelled reports stubborn export \(stopped by a drain\)",
        r"^photos 2 2 ",  # its limit, and its peak
    ):
        assert any(re.search(expected, line) for line in lines), expected
    assert not os.listdir(scratch)


def test_the_hints_lead_through_the_story(window, scratch):
    demo = window([*TUIRUNNER, "demo"])
    demo.wait_for(lambda text: "1/5 Reprioritise" in text and "running" in text)
    demo.type(f"/evaluate{ENTER}")
    demo.wait_for("1 of 3")
    demo.type(f"{DOWN}{DOWN}t{ESCAPE}")
    demo.wait_for(lambda text: "2/5 Cancel" in text and "@model" in text)
    demo.type("gjc")
    demo.wait_for(lambda text: "Cancel job 1?" in text)
    demo.type("y")
    demo.wait_for(lambda text: "3/5 Compare" in text and "Checkpoint saved" in text)
    demo.wait_for(lambda text: re.search("running.*evaluate large", text))
    demo.type(f"/group:fit{ENTER}C")
    demo.wait_for(lambda text: "4/5 Restart" in text and "loss" in text)
    demo.type(f"1{ESCAPE}")
    demo.wait_for(lambda text: "─ Jobs" in text and "group:fit" not in text)
    demo.type(f"stuirunner restart{ENTER}")
    demo.wait_for(lambda text: "5/5 Drain" in text and "has restarted" in text)
    demo.type(f"d{ENTER}")
    demo.wait_for(lambda text: "DRAINING" in text and "That was the tour" in text)
    demo.type("q")
    assert demo.exit_status() == 0
    assert demo.is_restored()
    assert nothing_left(scratch, demo.family())


@pytest.mark.parametrize("ending", ["hang-up", "SIGKILL"])
def test_nothing_is_left_however_it_ends(window, scratch, ending):
    demo = window([*TUIRUNNER, "demo"])
    demo.wait_for("epoch")
    [home] = scratch.iterdir()
    if ending == "SIGKILL":  # the jobs of the runner before must go too
        subprocess.run([*TUIRUNNER, "restart"], env={"TUIRUNNER_HOME": home}, check=True)
    processes = demo.family()
    if ending == "hang-up":
        demo.close()
    else:
        os.killpg(demo.process.pid, signal.SIGKILL)
    until(lambda: nothing_left(scratch, processes))


def test_a_play_that_is_interrupted_leaves_nothing(scratch):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*TUIRUNNER, "demo"], **pipes) as demo:
        next(line for line in demo.stdout if b"running" in line)
        processes = psutil.Process(demo.pid).children(recursive=True)
        demo.terminate()
        assert demo.wait(30) == 130
    assert nothing_left(scratch, processes)


def test_the_demo_opens_on_another_s_store_and_runner(window, queue, serve):
    serve(kill_grace=0)
    program = """
from tuirunner.cli.verbs.demo import open_demo
from tuirunner.config.settings import load_settings
print("back with", open_demo(load_settings()))"""
    demo = window([sys.executable, "-c", program])
    demo.wait_for(lambda text: "1/5 Reprioritise" in text and "epoch" in text)
    demo.process.terminate()
    assert demo.exit_status() == 0
    assert "back with 0" in demo.farewell
    assert [(runner.pid, runner.state) for runner in queue.runners()] == [(os.getpid(), "running")]


def test_a_person_may_look_around_or_skip_ahead():
    guide = Guide()
    assert guide(None) == guide("down") == guide("help") == guide("submit") == guide("results")
    assert guide("cancel").startswith("3/5")
    assert guide("front").startswith("3/5")
    assert guide("drain") == guide("drain") != ""
    assert guide("help") == guide("cancel") == ""
