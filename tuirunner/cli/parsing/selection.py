"""SELECTION: the ids, ranges and filters that say which jobs a verb is about."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuirunner.cli.output.progress import Meter
from tuirunner.cli.parsing.arguments import Arguments, Option
from tuirunner.client.base import Client
from tuirunner.jobspec.selection import is_a_name, parse_ids, parse_param
from tuirunner.jobspec.values import Choice, filled_word, label, labels, one_of
from tuirunner.model.errors import BadInput, NoSuchJob
from tuirunner.model.ids import Ids
from tuirunner.model.inheritance import from_locale
from tuirunner.model.selection import ALL, Selection
from tuirunner.model.states import CAUSES, STATES
from tuirunner.model.units import parse_duration

if TYPE_CHECKING:
    from tuirunner.client.reader import QueueReader

SELECTION_OPTIONS = (
    Option("all", None, "Every job", short="a"),
    Option("project", "PROJECT", "Jobs of this project, or of any given", short="p", repeats=True),
    Option("state", "STATE", f"Jobs in any of: {', '.join(STATES)}", short="s", repeats=True),
    Option("cause", "CAUSE", f"Jobs that ended for any of: {', '.join(CAUSES)}", repeats=True),
    Option("tag", "TAG", "Jobs with this tag, and with every other given", repeats=True),
    Option(
        "param",
        "PARAM=VALUE",
        "Jobs with this parameter; of several values for one name, any",
        repeats=True,
    ),
    Option("schedule", "SCHEDULE", "Runs of this schedule, or of any given", repeats=True),
    Option("runner", "RUNNER", "Jobs that run, or last ran, on any of these", repeats=True),
    Option("match", "TEXT", "Jobs with this text in their name or command, in either case"),
    Option("since", "DURATION", "Jobs submitted within this time"),
)


def selection_of(args: Arguments, words: list[str] | None = None) -> Selection:
    """What was selected. A verb whose SELECTION is optional gets every job by default."""
    words = args.words if words is None else words
    if words and args.flag("all"):
        raise args.misuse("give ids or --all, not both")
    projects = args.values("project", label)
    return named_by(words, projects)._replace(
        projects=projects,
        states=_among(args, "state", STATES),
        causes=_among(args, "cause", CAUSES),
        tags=sum(args.values("tag", _tags), ()),
        params=args.values("param", lambda text: parse_param(from_locale(text))),
        schedules=args.values("schedule", label),
        runners=args.values("runner", label),
        # An unset shell variable must not widen `cancel --match "$x"` to every job.
        match=args.value("match", filled_word),
        since=args.value("since", parse_duration),
    )


def named_by(words: Sequence[str], projects: Sequence[str] = ()) -> Selection:
    """A job's name is looked for in these projects, or else in the current one."""
    if not projects and any(map(is_a_name, " ".join(words).replace(",", " ").split())):
        from tuirunner.jobspec.jobs import defaults_here

        projects = [defaults_here().project]
    return parse_ids(words, projects)


def required_selection(args: Arguments, words: list[str] | None = None) -> Selection:
    selection = selection_of(args, words)
    if selection == ALL and not args.flag("all"):
        raise args.misuse(f"`{args.verb}` needs job ids, `last`, @GROUP, a name, a filter or --all")
    return selection


def search(queue: Client, selection: Selection) -> Ids:
    with Meter("Searching"):
        return queue.ids(selection)


def check_references(queue: "QueueReader", selection: Selection) -> None:
    """A page or a summary takes a group or a name that does not exist to have no jobs."""
    if selection.groups or selection.names:
        queue.jobs(Selection(groups=selection.groups, names=selection.names), limit=1)


def one_job(queue: "QueueReader", word: str) -> int:
    """Of several jobs that `last`, a group or a name stands for, it is the final one."""
    selection = named_by([word])
    named = (selection.ids or (), selection.groups, selection.names)
    if sum(map(len, named)) + selection.last != 1:
        raise BadInput(f"expected one job's id or name, or `last`, not {word!r}")
    for job in queue.page(selection, limit=1, order="newest"):
        return job.id
    queue.ids(selection)  # it names what is missing
    raise NoSuchJob(f"no job of {word} is left")


def _among(args: Arguments, name: str, known: Sequence[Choice]) -> tuple[Choice, ...]:
    """The values of an option that takes some of a few words."""
    given = sum(args.values(name, lambda text: tuple(map(one_of(known), text.split(",")))), ())
    return tuple(dict.fromkeys(given))


def _tags(text: str) -> tuple[str, ...]:
    """As `add --tag` reads them."""
    if not (tags := labels([text])):
        raise BadInput("is empty")
    return tags
