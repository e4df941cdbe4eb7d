"""Shell completion. Each shell's script only passes the words typed so far back to this module."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import get_args

from tuirunner.cli.parsing.arguments import Arguments, Option, Verb, is_option
from tuirunner.cli.verbs import index
from tuirunner.client.queue import Queue
from tuirunner.config.settings import load_settings
from tuirunner.jobspec.jobs import defaults_here
from tuirunner.jobspec.selection import is_a_name
from tuirunner.model.errors import BadInput, TuirunnerError
from tuirunner.model.groups import MARK
from tuirunner.model.operations import OPERATIONS
from tuirunner.model.selection import Order, Selection
from tuirunner.model.states import CAUSES, STATES, State
from tuirunner.present.text import counted, plain, title

Candidate = tuple[str, str]  # a word and what it means

# With no candidates, each shell falls back on file names.
_SCRIPTS = {
    "bash": r"""
_tuirunner() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word")
    done < <(tuirunner completions bash --line="${COMP_LINE:0:COMP_POINT}" -- "$2" 2>/dev/null)
}
complete -o default -F _tuirunner tuirunner
""",
    "zsh": r"""
#compdef tuirunner
_tuirunner() {
    local word about
    local -a found
    local -a typed=("${(@Q)words[2,CURRENT-1]}" "$words[CURRENT]")
    tuirunner completions zsh --after -- "${typed[@]}" 2>/dev/null |
        while IFS=$'\t' read -r word about; do
            found+=("${${word//\\/\\\\}//:/\\:}${about:+:$about}")
        done
    if (( $#found )); then _describe -V tuirunner found; else _files; fi
}
if [[ $funcstack[1] == _tuirunner ]]; then _tuirunner; else compdef _tuirunner tuirunner; fi
""",
    "fish": r"""
function __tuirunner_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l found (tuirunner completions fish --after -- $words[2..] "$typed" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$typed"
    end
end
complete -c tuirunner -f -k -a '(__tuirunner_complete)'
""",
}

_FIXED: dict[str, Iterable[str]] = {
    "STATE": STATES,
    "CAUSE": CAUSES,
    "ORDER": get_args(Order),
    "LEVEL": ("high", "normal", "low"),
    "SHELL": _SCRIPTS,
}
_MOST_JOBS = _MOST_GROUPS = 50
_PARAM = "PARAM=VALUE"
_STORED = ("PROJECT", "GROUP", "KEY", "TAG", _PARAM, "RUNNER", "SCHEDULE", "ID", "SELECTION")
_JOBS_READ_FOR_TAGS = 500


@Verb(
    "SHELL [WORD...]",
    Option("after", None, "Print what could complete the last WORD; the scripts call this"),
    Option("line", "TEXT", "Print what could replace WORD, with which this line of bash ends"),
    examples="""
        source <(tuirunner completions bash)    # in ~/.bashrc, or with zsh in ~/.zshrc
        tuirunner completions fish > tuirunner.fish    # for ~/.config/fish/completions/
    """,
)
def completions(args: Arguments) -> int:
    """Print the completion script for `bash`, `zsh` or `fish`. It completes commands, options,
    projects, keys, tags, schedules, runners, and the jobs and groups that a command can act on.
    """
    shell, *words = args.words
    if shell not in _SCRIPTS:
        raise BadInput(f"there are completions for {', '.join(_SCRIPTS)}, not for {shell!r}")
    *before, last = words or [""]
    try:
        if (line := args.text("line")) is not None:
            _print_for_bash(line, last)
        elif args.flag("after"):
            for word, about in _matches(before, _split(last)[0][-1]):
                print(f"{word}\t{about}")
        else:
            print(_SCRIPTS[shell].strip())
    except TuirunnerError:
        return 1  # a half-typed line is often wrong, and an error would only garble the prompt
    return 0


def _print_for_bash(line: str, replaced: str) -> None:
    """bash replaces only what follows the last `:`, `=` or open quote, and quotes nothing."""
    *before, typed = _split(line)[0]
    kept, quote = _split(line.removesuffix(replaced))
    for word, _ in _matches(before[1:], typed):
        print(_escaped(word.removeprefix(kept[-1]), quote))


def _split(line: str) -> tuple[list[str], str]:
    """The words of a half-typed line, of which the last may be empty, and its open quote."""
    for quote in ("", "'", '"'):
        with suppress(ValueError):
            # With a letter added, a line that ends in a space gets an empty last word, and one that
            # ends in a backslash can be split.
            *before, last = shlex.split(f"{line}x{quote}")
            return [*before, last[:-1]], quote
    raise BadInput("the line cannot be split into words")


def _escaped(text: str, quote: str) -> str:
    """Text as bash must be given it after this open quote, or after none."""
    if quote == "'":
        return text.replace("'", r"'\''")
    if quote == '"':
        return re.sub(r'["$`\\]', r"\\\g<0>", text).replace("!", r'"\!"')
    return re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", text)


def _matches(before: list[str], typed: str) -> list[Candidate]:
    found = _candidates(before, typed)
    return [
        (word, about) for word, about in found if word.startswith(typed) and word == plain(word)
    ]


def _candidates(before: list[str], typed: str) -> list[Candidate]:
    if before[-1:] == ["--home"]:
        return []
    name, rest = index.find(["--help", *before])
    if name not in index.VERBS:
        paths = {word: f"{name} {word}".strip() for word in index.below(name)}
        return [(word, index.VERBS.get(path, ("", ""))[1]) for word, path in paths.items()]

    verb = index.load(name)
    options = {spelling: option for option in verb.options for spelling in option.spellings}
    position, home, awaiting = 0, None, None
    for word in rest:
        spelling, attached, value = word.partition("=")
        if awaiting:
            home = word if awaiting.name == "home" else home
            awaiting = None
        elif word == "--" or (not is_option(word) and verb.word_at(position) == "COMMAND"):
            return []
        elif not is_option(word):
            position += 1
        elif attached:
            home = value if spelling == "--home" else home
        elif word in options and options[word].value:
            awaiting = options[word]

    spelling, attached, _ = typed.partition("=")
    if awaiting:
        return _values(_kind(awaiting), name, home)
    if attached and spelling in options:
        found = _values(_kind(options[spelling]), name, home)
        return [(f"{spelling}={word}", about) for word, about in found]
    if typed.startswith("-"):
        return [(f"--{option.name}", option.help) for option in verb.options]
    return _values(verb.word_at(position), name, home)


def _kind(option: Option) -> str | None:
    return "GROUP" if option.name == "group" else option.value


def _values(kind: str | None, verb: str, home: str | None) -> list[Candidate]:
    """Candidates for a word that the usage line calls `kind`."""
    if kind in _FIXED:
        return [(word, "") for word in _FIXED[kind]]
    if kind and "|" in kind:
        return [(word, "") for word in kind.split("|")]
    if kind not in _STORED:
        return []
    settings = load_settings({"home": home})
    if not settings.database_url and not os.path.isdir(settings.home):
        return []  # a Tab must not make a home
    with Queue(settings, read_only=True) as queue:
        if kind == "PROJECT":
            return [(project.name, "") for project in queue.status().projects]
        if kind == "GROUP":
            return _groups(queue, (), mark="")
        if kind == "KEY":
            return [(key.name, "") for key in queue.keys()]  # noqa: SIM118
        if kind == "TAG":
            latest = queue.page(order="newest", limit=_JOBS_READ_FOR_TAGS)
            return [(tag, "") for tag in sorted({tag for job in latest for tag in job.spec.tags})]
        if kind == _PARAM:
            latest = queue.page(order="newest", limit=_JOBS_READ_FOR_TAGS)
            pairs = {pair for job in latest for pair in job.spec.params}
            return [(f"{name}={value}", "") for name, value in sorted(pairs)]
        if kind == "RUNNER":
            return [(runner.name, runner.state) for runner in queue.runners()]
        if kind == "SCHEDULE":
            return [(each.spec.name, "") for each in queue.schedules()]
        states = OPERATIONS[verb].states if verb in OPERATIONS else ()
        jobs = queue.page(Selection(states=states), limit=_MOST_JOBS)
        found = [(str(job.id), f"{job.state}: {title(job.spec)[:60]}") for job in jobs]
        here = defaults_here().project
        names = {job.name: "" for job in jobs if job.name and job.project == here}
        return [
            *found,
            ("last", "the jobs of the latest submission"),
            *_groups(queue, states, mark=MARK),
            *((name, "a job's name") for name in names if is_a_name(name) and "," not in name),
        ]


def _groups(queue: Queue, states: Sequence[State], *, mark: str) -> list[Candidate]:
    """The latest groups that have a job in one of these states, or any job."""
    return [
        (mark + group.name, f"{counted(sum(group.counts.values()))} of {plain(group.project)}")
        for group in reversed(queue.groups(limit=_MOST_GROUPS))
        if any(group.counts[state] for state in states or STATES)
    ]
