"""Proof that the tests can fail: break each rule in a copy of the tree, and see a test catch it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import SOAK

ROOT = Path(__file__).resolve().parent.parent

TURNS = "tests/store/test_turns.py"
CHANGES = "tests/store/test_changes.py"
TIME = "tests/store/test_time.py"
STOPPING = "tests/runner/test_stopping.py"
PROCESSES = "tests/runner/test_processes.py"
RECOVERY = "tests/runner/test_recovery.py"
DURABILITY = "tests/runner/test_durability.py"
CLUSTER = "tests/cluster/test_cluster.py"


class Mutation(NamedTuple):
    rule: str
    file: str
    right: str
    wrong: str
    tests: str
    keyword: str = "not postgres"


MUTATIONS = (
    Mutation(
        "max_workers",
        "store/duty.py",
        "max_workers - len(held)",
        "max_workers - len(held) + 1",
        TURNS,
    ),
    Mutation(
        "a project's limit",
        "store/lanes.py",
        "running < max_running",
        "running <= max_running",
        TURNS,
    ),
    Mutation(
        "a project's limit, in one go",
        "store/lanes.py",
        "min(wanted, room)",
        "wanted",
        TURNS,
    ),
    Mutation(
        "a key's limit", "store/keys.py", "k.running >= coalesce", "k.running > coalesce", TURNS
    ),
    Mutation(
        "a key is released", "store/lanes.py", "keys.count(self._db, key, -released)", "pass", TURNS
    ),
    Mutation(
        "no idle worker",
        "store/duty.py",
        "max_workers - len(held)",
        "max_workers - len(held) - 1",
        TURNS,
    ),
    Mutation("priority first", "model/turns.py", '("top", "running",', '("running", "top",', TURNS),
    Mutation("fewest running", "model/turns.py", '"running", "served"', '"served"', TURNS),
    Mutation("served longest ago", "model/turns.py", '"served", "head"', '"head"', TURNS),
    Mutation(
        "first in, first out",
        "store/lanes.py",
        "SELECT min(job) FROM line",
        "SELECT max(job) FROM line",
        TURNS,
    ),
    Mutation(
        "the tenth start",
        "model/turns.py",
        "self.streak >= fair_share",
        "self.streak > fair_share",
        TURNS,
    ),
    Mutation(
        "starts in a row",
        "model/turns.py",
        "lane.level else 0",
        "lane.level else self.streak",
        TURNS,
    ),
    Mutation(
        "the longest unserved lane",
        "store/lanes.py",
        "coalesce(?, served)",
        "coalesce(served, ?)",
        TURNS,
    ),
    Mutation("a pause", "store/duty.py", " and not ledger.state.paused", "", TURNS),
    Mutation(
        "a failed parent", "store/dependencies.py", "BROKEN if strict", "MET if strict", CHANGES
    ),
    Mutation(
        "unique",
        "store/rows.py",
        "NOT IN ('failed', 'cancelled')",
        "NOT IN ('failed', 'cancelled', 'succeeded')",
        CHANGES,
    ),
    Mutation(
        "dead letters stay",
        "store/retention.py",
        '("succeeded", "cancelled")',
        '("succeeded", "failed", "cancelled")',
        CHANGES,
    ),
    Mutation(
        "one job a due time",
        "store/schedules.py",
        "wanted and not ledger.db.query(fired, (stored.name, latest))",
        "wanted",
        TIME,
    ),
    Mutation(
        "backoff follows a jump", "store/duty.py", "chores.follow_clock(ledger, jump)", "pass", TIME
    ),
    Mutation(
        "the first cause",
        "runner/stopper.py",
        "if not self.scope.cancel_called:",
        "if True:",
        STOPPING,
    ),
    Mutation(
        "a stored cancel wins",
        "store/attempts.py",
        "if row.cause and result.cause",
        "if False and result.cause",
        CHANGES,
    ),
    Mutation("TERM before KILL", "system/trees.py", "now + kill_grace", "now", STOPPING),
    Mutation(
        "KILL after the grace",
        "system/trees.py",
        "send(tree, members, SIGKILL)",
        "return True",
        STOPPING,
    ),
    Mutation("orphans, by marker", "system/trees.py", "[tree.marker, (", "[(", STOPPING),
    Mutation(
        "descendants", "system/trees.py", 'keys.append(("parent", process.pid))', "pass", STOPPING
    ),
    Mutation(
        "what is left in the group",
        "runner/children.py",
        'elif leftovers and background == "stop":',
        "elif False:",
        "tests/runner/test_background.py",
    ),
    Mutation(
        "a drain starts nothing",
        "store/duty.py",
        'orders.state == "running" and report.claiming',
        '(orders.state == "running" or report.results) and report.claiming',
        STOPPING,
    ),
    Mutation(
        "a drain puts back for free",
        "model/states.py",
        'cause == "drain" and retries',
        "False",
        CHANGES,
    ),
    Mutation(
        "at most once",
        "model/states.py",
        "failures < retries",
        'failures < retries + (cause == "lost")',
        CHANGES,
    ),
    Mutation(
        "an attempt ends once",
        "store/attempts.py",
        '(row.stage, row.runner, row.attempt) != ("running", runner, result.attempt)',
        "False",
        CHANGES,
    ),
    Mutation(
        "the watchdog",
        "runner/guard.py",
        "self._pipe.write(data)",
        "pass",
        RECOVERY,
        "no_new_runner",
    ),
    Mutation(
        "recovery sweeps",
        "runner/host.py",
        "stop_trees(left, settings.kill_grace)",
        "pass",
        RECOVERY,
        "spares_strangers",
    ),
    Mutation(
        "a commit is on disk",
        "store/sqlite.py",
        "synchronous = FULL",
        "synchronous = NORMAL",
        DURABILITY,
    ),
    Mutation(
        "Ctrl+Z waits for a commit",
        "store/job_control.py",
        "SIG_BLOCK, _STOP_SIGNALS",
        "SIG_BLOCK, ()",
        DURABILITY,
    ),
    Mutation(
        "a private home",
        "store/home.py",
        "os.makedirs(path, 0o700",
        "os.makedirs(path, 0o777",
        RECOVERY,
        "umask",
    ),
    Mutation(
        "a lease outlasts its jobs",
        "runner/guard.py",
        'self._tell("lease", f"! {monotonic}\\n")',
        "pass",
        CLUSTER,
        "frozen",
    ),
    Mutation(
        "a hung mount holds up no other job",
        "runner/mounts.py",
        "if self._may_hang else",
        "if False else",
        PROCESSES,
        "hangs",
    ),
    Mutation(
        "a superseded job never starts",
        "store/superseding.py",
        "ledger.lanes.gate(key)\n        ledger.due(0)",
        "ledger.due(0)",
        CHANGES,
    ),
    Mutation(
        "a retried dependant waits",
        "store/changing.py",
        "dependencies.catch_up(ledger.db, row.id)",
        "pass",
        CHANGES,
    ),
    Mutation(
        "a lost answer",
        "store/duty.py",
        "self._give_back_unheard_claims(ledger, slots)",
        "pass",
        DURABILITY,
    ),
)
QUICK = [
    each
    for each in MUTATIONS
    if each.rule in ("max_workers", "a stored cancel wins", "a commit is on disk")
]


def is_caught(mutation: Mutation) -> bool:
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("tuirunner", "tests"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = Path(copy, "tuirunner", mutation.file)
        path.write_text(path.read_text().replace(mutation.right, mutation.wrong))
        argv = [
            sys.executable,
            "-m",
            "pytest",
            "-xq",
            "--hypothesis-profile=unshrunk",
            mutation.tests,
            "-k",
            mutation.keyword,
        ]
        # Also for the commands that the tests start.
        done = subprocess.run(
            argv, cwd=copy, env=os.environ | {"PYTHONPATH": copy, "SOAK": ""}, capture_output=True
        )
        return done.returncode == 1 and b"\nFAILED " in done.stdout


def test_every_mutation_still_has_its_one_place():
    source = {each: (ROOT / "tuirunner" / each.file).read_text() for each in MUTATIONS}
    assert [each.rule for each in MUTATIONS if source[each].count(each.right) != 1] == []


@pytest.mark.parametrize("mutation", MUTATIONS if SOAK else QUICK, ids=lambda each: each.rule)
def test_a_broken_rule_fails_a_test(mutation):
    assert is_caught(mutation)
