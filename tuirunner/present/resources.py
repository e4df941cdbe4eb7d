"""What runners have and what jobs hold of it, in words."""

from collections.abc import Iterator, Mapping, Sequence

from tuirunner.model.resources import Amounts, Request
from tuirunner.model.runner import Runner, Use
from tuirunner.model.units import format_size
from tuirunner.present.reasons import amount_of, why_short

_HEADINGS = {"cpus": "CPUs", "gpus": "GPUs"}


def offered(runners: Sequence[Runner]) -> dict[str, str]:
    """The resources that any of these runners has, each with its heading."""
    names = (name for runner in runners for name, use in runner.resources.items() if use.total)
    return {name: _HEADINGS.get(name, name) for name in names}


def use_text(runner: Runner, name: str) -> str:
    """Such as "2.5/16" or "12/64 GB"."""
    total, used = runner.resources.get(name, Use(0, 0))
    if not total:
        return ""
    if name != "memory":
        return f"{round(used, 2):g}/{round(total, 2):g}"
    whole = format_size(total)
    return f"{format_size(used).removesuffix(whole[-3:]) if used else 0}/{whole}"


def card_users(runner: Runner) -> Iterator[tuple[str, str]]:
    """Each card that is in use, and by whom."""
    for card, jobs in runner.cards.items():
        users = [f"job{'s' * (len(jobs) > 1)} {', '.join(map(str, jobs))}"] if jobs else []
        if users := users + ["another program"] * (card in runner.foreign_gpus):
            yield card, " and ".join(users)


def needs_text(needs: Amounts) -> str:
    return ", ".join(amount_of(name, amount) for name, amount in needs.items())


def too_big(jobs: Mapping[Request, str], runners: Sequence[Runner]) -> Iterator[str]:
    """A sentence for each request that none of the runners which serve it could ever fit. `jobs`
    gives what to call a job that makes it."""
    machines = [(runner, runner.machine(())) for runner in runners]
    for (shape, project, runs_on), job in jobs.items():
        found = [machine.too_big(shape) for at, machine in machines if at.serves(project, runs_on)]
        if found and None not in found:
            nearest = max(filter(None, found), key=lambda obstacle: obstacle.free)
            yield f"{job} {why_short(nearest)}"
