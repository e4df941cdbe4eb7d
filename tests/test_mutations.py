"""Proof that the tests can fail: break each rule in a copy of the tree, and see a test catch it.

A mutation names the source text that it replaces, so this runs only in `make soak`, and a change to
that text breaks no ordinary run.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import SOAK

ROOT = Path(__file__).resolve().parent.parent

TURNS = "tests/store/dispatch/test_turns.py"
CHANGES = "tests/store/jobs/test_changes.py"
TIME = "tests/store/dispatch/test_time.py"
STOPPING = "tests/runner/test_stopping.py"
PROCESSES = "tests/keeper/test_processes.py"
RECOVERY = "tests/runner/test_recovery.py"
DURABILITY = "tests/runner/test_durability.py"
ADOPTION = "tests/runner/test_adoption.py"
CLUSTER = "tests/cluster/test_cluster.py"
RESOURCES = "tests/store/dispatch/test_resources.py"
LEADER = "tests/cluster/test_leader.py"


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
        "store/dispatch/dispatcher.py",
        "max_workers - len(held)",
        "max_workers - len(held) + 1",
        TURNS,
    ),
    Mutation(
        "a project's limit",
        "store/dispatch/lanes.py",
        "running < max_running",
        "running <= max_running",
        TURNS,
    ),
    Mutation(
        "a project's limit, in one go",
        "store/dispatch/lanes.py",
        "min(wanted, room)",
        "wanted",
        TURNS,
    ),
    Mutation(
        "a key's limit",
        "store/jobs/keys.py",
        "k.running >= coalesce",
        "k.running > coalesce",
        TURNS,
    ),
    Mutation(
        "a key is released",
        "store/jobs/lanes.py",
        "keys.count(self._db, key, -released)",
        "pass",
        TURNS,
    ),
    Mutation(
        "no idle worker",
        "store/dispatch/dispatcher.py",
        "max_workers - len(held)",
        "max_workers - len(held) - 1",
        TURNS,
    ),
    Mutation("priority first", "model/turns.py", '("top", "running",', '("running", "top",', TURNS),
    Mutation("fewest running", "model/turns.py", '"running", "served"', '"served"', TURNS),
    Mutation("served longest ago", "model/turns.py", '"served", "head"', '"head"', TURNS),
    Mutation(
        "first in, first out",
        "store/jobs/lanes.py",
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
        "store/jobs/lanes.py",
        "coalesce(?, served)",
        "coalesce(served, ?)",
        TURNS,
    ),
    Mutation("a pause", "store/dispatch/dispatcher.py", " and not ledger.state.paused", "", TURNS),
    Mutation(
        "a failed parent",
        "model/eligibility.py",
        "BROKEN if strict",
        "MET if strict",
        CHANGES,
    ),
    Mutation(
        "unique",
        "store/query/rows.py",
        "NOT IN ('failed', 'cancelled')",
        "NOT IN ('failed', 'cancelled', 'succeeded')",
        CHANGES,
    ),
    Mutation(
        "dead letters stay",
        "store/admin/retention.py",
        '("succeeded", "cancelled")',
        '("succeeded", "failed", "cancelled")',
        CHANGES,
    ),
    Mutation(
        "one job a due time",
        "store/jobs/schedules.py",
        "wanted and not ledger.db.query(fired, (stored.name, latest))",
        "wanted",
        TIME,
    ),
    Mutation(
        "backoff follows a jump",
        "store/dispatch/dispatcher.py",
        "timers.follow_clock(ledger, jump)",
        "pass",
        TIME,
    ),
    Mutation(
        "the first cause",
        "keeper/child.py",
        "if self._stopped_for or self._decided:",
        "self._stopped_for = self._stopped_for and (cause, message)\n"
        "        if self._stopped_for or self._decided:",
        STOPPING,
        "never_reported",
    ),
    Mutation(
        "a stored cancel wins",
        "store/dispatch/attempts.py",
        "if row.cause and result.cause",
        "if False and result.cause",
        CHANGES,
    ),
    Mutation("TERM before KILL", "keeper/trees.py", "now + kill_grace", "now", STOPPING),
    Mutation(
        "KILL after the grace",
        "keeper/trees.py",
        "send(tree, members, SIGKILL)",
        "return True",
        STOPPING,
    ),
    Mutation("orphans, by marker", "keeper/trees.py", "[tree.marker, (", "[(", STOPPING),
    Mutation(
        "descendants", "keeper/trees.py", 'keys.append(("parent", process.pid))', "pass", STOPPING
    ),
    Mutation(
        "what is left in the group",
        "keeper/child.py",
        'elif leftovers and self._order.background == "stop":',
        "elif False:",
        "tests/keeper/test_background.py",
        "whole_session",
    ),
    Mutation(
        "a drain starts nothing",
        "store/dispatch/dispatcher.py",
        "orders.takes_work and report.claiming",
        "(orders.takes_work or report.results) and report.claiming",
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
        "store/dispatch/attempts.py",
        'row.stage != "running" or not (result := by_attempt.get((runner, row.id, row.attempt)))',
        "not (result := {each.job_id: each for _, each in results}[row.id])",
        CHANGES,
    ),
    Mutation(
        "a dead keeper's jobs are stopped",
        "runner/keepers.py",
        "await in_thread(lambda: self.stop_trees(leaders))",
        "pass",
        RECOVERY,
        "killed_keepers",
    ),
    Mutation(
        "a claim is given back only if no keeper died",
        "store/dispatch/dispatcher.py",
        "if succession.all_found:",
        "if True:",
        ADOPTION,
        "given_back",
    ),
    Mutation(
        "adopted jobs keep their slots",
        "store/dispatch/dispatcher.py",
        "row.slot or 0 for row in kept",
        "9 for row in kept",
        ADOPTION,
        "slots_and_keys",
    ),
    Mutation(
        "recovery sweeps",
        "runner/host.py",
        "keepers.stop_trees(dict.fromkeys(lost))",
        "pass",
        RECOVERY,
        "spares_strangers",
    ),
    Mutation(
        "a commit is on disk",
        "store/db/sqlite/connection.py",
        "synchronous = FULL",
        "synchronous = NORMAL",
        DURABILITY,
    ),
    Mutation(
        "Ctrl+Z waits for a commit",
        "store/db/job_control.py",
        "SIG_BLOCK, _STOP_SIGNALS",
        "SIG_BLOCK, ()",
        DURABILITY,
    ),
    Mutation(
        "a private home",
        "keeper/private_files.py",
        "os.makedirs(path, 0o700",
        "os.makedirs(path, 0o777",
        RECOVERY,
        "umask",
    ),
    Mutation(
        "a lease outlasts its jobs",
        "runner/keepers.py",
        'link.send("lease", ends)',
        "pass",
        CLUSTER,
        "frozen",
    ),
    Mutation(
        "a hung mount holds up no other job",
        "keeper/loop.py",
        "if not self._progressed:",
        "if False:",
        PROCESSES,
        "hangs",
    ),
    Mutation(
        "a superseded job never starts",
        "store/jobs/supersession.py",
        "keys.refresh(ledger.db, key)\n        ledger.due(0)",
        "ledger.due(0)",
        CHANGES,
    ),
    Mutation(
        "a retried dependant waits",
        "store/jobs/operations.py",
        "dependencies.catch_up(ledger.db, row.id)",
        "pass",
        CHANGES,
    ),
    Mutation(
        "a lost answer",
        "store/dispatch/dispatcher.py",
        "self._give_back_unheard_claims(ledger, slots)",
        "pass",
        DURABILITY,
    ),
    Mutation(
        "a group's limit",
        "model/eligibility.py",
        "group_running >= group_limit",
        "group_running > group_limit",
        "tests/store/jobs/test_groups.py",
        "full_group",
    ),
    Mutation(
        "no job delays a reserved one",
        "store/dispatch/backfill.py",
        "self._within(promise.spare)",
        "self._within(free)",
        RESOURCES,
        "cannot_delay",
    ),
    Mutation(
        "a reserved job keeps its place under a limit",
        "store/dispatch/backfill.py",
        "places - taken <= 1",
        "places - taken < 1",
        RESOURCES,
        "its_place",
    ),
    Mutation(
        "a held job's offer is withdrawn",
        "store/jobs/ledger.py",
        "offers.withdraw(self._db, unknown)",
        "set()",
        LEADER,
        "no_offer_outlasts",
    ),
    Mutation(
        "an urgent job ends the offers",
        "store/jobs/ledger.py",
        "self._withdraw_below = min(level, self._withdraw_below)",
        "pass",
        LEADER,
        "no_offer_outlasts",
    ),
)

pytestmark = pytest.mark.skipif(not SOAK, reason="only in `make soak`")


def run_tests(mutation: Mutation, *, mutated: bool) -> subprocess.CompletedProcess:
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("tuirunner", "tests"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = Path(copy, "tuirunner", mutation.file)
        source = path.read_text()
        assert source.count(mutation.right) == 1, "the mutation has lost its one place"
        if mutated:
            path.write_text(source.replace(mutation.right, mutation.wrong))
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
        return subprocess.run(
            argv, cwd=copy, env=os.environ | {"PYTHONPATH": copy, "SOAK": ""}, capture_output=True
        )


@pytest.mark.parametrize(
    "mutation",
    {(each.tests, each.keyword): each for each in MUTATIONS}.values(),
    ids=lambda each: f"{each.tests} {each.keyword}",
)
def test_the_tests_pass_in_a_copy_with_no_rule_broken(mutation):
    """The control. Without it, a copy that cannot run at all would seem to catch everything."""
    done = run_tests(mutation, mutated=False)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda each: each.rule)
def test_a_broken_rule_fails_a_test(mutation):
    done = run_tests(mutation, mutated=True)
    assert (done.returncode, b"\nFAILED " in done.stdout) == (1, True)
    # These would show only that the mutation no longer fits the code around it.
    assert not re.search(rb"\nE +(Name|Syntax|Import|ModuleNotFound)Error", done.stdout)
