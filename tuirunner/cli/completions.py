"""Shell completion. Each shell's script only passes the words typed so far back to this module."""

import os
from collections.abc import Iterable
from typing import get_args

from tuirunner.cli import verbs
from tuirunner.cli.arguments import Arguments, Option, Verb, is_option
from tuirunner.client.queue import Queue
from tuirunner.formats.settings import load_settings
from tuirunner.formats.text import plain, title
from tuirunner.model.errors import BadInput, TuirunnerError
from tuirunner.model.selection import Order, Selection
from tuirunner.model.states import CAUSES, STATES, State

Candidate = tuple[str, str]  # a word and what it means

# With no candidates, each shell falls back on file names.
_SCRIPTS = {
    "bash": r"""
_tuirunner() {
    local word about words=()
    # bash makes three words of --project=web.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do [[ $word == = ]] || words+=("$word"); done
    [[ ${COMP_WORDS[COMP_CWORD]} == = ]] && words+=("")
    COMPREPLY=()
    while IFS=$'\t' read -r word about; do
        printf -v word %q "$word"
        COMPREPLY+=("$word")
    done < <(tuirunner completions bash --after -- "${words[@]}" 2>/dev/null)
}
complete -o default -F _tuirunner tuirunner
""",
    "zsh": r"""
#compdef tuirunner
_tuirunner() {
    local word about
    local -a found
    tuirunner completions zsh --after -- "${(@Q)words[2,CURRENT]}" 2>/dev/null |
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
_WAITING: tuple[State, ...] = ("scheduled", "queued", "blocked")
_FINAL: tuple[State, ...] = ("succeeded", "failed", "cancelled")
_STATES_TAKEN: dict[str, tuple[State, ...]] = {
    **dict.fromkeys(["priority", "front", "hold"], _WAITING),
    **dict.fromkeys(["retry", "discard"], _FINAL),
    **dict.fromkeys(["freeze", "thaw"], ("running",)),
    "cancel": ("running", *_WAITING),
    "release": ("blocked",),
}
_MOST_JOBS = 50


@Verb(
    "SHELL [WORD...]",
    Option("after", None, "Print what could complete the last WORD; the scripts call this"),
    examples="""
        source <(tuirunner completions bash)    # in ~/.bashrc, or with zsh in ~/.zshrc
        tuirunner completions fish > tuirunner.fish    # for ~/.config/fish/completions/
    """,
)
def completions(args: Arguments) -> int:
    """Print the completion script for `bash`, `zsh` or `fish`. It completes commands, options,
    projects, keys, schedules, runners and the ids of the jobs that a command can act on.
    """
    shell, *words = args.words
    if shell not in _SCRIPTS:
        raise BadInput(f"there are completions for {', '.join(_SCRIPTS)}, not for {shell!r}")
    if not args.flag("after"):
        print(_SCRIPTS[shell].strip())
        return 0
    *before, typed = words or [""]
    try:
        for word, about in _candidates(before, typed):
            if word.startswith(typed) and word == plain(word):
                print(f"{word}\t{about}")
    except TuirunnerError:
        return 1  # a half-typed line is often wrong, and an error would only garble the prompt
    return 0


def _candidates(before: list[str], typed: str) -> list[Candidate]:
    if before[-1:] == ["--home"]:
        return []
    name, rest = verbs.find(["--help", *before])
    if name not in verbs.VERBS:
        paths = {word: f"{name} {word}".strip() for word in verbs.below(name)}
        return [(word, verbs.VERBS.get(path, ("", ""))[1]) for word, path in paths.items()]

    verb = verbs.load(name)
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
        return _values(awaiting.value, name, home)
    if attached and spelling in options:
        found = _values(options[spelling].value, name, home)
        return [(f"{spelling}={word}", about) for word, about in found]
    if typed.startswith("-"):
        return [(f"--{option.name}", option.help) for option in verb.options]
    return _values(verb.word_at(position), name, home)


def _values(kind: str | None, verb: str, home: str | None) -> list[Candidate]:
    """Candidates for a word that the usage line calls `kind`."""
    if kind in _FIXED:
        return [(word, "") for word in _FIXED[kind]]
    if kind and "|" in kind:
        return [(word, "") for word in kind.split("|")]
    if kind not in ("PROJECT", "KEY", "RUNNER", "SCHEDULE", "ID", "SELECTION"):
        return []
    settings = load_settings({"home": home})
    if not settings.database_url and not os.path.isdir(settings.home):
        return []  # a Tab must not make a home
    with Queue(settings, read_only=True) as queue:
        if kind == "PROJECT":
            return [(project.name, "") for project in queue.status().projects]
        if kind == "KEY":
            return [(key.name, "") for key in queue.keys()]  # noqa: SIM118
        if kind == "RUNNER":
            return [(runner.name, runner.state) for runner in queue.runners()]
        if kind == "SCHEDULE":
            return [(each.spec.name, "") for each in queue.schedules()]
        jobs = queue.page(Selection(states=_STATES_TAKEN.get(verb, ())), limit=_MOST_JOBS)
        found = [(str(job.id), f"{job.state}: {title(job.spec)[:60]}") for job in jobs]
        return [*found, ("last", "the latest job that a person submitted")]
