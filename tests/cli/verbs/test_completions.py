import os
import shlex
import shutil

import pytest

from tests.cli.terminal import Terminal
from tests.support import TUIRUNNER, until

ODD_PROJECT = "odd: $(touch ran) name"
TAGS = ["ci:slow test", "x=y!"]

# shell: (how to start it with no user's settings, how to load the script)
SHELLS = {
    "bash": (["bash", "--norc"], "source <(tuirunner completions bash)"),
    "zsh": (
        ["zsh", "-f"],
        "autoload compinit; compinit -u -D; source <(tuirunner completions zsh)",
    ),
    "fish": (["fish", "--no-config", "--private"], "tuirunner completions fish | source"),
}


@pytest.fixture
def jobs(queue):
    queue.submit("make", project="website", key="gpu")
    queue.submit_many([{"command": "make", "project": "a:b", "tags": TAGS}])
    queue.cancel(queue.submit("make", project="my project"))
    queue.cancel(2)
    queue.set_limit(1, key="db:eu west")
    queue.pause("it's me@home")
    queue.cancel(queue.submit("make", project=ODD_PROJECT))
    queue.schedule("nightly", "true", every="1d")
    queue.schedule("db: dump", "true", every="1d")


def test_candidates(call, jobs):
    for typed, expected in {
        "re": ["retry", "release", "restart", "restore", "results", "resume"],
        "schedule re": ["remove", "resume"],
        "schedule run n": ["nightly"],
        "cancel ": ["1", "last"],
        "retry --hold ": ["2", "3", "4", "last"],
        "priority ": ["high", "normal", "low"],
        "priority -5 ": ["1", "last"],
        "list --st": ["--state"],
        "list --state=s": ["--state=scheduled", "--state=succeeded"],
        "limit 2 --key g": ["gpu"],
        "list --tag ": TAGS,
        "add --on-conflict s": ["skip", "supersede"],
        "add -p w": ["website"],
        "add ls --": [],
        "--home elsewhere pause ": [],
        "run ": [],
    }.items():
        found = call("completions", "bash", "--after", "--", *typed.split(" ")).out
        words = [line.split("\t")[0] for line in found.splitlines()]
        assert sorted(words) == sorted(expected), typed
    assert not os.path.exists("elsewhere")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_the_real_shell(shell, jobs, folder):
    argv, load = SHELLS[shell]
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    # It completes for real, but a line that is entered is only written down.
    (folder / "tuirunner").write_text(
        f'#!/bin/sh\n[ "$1" = completions ] && exec {shlex.join(TUIRUNNER)} "$@"\n'
        'printf "<%s>" "$@" >> entered; echo >> entered\n'
    )
    (folder / "tuirunner").chmod(0o755)
    (folder / "pipeline.toml").touch()
    entered = folder / "entered"
    entered.touch()
    typed = {
        "canc\t": "<cancel>",
        "list --proj\tweb\t": "<list><--project><website>",
        "list --project=web\t": "<list><--project=website>",
        "pause od\t": f"<pause><{ODD_PROJECT}>",
        "list -p a:\t": "<list><-p><a:b>",
        "list --project=a:\t": "<list><--project=a:b>",
        "list -p my\\ p\t": "<list><-p><my project>",
        "list -p 'my p\t": "<list><-p><my project>",
        'list -p "odd\t': f"<list><-p><{ODD_PROJECT}>",
        "pause it\\'s\\ me@\t": "<pause><it's me@home>",
        "list -p a:b --tag ci:slow\\ \t": "<list><-p><a:b><--tag><ci:slow test>",
        "list --tag x=\t": "<list><--tag><x=y!>",
        "limit 2 --key db:e\t": "<limit><2><--key><db:eu west>",
        "schedule run db:\t": "<schedule><run><db: dump>",
        "retry 2\t-n": "<retry><2><-n>",
        "run pipe\t": "<run><pipeline.toml>",
    }
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "HOME": str(folder), "TERM": "dumb"}
    with Terminal(argv, env=env) as terminal:
        terminal.type(f"{load}\n" + "".join(f"tuirunner {keys}\n" for keys in typed))
        until(lambda: terminal.text is not None and entered.read_text().count("\n") == len(typed))
    assert entered.read_text().splitlines() == list(typed.values())
    assert not (folder / "ran").exists()
