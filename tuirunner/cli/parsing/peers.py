"""What to tell someone who types a verb or an option of another tool.

The tools are GNU parallel, xargs, pueue, task-spooler, Slurm and at. Their words get advice and are
never taken as ours, so that a script says what it means. Only a mistake imports this module.
"""

# In each table, a key is all the spellings that share one piece of advice.
Advice = dict[str, str]

_OUR_VERB = {
    "kill stop scancel atrm qdel": "cancel",
    "rm remove delete clean clear prune": "discard",
    "ls ps jobs squeue atq qstat": "list",
    "submit queue sbatch qsub batch": "add",
    "srun": "add --follow",
    "at": "add --at",
    "log output cat": "logs",
    "follow tail": "logs --follow",
    "info inspect": "show",
    "requeue rerun": "retry",
    "stash": "hold",
    "enqueue unhold": "release",
    "suspend": "freeze",
    "switch urgent": "front",
    "group": "groups",
    "sinfo": "status",
    "sacct": "summary",
    "daemon": "serve --detach",
    "shutdown": "drain",
    "parallel slots": "limit",
    "cron crontab": "schedule",
    "version": "--version",
}
_VERBS: Advice = {
    **{theirs: f"did you mean `{ours}`?" for theirs, ours in _OUR_VERB.items()},
    "start": "`serve` starts a runner, `resume` ends a pause, and `release` lets held jobs start",
    "reset": "`cancel --all` and then `discard --all` empty the queue",
    "env": "`edit` changes a job's variables",
    "scontrol": "`show`, `edit`, `hold` and `release` each act on a job",
}

_OF_A_JOB: Advice = {
    "--jobs -P --max-procs --parallel": (
        "`-j N` runs at most N of these jobs at once, and `tuirunner limit N` of all jobs"
    ),
    "-q --queue --partition -A --account": "use `--project NAME`",
    "-D": "`--needs ID` waits for a job to succeed, and `--cwd DIR` sets the directory",
    "-W --dependency": "`--needs ID` waits for a job to succeed, and `--after ID` for it to end",
    "--wd --workdir --work-dir --working-directory --chdir": "use `--cwd DIR`",
    "--time --time-limit": "use `--timeout DURATION`",
    "--stashed -H": "use `--hold`",
    "--requeue --retry": "use `--retries N`",
    "--export": "a job gets your environment, and `--env NAME=VALUE` adds to it",
    "--nice": "`--priority LEVEL` orders the queue; for the CPU, begin the command with nice",
    "--immediate": "no job passes the limits, but `--priority high` puts it ahead of the others",
    "--semaphore --semaphore-name --id": "jobs with the same `--key KEY` run one at a time",
    "-S --sshlogin --sshloginfile --slf --nodelist -C --constraint": (
        "start a runner on each machine, and choose among them with `--runs-on LABEL`"
    ),
    "-c --cpus-per-task --ntasks --load --exclusive": "`--cpus N` sets CPUs aside for a job",
    "--nodes": "a job runs on one machine; `--cpus N` sets CPUs aside for it there",
    "--mem --mem-per-cpu --memfree": "use `--memory SIZE`, for the whole job",
    "-G --gres --gpus-per-task --gpus-per-node": "use `--gpus N`",
    "--licenses": "use `--resource NAME=N`, with the total_resources setting",
    "-o --error --results --files": (
        "output is always kept; `tuirunner logs ID --path` names its file"
    ),
    "-m -M --mail-type --mail-user": "no mail is sent; the on_finish setting can tell you of a job",
    "--pty --open-tty": "`--tty` gives a job a terminal to write to",
    "--wrap": "give the line as the command, in one pair of quotes",
    "--escape --quote": "a command of several words is always run exactly as given",
}
_OF_ADD: Advice = {
    **_OF_A_JOB,
    "-l -J --label --job-name": "use `--name NAME`",
    "-L": "`--name NAME` labels a job, and `--batch N` gives it N lines",
    "--halt --halt-on-error": "use `--max-failures N`, with `--wait`",
    "--colsep --col-sep --csv --header": (
        "`--table FILE` makes a job for each row, and `--separator CHAR` parts its columns"
    ),
    "--link --xapply": "paste the lists side by side, and use `--table - --no-header`",
    "--pipe --pipepart --pipe-part --block": (
        "split the input into files, and give their names to `--each FILE --stdin {}`"
    ),
    "-a": "`--each FILE` makes a job for each line, and `--needs ID` waits for a job",
    "--arg-file": "use `--each FILE`",
    "--array": "use `--matrix n=1..100`",
    "-0": "use `--null`",
    "-d": "`--needs last` waits for the job before, and `--delay DURATION` for a time",
    "--delimiter": "values are parted by line ends, or with `--null` by NULs",
    "-I -i --replace": "the placeholder of `--each FILE` is always {}",
    "-N -X --max-args --max-lines --max-replace-args --xargs": "use `--batch N`",
    "-r --no-run-if-empty": "an empty list never makes a job",
    "--keep-order --line-buffer --lb --ungroup -u": "`--follow` prints each job's output in order",
    "--bar --eta --progress --fg": "`--wait` stays until the jobs have ended",
    "--joblog": "every job is recorded, and `tuirunner list --json` prints the record",
    "--resume --resume-failed": "`--input {}` or `--output {}.out` skips what has succeeded",
    "--retry-failed": "use `tuirunner retry --state failed`",
    "--dryrun --test-only": "use `--dry-run`",
    "--begin": "use `--at TIME`",
    "-t": "`--at TIME` sets when a job starts, and `--timeout DURATION` how long it may run",
    "--print-task-id --parsable": "standard output always has the ids and nothing else",
    "--shuf": "pipe the values through shuf to `--each -`",
}
_FILTERS: Advice = {
    "-g --group": "give the group as @NAME, with no option before it",
    "--partition": "use `--project PROJECT`",
    "-t --states --status": "use `--state STATE`",
    "--name --label": "give the name with no option before it, or use `--match TEXT`",
    "-j --jobs": "give the ids with no option before them",
    "-u --user --me": "every job in the store is yours; `--all` selects them",
}
_OF_A_RUNNER: Advice = {"--jobs -P --max-procs --parallel": "use `--max-workers N`"}
_OF_PAUSE: Advice = {
    "-g --group": "it acts on projects; `tuirunner hold @NAME` and `release` act on a group",
    "-p --project": "give the project with no option before it",
    "-a --all": "with no project, it acts on all of them",
}
_OPTIONS: dict[str, Advice] = {
    "add": _OF_ADD,
    "schedule add": _OF_A_JOB,
    "serve": {**_OF_A_RUNNER, "--daemonize": "use `--detach`"},
    "run": {**_OF_A_RUNNER, "--halt --halt-on-error": "use `--max-failures N`"},
    # task-spooler has options where we have verbs, and a line with no verb opens the console.
    "console": {
        **_OF_A_RUNNER,
        "-l": "use `tuirunner list`",
        "-S": "use `tuirunner limit N`",
        "-c -t": "use `tuirunner logs ID --follow`",
        "-o": "use `tuirunner logs ID --path`",
        "-i -s": "use `tuirunner show ID`",
        "-w": "use `tuirunner wait ID`",
        "-u": "use `tuirunner front ID`",
        "-r -k": "use `tuirunner cancel ID`",
        "-C": "use `tuirunner discard --all`",
        "-K": "use `tuirunner drain`",
    },
    **dict.fromkeys(
        ("list", "summary", "wait", "priority", "front", "hold", "release", "freeze", "thaw"),
        _FILTERS,
    ),
    "logs": {
        **_FILTERS,
        "-l -n --lines": "use `--tail N`",
        "--full": "the whole log is printed unless `--tail N` is given",
    },
    "cancel": {**_FILTERS, "--signal": "a job gets TERM, and KILL after the kill_grace setting"},
    "retry": {
        **_FILTERS,
        "-i --in-place": "a job always keeps its id",
        "--all-failed": "use `--state failed`",
        "--stashed -e --edit": "use `--hold`, and then `tuirunner edit ID`",
    },
    "discard": {
        **_FILTERS,
        "--successful-only": "use `--state succeeded`",
        "-f --force": "use `--yes`",
    },
    "status": {"-g --group": "use `tuirunner groups NAME`"},
    "pause": {**_OF_PAUSE, "-w --wait": "running jobs always go on; `tuirunner freeze` stops them"},
    "resume": _OF_PAUSE,
}


def for_verb(word: str) -> str | None:
    return _look_up(_VERBS, word)


def for_option(verb: str, spelling: str) -> str | None:
    return _look_up(_OPTIONS.get(verb, {}), spelling)


def _look_up(table: Advice, word: str) -> str | None:
    return next((advice for words, advice in table.items() if word in words.split()), None)
