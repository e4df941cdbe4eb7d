"""Finding the verb, reading its options, and what a slip gets."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tuirunner
from tests.support import TUIRUNNER
from tuirunner import __version__
from tuirunner.cli.parsing import peers
from tuirunner.cli.verbs import index


def test_version_also_as_a_module():
    shown = subprocess.check_output([sys.executable, "-m", "tuirunner", "--version"], text=True)
    assert shown == f"tuirunner {__version__}\n"


def test_the_overview_names_every_verb(call):
    overview = call("--help").out
    assert [name for name in index.VERBS if f"\n  {name}  " not in overview] == []


def test_every_verb_has_help_with_examples(call):
    for name in index.VERBS:
        text = call(*name.split(), "--help").out
        assert f"tuirunner {name}" in text.partition("\nExamples\n")[2], name
        assert call("help", *name.split()).out == text


@pytest.mark.parametrize("name", ["add", "schedule add"])
def test_a_long_help_starts_small_and_leaves_no_option_out(call, name):
    short, whole = (call(*name.split(), flag).out for flag in ("-h", "--help"))
    assert whole.startswith(short.rpartition("\n\n")[0])
    assert "--timeout" in short
    assert "--gpus" not in short
    assert "--gpus" in whole.partition("\nResources\n")[2].partition("\n\n")[0]
    listed = re.findall(r"^  (?:-\w, |    )--([\w-]+)", whole, re.MULTILINE)
    assert sorted(listed) == sorted(option.name for option in index.load(name).options)


def test_no_two_options_of_a_verb_share_a_spelling():
    for name in index.VERBS:
        spellings = [each for option in index.load(name).options for each in option.spellings]
        assert len(spellings) == len(set(spellings)), name


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], ("console", [])),
        (["--read-only"], ("console", ["--read-only"])),
        (["--home", "list"], ("console", ["--home", "list"])),
        (["--home=x", "schedule", "list"], ("schedule list", ["--home=x"])),
        (["--home", "x", "-V"], ("--version", [])),
        (["schedule", "-h"], ("schedule", [])),
    ],
)
def test_finding_the_verb(words, expected):
    assert index.find(words) == expected


def test_home_goes_before_or_after_the_verb(call, folder):
    other = folder / "other"
    assert call("--home", other, "add", "true").ids == [1]
    assert call("add", f"--home={other}", "true").ids == [2]
    assert call("list", "--ids", "--home", other).ids == [1, 2]
    assert call("list", "--ids").ids == []
    assert f"`tuirunner --home {other} serve --detach`" in call("status", "--home", other).err


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("lsit", "did you mean `list`?"),
        ("kill 3", "did you mean `cancel`?"),
        ("jobs.toml", "goes after `run`"),
        ("schedule", "needs one of: add, list"),
        ("schedule ad", "did you mean `add`?"),
        ("list --projcet web", "did you mean --project?"),
        ("list --limit", "--limit needs a value"),
        ("list --limit 0", "--limit: 0 is not from 1"),
        ("list --limit 1 --limit 2", "--limit is given twice"),
        ("list --json=yes", "--json takes no value"),
        ("list --ids --json", "do not go together"),
        ("list --state faild", "did you mean 'failed'?"),
        ("list --order time,priority", "--order: 'time,priority' is not allowed"),
        ("list --since yesterday", "--since: 'yesterday' is not a duration"),
        ("list 9-7", "runs backwards"),
        ("status now", "did not expect 'now'"),
        ("show", "needs ID"),
        ("show 1-3", "one job's id"),
        ("cancel", "needs job ids, `last`, @GROUP, a name, a filter or --all"),
        ("cancel 1 --all", "not both"),
        ("cancel --match=", "--match: is empty"),
        ("priority urgent 1", "'urgent' is not a priority"),
        ("limit 0", "use `tuirunner pause`"),
        ("limit 0 -p web", "use `tuirunner pause web`"),
        ("limit 0 --key gpu", "`hold` the key's jobs"),
        ("add --halt now,fail=1 true", "no option --halt: use `--max-failures N`"),
        ("add --colsep=, true", "no option --colsep: `--table FILE` makes"),
        ("add -P4 true", "`-j N` runs at most N of these jobs"),
        ("list -g sweep", "give the group as @NAME"),
        ("add --each - -0 gzip", "no option -0: use `--null`"),
        ("add --tiemout 1 true", "did you mean --timeout?"),
        ("retry --all-failed", "use `--state failed`"),
        ("-S 2", "use `tuirunner limit N`"),
        ("squeue", "did you mean `list`?"),
        ("limit -2", "-2 is not from 1"),
        ("limit many", "'many' is not a whole number"),
        ("limit 2 --project a --key b", "do not go together"),
        ("limit --project a", "needs N"),
        ("add", "needs a command"),
        ("add --name --hold true", "--name needs a value"),
        ("add --timeout soon true", "--timeout: 'soon' is not a duration"),
        ("add --on-conflict skip true", "--on-conflict: needs a `key`"),
        ("add --if-full maybe true", "--if-full: 'maybe' is not allowed; use one of wait, refuse"),
        ("add --null true", "--null needs --each"),
        ("add --file a.toml true", "not both"),
        ("add --file missing.toml", "missing.toml: No such file"),
        ("add --each missing.txt echo", "missing.txt: No such file"),
        ("run .", "Is a directory"),
        ("serve --max-workers 0", "--max-workers: 0 is not from 1"),
        ("serve --project-limits a=1,a=2", "given twice"),
        ("schedule add x true", "either --cron or --every"),
        ("completions csh", "bash, zsh, fish"),
    ],
)
def test_bad_usage_gets_status_2_and_its_cause(call, line, fault):
    result = call(*line.split(), status=2)
    assert fault in result.err
    assert result.out == ""


def spellings_of(name):
    return {each for option in index.load(name).options for each in option.spellings}


def test_advice_on_other_tools_options_names_only_what_we_have():
    for name, table in peers._OPTIONS.items():
        theirs = " ".join(table).split()
        assert len(theirs) == len(set(theirs)), name
        assert not spellings_of(name) & set(theirs), name
        for quoted in re.findall("`(.+?)`", " ".join(table.values())):
            verb, words = name, quoted.split()
            if words[0] == "tuirunner":
                verb, words = index.find(words[1:])
            assert {word for word in words if word.startswith("--")} <= spellings_of(verb), quoted


def test_advice_on_other_tools_verbs_names_only_what_we_have(call):
    assert not set(" ".join(peers._VERBS).split()) & set(index.below(""))
    for quoted in re.findall("`(.+?)`", " ".join(peers._VERBS.values())):
        verb, *options = quoted.split()
        call(verb, "--help")
        assert all(option in spellings_of(verb) for option in options), quoted


def test_an_empty_word_is_not_the_console(call):
    assert "there is no command ''" in call("", status=2).err


def test_short_options_run_together(call, queue):
    assert call("add", "-nwpweb", "make").err == "Would add 1 job.\n"
    call("add", "-pweb", "-k=gpu", "make")
    assert (queue.job(1).project, queue.job(1).spec.key) == ("web", "gpu")


def test_a_bad_word_cannot_write_to_the_terminal(call):
    assert "\x1b" not in call("list", "--\x1b]0;title\x07", status=2).err


ONLY_SOME_JOBS_NEED = ["jobs.dependencies", "query.dependencies", "jobs.inbox", "jobs.schedules"]


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("add true", ["jobs.operations", "query.finder", "query.logs", *ONLY_SOME_JOBS_NEED]),
        ("status", ["jobs.ledger", "query.pagination", "query.logs"]),
        ("list --limit 20", ["jobs.ledger", "query.summaries", "query.logs"]),
    ],
)
def test_quick_verbs_import_nothing_heavy_and_only_their_part_of_the_store(home, line, unused):
    subprocess.run([*TUIRUNNER, "add", "true"], check=True, capture_output=True)
    report = subprocess.run(
        [*TUIRUNNER, *line.split()],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        check=True,
        capture_output=True,
        text=True,
    ).stderr
    imported = {row.rpartition("|")[2].strip() for row in report.splitlines()}
    assert "sqlite3" in imported
    heavy = {"textual", "trio", "rich", "psutil", "psycopg", "dataclasses", "subprocess", "tomllib"}
    assert imported & heavy == set()
    assert "tuirunner.cli.parsing.peers" not in imported
    assert ("tuirunner.model.views" in imported) != line.startswith("add")
    assert imported & {f"tuirunner.store.{name}" for name in unused} == set()


def test_no_verb_loads_textual_or_trio_just_by_being_read():
    script = (
        "import sys; from tuirunner.cli.verbs import index; [*map(index.load, index.VERBS)];"
        "print({'textual', 'trio'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


UPGRADED_MEANWHILE = """
import pathlib, shutil, tuirunner
queue = tuirunner.connect()
package = pathlib.Path(tuirunner.__file__).parent
for module in package.rglob("*.py"):
    module.write_text("raise SystemExit('a module of the next version')")
shutil.rmtree(package / "jobspec")
[job_id] = queue.submit_many([{"command": "echo {}", "each": ["a"], "at": "noon"}])
queue.edit(job_id, queue.job(job_id).spec._replace(priority=5))
print(queue.job(job_id).priority)
"""


def test_a_queue_that_outlives_an_upgrade_loads_none_of_the_next_version(home, folder):
    shutil.copytree(Path(tuirunner.__file__).parent, folder / "tuirunner")
    script = f"import os, tuirunner; assert os.getcwd() in tuirunner.__file__{UPGRADED_MEANWHILE}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "5\n"
