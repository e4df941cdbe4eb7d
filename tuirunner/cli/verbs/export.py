"""`export`: stored jobs as a job file."""

import sys

from tuirunner.cli.connection import open_queue
from tuirunner.cli.output.progress import Meter
from tuirunner.cli.parsing.arguments import Arguments, Verb
from tuirunner.cli.parsing.selection import SELECTION_OPTIONS, required_selection, search
from tuirunner.jobspec.export import export_jobs
from tuirunner.jobspec.jobfile import MAX_JOB_FILE, MAX_JOBS
from tuirunner.model.errors import Refused
from tuirunner.model.units import format_size


@Verb(
    "SELECTION",
    *SELECTION_OPTIONS,
    examples="""
        tuirunner export --state failed > again.toml
        tuirunner export last
    """,
)
def export(args: Arguments) -> int:
    """Print a TOML job file that submits the selected jobs again, with every field and the
    dependencies among them. The environment that a job inherited is never written.
    """
    selection = required_selection(args)
    with open_queue(args) as queue:
        if not (ids := search(queue, selection)):
            raise Refused("no job matches")
        if len(ids) > MAX_JOBS:
            raise Refused(f"a job file holds at most {MAX_JOBS:,} jobs: select fewer")
        with Meter("Reading") as meter:
            specs = list(meter.counting(queue.specs(ids), len(ids)))
    text = bytearray()
    with Meter("Writing") as meter:
        for piece in meter.counting(export_jobs(specs), len(specs)):
            text += piece.encode()  # TOML is UTF-8 whatever the locale
            if len(text) > MAX_JOB_FILE:
                raise Refused(f"a job file holds at most {format_size(MAX_JOB_FILE)}: select fewer")
    sys.stdout.buffer.write(text)
    return 0
