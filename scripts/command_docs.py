"""Write docs/commands.md from the verbs' own descriptions."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tuirunner.cli.parsing.arguments import HELP, HOME, Option
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS
from tuirunner.cli.verbs import index
from tuirunner.cli.verbs.help import by_topic, paragraphs, signature, usage

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"

OPENING = """\
# Commands

<!-- Made by scripts/command_docs.py. Change the verbs in tuirunner/cli, then run it. -->

`tuirunner COMMAND --help` prints the same text as this page. For `add` and `schedule add`, `-h` prints
only the common options. Every command takes `--home DIR`, before or after its name, in place of
`TUIRUNNER_HOME`. `tuirunner --version` prints the version.

{overview}

## Output and exit status

Data goes to standard output and everything else to standard error. Output is coloured only on a
terminal, and never when `NO_COLOR` is set. Control characters in a job's name or command are
spelled out in tables. `logs` alone writes a job's exact bytes.

| Status | Meaning |
|---|---|
| 0 | Done |
| 1 | A job did not succeed, or the action was refused for a job that was named |
| 2 | Bad usage, file or configuration |
| 124 | `wait --timeout` ran out |
| 130 | Interrupted |
| 141 | The reader of standard output went away |
| The job's own | `wait`, `logs --follow`, `add --wait` or `add --follow` on one job that failed with cause `exit` |

`add` prints an id on each line. A terminal gets more than 20 as ranges, which any SELECTION takes.
If the reader of the ids goes away, `add` still stores every job. A command that changes jobs says
what it did on standard error; with `--dry-run` it prints their ids.

## Selecting jobs

A SELECTION is any number of these words, filters, or both. The words add up, and every filter must
hold. An empty word or filter, as from an unset shell variable, is an error.

| Word | Stands for |
|---|---|
| `3`, `7-9` | The jobs with these ids |
| `last` | Every job of the latest submission that a person made, and not a schedule or a job |
| `@fit` | The jobs of this [group](sweeps.md#groups) |
| `build` | The jobs of this name, in the latest submission that has it. It is looked for in `--project`, or else in the project that `add` would use here |

Ids and `last` win over a job's name. A command that takes one ID takes the final job of several.

{selection}

## JSON

Times are ISO 8601 in UTC, durations are seconds and sizes are bytes. What does not apply is null.
Later versions may add keys. No output holds a job's environment.

| Command | Prints |
|---|---|
| `list --json` | An array of jobs: `id`, `name`, `project`, `command` (a line, an array for an exact argv, or a call as it is shown), `args` (a line's parameters), `call`, `call_args`, `call_kwargs`, `priority`, `state`, `reason`, `cause`, `message`, `exit_code`, `attempt` (starts so far), `runner`, `gpu_devices` (its cards), `submitted_at`, `due_at`, `started_at`, `finished_at`, `tags`, `key`, `group`, `schedule`, `frozen`, `cancelled_by`, `up_to_date`, `last_line` (of its latest output, while it runs too), `params`, `result` |
| `show --json` | One job, also with `why`, `why_ran`, `place`, `attempts` and each of [its fields](job-files.md) under its own name; of `env`, only the names. An attempt has `attempt`, `state`, `cause`, `message`, `exit_code`, `runner`, `slot`, `started_at`, `finished_at`, `cpu_time`, `peak_memory` |
| `groups --json` | An array of `name`, `project`, a count under each state's name, `limit`, `max_failures`, `halted`, `loading`, `cut_short` and `time_left` |
| `results --json` | An array of `id`, `state`, `params`, `result`, `run_time` and `peak_memory`: see [Sweeps](sweeps.md#results) |
| `status --json` | `paused`, `migrated_to` (null unless `migrate` has copied this store), `max_workers`, the live `runners` (`name`, `pid`, `state`, `paused`, `max_workers`, `running`, `host`, `labels`, `projects`, `drain_deadline`, `version`, `resources` with `total` and `used` for each name, `gpu_devices` with the jobs on each card, `foreign_gpus`, `low_memory`) and `projects` (`name`, the effective `limit`, `paused`, and a count under each state's name). What is amiss: `lost_runners` of the last day (`name`, `host`, `seen_at`), the counts `schedules_late` and `schedules_failing`, and the `faults` of hooks and addresses (`name`, `runner`, `at`, `problem`) |
| `summary --json` | `projects`: `name`, `limit`, `peak`, a count under each state's name, `causes`, `wait` and `run` (each with `mean` and `longest`), `demands` (`asked`, `jobs`, mean `cpus`, `peak_memory`) and `errors` (jobs) |
| `schedule show --json` | One object of `schedule list --json`, with `runs`: its latest ten jobs |
| `schedule list --json` | An array: `name`, `project`, `command`, `cron`, `every`, `timezone`, `catch_up`, `overlap`, `expect`, `until`, `source`, `paused`, `next_due_at`, `ended`, `overdue`, `health`, `why` (it is not `ok`), `last_success_at`, `last_job` |
| `history --json` | An array, oldest first: `at`, `by` (`user@host`), `action`, `target`, `count`, `detail` |
"""  # noqa: E501


def page() -> str:
    overview = (
        (f"[`{name}`](#{name.replace(' ', '-')})", about)
        for name, (_, about) in index.VERBS.items()
    )
    opening = OPENING.format(
        overview=table(("Command", "Does"), overview), selection=options_table(SELECTION_OPTIONS)
    )
    return opening + "".join(f"\n{part}\n" for name in index.VERBS for part in section(name))


def section(name: str) -> Iterator[str]:
    verb = index.load(name)
    yield f"## {name}"
    yield f"`{usage(name, verb)}`"
    yield from paragraphs(verb)
    shared = (HOME, HELP, *SELECTION_OPTIONS)
    for topic, options in by_topic(verb).items():
        # Topics hold a job's fields, which this page gives once.
        if topic and name != "add":
            yield "It also takes the options of `add` for [its job's fields](schedules.md#fields)."
            break
        if own := [option for option in options if option not in shared]:
            yield options_table(own, topic or "Option")
    yield "\n".join(["```sh", *verb.examples, "```"])


def options_table(options: Iterable[Option], heading: str = "Option") -> str:
    rows = (
        (f"`{signature(option)}`", option.help + (". May be repeated" if option.repeats else ""))
        for option in options
    )
    return table((heading, "Meaning"), rows)


def table(headings: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (headings, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---|---|", *(f"| {line} |" for line in lines[1:])])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
