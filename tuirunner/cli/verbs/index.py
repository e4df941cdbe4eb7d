"""The one list of verbs. Only the module of the verb that was typed is imported."""

import sys

from tuirunner.cli.parsing.arguments import Verb
from tuirunner.jobspec.faults import nearest
from tuirunner.model.errors import BadInput
from tuirunner.model.operations import OPERATIONS

# heading: {verb: ("module.attribute" in this package, what it does)}
GROUPS: dict[str, dict[str, tuple[str, str]]] = {
    "Run": {
        "console": ("console.console", "Open the console (also plain `tuirunner`)"),
        "demo": ("demo.demo", "Try the console on sample projects"),
        "serve": ("serve.serve", "Run jobs without a console"),
        "run": ("run.run", "Submit job files and see them through"),
        "add": ("add.add", "Queue a command, a batch or a job file"),
        "attach": ("attach.attach", "Type into an interactive job, live"),
        "send": ("attach.send", "Type one line into an interactive job"),
    },
    "Look": {
        "list": ("list_jobs.list_jobs", "List jobs"),
        "show": ("show.show", "Show one job, its attempts and why it waits"),
        "status": ("status.status", "Show runners, limits and counts per project"),
        "groups": ("groups.groups", "List groups, with their counts and time left"),
        "summary": ("summary.summary", "Sum up outcomes, times and errors per project"),
        "results": ("results.results", "Compare jobs' parameters and results"),
        "history": ("history.history", "Show who did what, and what went wrong"),
        "logs": ("logs.logs", "Print or follow jobs' output"),
        "wait": ("wait.wait", "Wait until jobs are final"),
    },
    "Change jobs": {
        **{name: ("operations", each.summary) for name, each in OPERATIONS.items()},
        "edit": ("edit.edit", "Change a job in your editor, or many with --set"),
    },
    "Steer": {
        "pause": ("limits.pause", "Start nothing from some projects, or from any"),
        "resume": ("limits.resume", "End a pause"),
        "limit": ("limits.limit", "Change how many jobs run at once"),
        "drain": ("drain.drain", "Let running jobs finish, then stop the runner"),
        "restart": ("restart.restart", "Take up new code and settings while jobs run"),
    },
    "Recur": {
        "schedule add": ("schedule.add", "Run a command again and again"),
        "schedule list": ("schedule.list_schedules", "List schedules, last results and due times"),
        "schedule show": ("schedule_show.show", "Show one schedule and its latest runs"),
        "schedule remove": ("schedule.remove", "Remove schedules"),
        "schedule pause": ("schedule.pause", "Keep schedules from firing"),
        "schedule resume": ("schedule.resume", "Let paused schedules fire again"),
        "schedule run": ("schedule.run", "Queue a schedule's job now"),
        "schedule apply": ("schedule_files.apply", "Make a file's schedules equal to the file"),
        "schedule import": ("schedule_files.import_crontab", "Make schedules from a crontab"),
        "schedule export": ("schedule_files.export", "Write schedules as a job file"),
    },
    "Connect": {
        "export": ("export.export", "Write a job file that submits these jobs again"),
        "check": ("check.check", "Check job files and the configuration"),
        "metrics": ("metrics.metrics", "Write Prometheus metrics"),
        "events": ("events.events", "Print changes of state as JSON Lines"),
        "completions": ("completions.completions", "Print a shell's completion script"),
    },
    "Look after": {
        "doctor": ("admin.doctor", "Check the store, the disk and the runner"),
        "backup": ("admin.backup", "Copy the store while jobs run"),
        "restore": ("admin.restore", "Put a backup in place, with waiting jobs held"),
        "migrate": ("admin.migrate", "Copy this home's SQLite store to PostgreSQL"),
    },
}
VERBS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
DEFAULT_VERB = "console"
VERSION = "--version"


def load(name: str) -> Verb:
    if name in OPERATIONS:
        from tuirunner.cli.verbs.operations import verb_for

        return verb_for(OPERATIONS[name])
    module, _, attribute = f"{__package__}.{VERBS[name][0]}".rpartition(".")
    __import__(module)  # importlib itself would cost a millisecond
    verb: Verb = getattr(sys.modules[module], attribute)
    return verb


def below(prefix: str) -> list[str]:
    """The words that may follow `prefix`, which is "" or a family such as "schedule"."""
    depth = len(prefix.split())
    paths = (name.split() for name in VERBS if name.startswith(f"{prefix} ".lstrip()))
    return list(dict.fromkeys(path[depth] for path in paths))


def find(words: list[str]) -> tuple[str, list[str]]:
    """The verb and its words. In place of a verb: VERSION, or what help is wanted for, which is ""
    or a family.
    """
    name, carried, rest = "", list[str](), list(words)
    while name not in VERBS:
        if rest and not rest[0]:
            raise _unknown(name, "")
        word = rest.pop(0) if rest else ""
        path = f"{name} {word}".strip()
        if word == "--home":
            carried += [word, *rest[:1]]
            del rest[:1]
        elif word.startswith("--home="):
            carried.append(word)
        elif word in ("--version", "-V"):
            return VERSION, []
        elif word in ("--help", "-h", "help"):
            carried.insert(0, "--help")
        elif word and (path in VERBS or word in below(name)):
            name = path
        elif word and not word.startswith("-"):
            raise _unknown(name, word)
        elif "--help" in carried:
            return name, []
        elif name:
            raise BadInput(f"`tuirunner {name}` needs one of: {', '.join(below(name))}")
        else:
            return DEFAULT_VERB, [*carried, *filter(None, [word]), *rest]
    return name, [*carried, *rest]


def _unknown(family: str, word: str) -> BadInput:
    from tuirunner.cli.parsing import peers

    hint = ""
    if not family and word.endswith((".toml", ".jsonl")):
        hint = "; a job file goes after `run`, `console` or `add --file`"
    elif not family and (advice := peers.for_verb(word)):
        hint = f"; {advice}"
    elif near := nearest(word.lower(), below(family)):
        hint = f"; did you mean `{near}`?"
    command = f"tuirunner {family}".strip()
    return BadInput(f"there is no command {word!r}{hint}\n`{command} --help` lists them.")
