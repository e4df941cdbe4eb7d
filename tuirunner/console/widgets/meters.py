"""What the running jobs hold of the runners' CPUs, memory, GPUs and named resources."""

from collections.abc import Sequence

from tuirunner.console.lines import Line, Span, join, length, meter
from tuirunner.model.runner import Runner, Use
from tuirunner.present.resources import offered, use_text
from tuirunner.present.text import plain

_SHORT_NAMES = {"cpus": "cpu", "memory": "mem", "gpus": "gpu"}
_BARS = (16, 10, 6, 4)  # the longest that fits is taken


def are_asked_for(runners: Sequence[Runner]) -> bool:
    """Whether the meters say more than the count of busy workers does."""
    return any(
        runner.reserved_job
        or runner.cards
        or any(use.used > (name == "cpus") * runner.running for name, use in resources.items())
        for runner in runners
        if (resources := runner.resources)
    )


def meters(runners: Sequence[Runner], room: int) -> Line:
    """Of all the runners together."""
    if not runners:
        return []
    names = offered(runners)
    totals = {name: _sum([each.resources.get(name) for each in runners]) for name in names}
    together = runners[0]._replace(resources=totals)
    for bar in _BARS:
        line = join([_meter(together, name, bar) for name in names], Span("   "))
        if length(line) <= room:
            break
    return line


def _sum(uses: list[Use | None]) -> Use:
    known = list(filter(None, uses))
    return Use(sum(use.total for use in known), sum(use.used for use in known))


def _meter(runner: Runner, name: str, bar: int) -> Line:
    total, used = runner.resources[name]
    in_use, _, whole = use_text(runner, name).partition("/")
    return [
        Span(f"{_SHORT_NAMES.get(name) or plain(name)} ", "muted"),
        *meter([(min(used, total), "blocked" if used >= total else "running")], total, bar),
        Span(f" {in_use}", "bold"),
        Span(f"/{whole}", "muted"),
    ]
