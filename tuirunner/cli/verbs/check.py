"""`check`: job files and the configuration, looked over."""

import os
from contextlib import closing

from tuirunner.cli.connection import settings_of
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.config.addresses import address_problems
from tuirunner.jobspec.schema import job_file_schema
from tuirunner.jobspec.sources import from_file
from tuirunner.model.errors import BadInput
from tuirunner.present.json_views import print_json
from tuirunner.present.text import counted


@Verb(
    "[FILE...]",
    Option("schema", None, "Print the JSON Schema of job files, for editors"),
    examples="""
        tuirunner check jobs.toml
        tuirunner check    # only the configuration
        tuirunner check --schema > tuirunner.schema.json
    """,
)
def check(args: Arguments) -> int:
    """Check the configuration and these job files, and store nothing. Each fault is named by its
    file, job and key, and the status is then 2.
    """
    if args.flag("schema"):
        if args.words:
            raise args.misuse("--schema takes no file")
        print_json(job_file_schema())
        return 0
    faults = []
    for path in [None, *args.words]:
        try:
            say(_check_configuration(args) if path is None else _check_file(path), "green")
        except BadInput as error:
            faults.append(str(error))
    if faults:
        raise BadInput("\n".join(faults))
    return 0


def _check_configuration(args: Arguments) -> str:
    settings = settings_of(args)
    if problems := [f"{name}: {problem}" for name, problem in address_problems(settings)]:
        raise BadInput("\n".join(problems))
    path = os.path.join(settings.config_dir, "config.toml")
    return f"{path}: {'ok' if os.path.exists(path) else 'not there, so the defaults hold'}"


def _check_file(path: str) -> str:
    with closing(from_file(path, {})) as source:
        found = [counted(sum(spec is not None for spec in source.jobs))]
    if source.schedules:
        found.append(counted(len(source.schedules), "schedule"))
    return f"{path}: ok, {' and '.join(found)}"
