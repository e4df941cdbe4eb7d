"""Jobs that are all up to date, from a cold start to the last verdict, beside Snakemake and make.

Each job copies one small file. A tool has its own copy of the files, and no server is running.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import WORKERS, Figure, interleaved, run, scratch, seconds
from benchmarks.peers import PYTHON, has_module, works

_JOB_FILE = """
[[job]]
each = {names}
command = "cp in/{{}} out/{{}}"
inputs = ["in/{{}}"]
outputs = ["out/{{}}"]
"""
_SNAKEFILE = """
rule all:
    input: expand("out/{{name}}", name={names})
rule copy:
    input: "in/{{name}}"
    output: "out/{{name}}"
    shell: "cp {{input}} {{output}}"
"""
_MAKEFILE = """
all: $(patsubst in/%,out/%,$(wildcard in/*))
out/%: in/%
\tcp $< $@
"""


def _project(folder: Path, names: list[str], file: str, text: str, *, built: bool) -> str:
    for part in ("in", "out"):
        (folder / part).mkdir(parents=True)
        for name in names if built or part == "in" else ():
            (folder / part / name).write_text(name)
    (folder / file).write_text(text.format(names=names))
    return str(folder / file)


def measure(quick: bool) -> Iterator[Figure]:
    count = 100 if quick else 10_000
    names = [f"{number}.txt" for number in range(count)]
    with scratch() as store, scratch() as files:
        top = Path(files.home)
        job_file = _project(top / "ours", names, "jobs.toml", _JOB_FILE, built=False)
        tools: dict[str, Callable[[], None]] = {
            "ours": partial(store.run, "run", f"-j{WORKERS}", job_file)
        }
        # The peers go by times, so their outputs are simply written. That spares Snakemake the time
        # of running the jobs, and the reading of the metadata that it would have kept of them.
        if has_module("snakemake"):
            snakefile = _project(top / "snakemake", names, "Snakefile", _SNAKEFILE, built=True)
            argv = [PYTHON, "-m", "snakemake", f"-c{WORKERS}", "-s", snakefile]
            environ = os.environ | {"XDG_CACHE_HOME": files.home}
            tools["Snakemake"] = partial(run, [*argv, "-d", str(top / "snakemake")], env=environ)
        else:
            print("| not installed: Snakemake | | | |")
        if works("make", "--version"):
            _project(top / "make", names, "Makefile", _MAKEFILE, built=True)
            tools["make"] = partial(run, ["make", f"-j{WORKERS}", "-C", str(top / "make")])
        tools["ours"]()
        cases = {name: partial(seconds, tool) for name, tool in tools.items()}
        took = interleaved(cases, 1 if quick else 3)
        with store.connect() as queue:
            started = sum(job.attempt for job in queue.jobs())
    yield Figure(f"{count:,} jobs that are up to date", ours := took.pop("ours"), "s")
    yield Figure("jobs that ran again", started - count, at_most=0)
    for name, theirs in took.items():
        target = 2 if name == "Snakemake" else None
        yield Figure(f"speed, to {name}", theirs / ours, "x", target, note=f"{theirs:.2f} s")
