"""What a verb takes, and reading it from the command line.

A verb's options are plain data, from which its help, its completions and the manual are made too.
argparse is not used: to import it and build one parser takes a quarter of a bare interpreter's
start, and it cannot both mix options with ids and leave a command's own options alone.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from tuirunner.jobspec.faults import nearest
from tuirunner.model.errors import BadInput
from tuirunner.model.units import parse_integer

T = TypeVar("T")


class Option:
    """`--name VALUE`, or a switch if it has no `value`."""

    __slots__ = ("help", "name", "repeats", "spellings", "value")

    def __init__(
        self,
        name: str,
        value: str | None,
        text: str,
        *,
        short: str = "",
        also: str = "",
        repeats: bool = False,
    ) -> None:
        self.name = name
        self.value = value
        self.help = text
        self.repeats = repeats
        self.spellings = [
            each for each in (f"-{short}", f"--{name}", f"--{also}") if each.strip("-")
        ]


HOME = Option("home", "DIR", "The folder of the store, the logs and config.toml")
HELP = Option("help", None, "Show this help", short="h")
DRY_RUN = Option("dry-run", None, "Say what would happen, and change nothing", short="n")
JSON = Option("json", None, "Print JSON")


class Verb:
    """A decorator that makes a function a verb. Its docstring opens the verb's help.

    `takes` names the words that are not options, as a usage line does: `ID`, `[FILE...]`, `LEVEL
    SELECTION`. Their number is checked, and options end at the first word of a `COMMAND...`.
    `lacks` gives the reason for each option that a person might expect of it in vain. A verb that
    takes a job's fields names its `common` options, and its help lists the rest by topic.
    """

    run: Callable[["Arguments"], int]

    def __init__(
        self,
        takes: str = "",
        *options: Option,
        examples: str,
        lacks: Mapping[str, str] | None = None,
        common: str = "",
    ) -> None:
        self.common = common.split()
        self.lacks = lacks or {}
        self.takes = takes.split()
        self.options = (*options, HOME, HELP)
        self.examples = [line.strip() for line in examples.strip().splitlines()]

    def __call__(self, run: Callable[["Arguments"], int]) -> "Verb":
        self.run = run
        return self

    def word_at(self, position: int) -> str | None:
        """What the word at this position is called, or None if there is room for none."""
        if not self.takes:
            return None
        called = self.takes[min(position, len(self.takes) - 1)]
        if position >= len(self.takes) and "..." not in called and "SELECTION" not in called:
            return None
        return called.strip("[].")


class Arguments:
    """What was typed after a verb."""

    def __init__(self, verb: str) -> None:
        self.verb = verb
        self.words: list[str] = []
        self.given: dict[str, list[str]] = {}

    def flag(self, name: str) -> bool:
        return name in self.given

    def texts(self, name: str) -> list[str]:
        return self.given.get(name, [])

    def text(self, name: str) -> str | None:
        return self.given[name][0] if name in self.given else None

    def values(self, name: str, read: Callable[[str], T]) -> tuple[T, ...]:
        try:
            return tuple(map(read, self.texts(name)))
        except BadInput as error:
            raise BadInput(f"--{name}: {error}") from None

    def value(self, name: str, read: Callable[[str], T]) -> T | None:
        return next(iter(self.values(name, read)), None)

    def at_most_one(self, *names: str) -> None:
        if len(clash := [name for name in names if name in self.given]) > 1:
            raise self.misuse(f"--{clash[0]} and --{clash[1]} do not go together")

    def misuse(self, fault: str) -> BadInput:
        return BadInput(f"{fault}\n`tuirunner {self.verb} --help` has examples.")


def parse(name: str, verb: Verb, words: list[str]) -> Arguments:
    args = Arguments(name)
    options = {spelling: option for option in verb.options for spelling in option.spellings}
    rest = iter(words)
    for word in rest:
        if word == "--":
            args.words += rest
        # No command begins with a dash, so xargs's `-0` in its place is not a negative number.
        elif is_option(word) or (word == "-0" and verb.word_at(len(args.words)) == "COMMAND"):
            if why := verb.lacks.get(spelling := word.partition("=")[0]):
                raise args.misuse(f"`{name}` has no option {spelling}: {why}")
            _read_option(args, options, word, rest)
            if args.flag("help"):
                return args
        else:
            args.words.append(word)
            if verb.word_at(len(args.words) - 1) == "COMMAND":
                args.words += rest

    for position, word in enumerate(args.words):
        if verb.word_at(position) is None:
            raise args.misuse(f"`{name}` did not expect {word!r}")
    for called in verb.takes[len(args.words) :]:
        # A selection may be made of options alone, so its verb checks it.
        if not called.startswith("[") and called != "SELECTION":
            raise args.misuse(f"`{name}` needs {called.strip('.')}")
    return args


def is_option(word: str) -> bool:
    """Whether it starts with a dash, unless it is `-` for standard input or a negative number."""
    return word.startswith("-") and word != "-" and not word[1].isdigit()


def _read_option(
    args: Arguments, options: dict[str, Option], word: str, rest: Iterable[str]
) -> None:
    if word.startswith("--"):
        spelling, attached, value = word.partition("=")
    else:
        # Switches may be run together, as in -nw.
        while word[2:3].isalpha() and (switch := options.get(word[:2])) and not switch.value:
            args.given[switch.name] = [""]
            word = f"-{word[2:]}"
        spelling, attached, value = word[:2], word[2:], word[2:].removeprefix("=")
    if (option := options.get(spelling)) is None:
        raise _unknown_option(args, options, spelling)
    if option.value is None:
        if attached:
            raise args.misuse(f"{spelling} takes no value")
    elif not attached:
        following = next(iter(rest), None)
        # An option is never taken as a value. In `--name $unset --hold`, that would start a job
        # that was meant to be held.
        if following is None or following == "--" or following.partition("=")[0] in options:
            raise args.misuse(f"{spelling} needs a value: {spelling} {option.value}")
        value = following
    if option.value and option.name in args.given and not option.repeats:
        raise args.misuse(f"--{option.name} is given twice")
    args.given.setdefault(option.name, []).append(value)


def _unknown_option(args: Arguments, options: Iterable[str], spelling: str) -> BadInput:
    from tuirunner.cli.parsing import peers

    hint = ""
    if advice := peers.for_option(args.verb, spelling):
        hint = f": {advice}"
    elif near := nearest(spelling.lower(), options):
        hint = f"; did you mean {near}?"
    return args.misuse(f"`{args.verb}` has no option {spelling}{hint}")


def whole_number(text: str, least: int = 1) -> int:
    return parse_integer(text, least, 10**12)
