"""The names and filters that say which schedules a verb is about."""

from tuirunner.cli.parsing.arguments import Arguments, Option
from tuirunner.client.schedules import Scheduler
from tuirunner.jobspec.faults import suggestion
from tuirunner.jobspec.values import label, name
from tuirunner.model.errors import Refused

SCHEDULE_OPTIONS = (
    Option("all", None, "Every schedule", short="a"),
    Option("project", "PROJECT", "Those of this project, or of any given", short="p", repeats=True),
    Option("source", "SOURCE", "Those that came from this source, as `schedule show` names it"),
)


def selected_schedules(args: Arguments, queue: Scheduler) -> list[str]:
    """The names of those for which all that was given holds. With nothing given, all of them."""
    if args.words and args.flag("all"):
        raise args.misuse("give names or --all, not both")
    projects, wanted_source = args.values("project", label), args.value("source", name)
    known = {spec.name: (source, spec.job.project) for source, spec in queue.schedule_sources()}
    names = [label(word) if word.strip() else word for word in args.words]
    for each in names:
        if each not in known:
            raise Refused(f"there is no schedule {each!r}{suggestion(each, known)}")
    return [
        each
        for each in dict.fromkeys(names or known)
        for source, project in [known[each]]
        if wanted_source in (None, source) and project in (projects or [project])
    ]


def required_schedules(args: Arguments, queue: Scheduler) -> list[str]:
    if not (args.words or any(args.flag(option.name) for option in SCHEDULE_OPTIONS)):
        raise args.misuse(f"`{args.verb}` needs schedules' names, --project, --source or --all")
    return selected_schedules(args, queue)
