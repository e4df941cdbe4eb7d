"""Run the benchmarks and print each figure as a row of a Markdown table."""

import argparse
import compileall
import importlib
import json
import os

import tuirunner
from benchmarks.harness import Figure

SUITES = (
    "rate",
    "latency",
    "schedules",
    "scale",
    "resources",
    "groups",
    "python",
    "calls",
    "console",
    "cluster",
    "network",
    "capacity",
    "pipeline",
    "wide",
)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(figure: Figure) -> str:
    bounds = {"at least": figure.at_least, "at most": figure.at_most}
    target = " ".join(f"{word} {_number(at)}" for word, at in bounds.items() if at is not None)
    verdict = "" if figure.met else " **missed**"
    value = f"{_number(figure.value)} {figure.unit}".strip()
    return f"| {figure.name} | {value}{verdict} | {target} | {figure.note} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that they run")
    parser.add_argument("--json", metavar="FILE", help="also append the figures as JSON Lines")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    # As an installation does; otherwise a checkout may compile its modules at every start.
    compileall.compile_dir(os.path.dirname(tuirunner.__file__), quiet=1)
    os.environ["SHELL"] = "/bin/sh"
    for name in [name for name in os.environ if name.startswith("TUIRUNNER_")]:
        del os.environ[name]
    for suite in args.suites or SUITES:
        print(f"\n## {suite}\n\n| What | Measured | Target | Notes |\n|---|---|---|---|")
        for figure in importlib.import_module(f"benchmarks.{suite}").measure(args.quick):
            print(row(figure), flush=True)
            if args.json:
                with open(args.json, "a") as file:
                    print(json.dumps({"suite": suite, **figure._asdict()}), file=file)


main()
