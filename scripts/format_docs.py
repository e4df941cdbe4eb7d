"""Rewrites the JSON Schema and the reference tables of the job-file and settings pages.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tuirunner.config import settings
from tuirunner.jobspec import (
    amounts,
    expansion,
    fields,
    files,
    graph,
    jobfile,
    jsonl,
    shell,
    values,
)
from tuirunner.jobspec.columns import MAX_COLUMNS
from tuirunner.jobspec.placeholders import FORMS
from tuirunner.jobspec.schema import job_file_schema
from tuirunner.jobspec.selection import MAX_FILTER, MAX_ID_DIGITS
from tuirunner.jobspec.tables import MAX_ROW
from tuirunner.model import calendar, calls, results, selection, spec, stored_input, units
from tuirunner.model.fields import Field
from tuirunner.present import result_table

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGES = ("job-files.md", "schedules.md", "settings.md")

FORM_MEANINGS = {
    "": "The value",
    ".": "Without its extension",
    "/": "Without its folder",
    "//": "Its folder",
    "/.": "Without folder or extension",
}
LIMITS = (
    ("A TOML job file", jobfile.MAX_JOB_FILE, "bytes"),
    ("Jobs that it makes", jobfile.MAX_JOBS, ""),
    ("Their commands and variables together", jobfile.MAX_JOBS_TEXT, "characters"),
    ("Schedules in it, or lines in a crontab", jobfile.MAX_SCHEDULES, ""),
    ("Dependencies by name in it", graph.MAX_DEPENDENCIES, ""),
    ("`config.toml`, a theme or a crontab", files.MAX_SMALL_FILE, "bytes"),
    ("Nesting in TOML", files.MAX_NESTING, "levels"),
    ("A line of JSON Lines", jsonl.MAX_LINE, "characters"),
    ("A shell line, a word, a variable or a value of `each`", values.MAX_WORD, "bytes"),
    ("A job's words together, or its variables", values.MAX_WORDS, "bytes"),
    ("Input that is stored with a job", stored_input.MAX_INPUT, "bytes"),
    ("Nesting in a shell line with placeholders", shell.MAX_DEPTH, "levels"),
    ("`name`, or the message of a cancel", values.MAX_NAME, "characters"),
    ("`project`, `key`, `unique`, a tag or a schedule's name", values.MAX_LABEL, "characters"),
    ("`tags`, `runs_on`, `env` or a crontab's variables", values.MAX_ITEMS, "items"),
    ("`needs` or `after`", fields.MAX_REFERENCES, "items"),
    ("`resources`", amounts.MAX_RESOURCES, "items"),
    ("A resource's name", amounts.MAX_RESOURCE_NAME, "characters"),
    ("`cpus`, `gpus` or the amount of a resource", amounts.MAX_AMOUNT, ""),
    ("`priority`, up or down", units.MAX_PRIORITY, ""),
    ("`retries`", spec.MAX_RETRIES, ""),
    ("`batch`", spec.MAX_BATCH, ""),
    ("Names in `matrix`", fields.MAX_MATRIX_NAMES, ""),
    ("Values for one of them", fields.MAX_MATRIX_VALUES, ""),
    ("Their combinations", expansion.MAX_COMBINATIONS, ""),
    ("A row of a table", MAX_ROW, "bytes"),
    ("Its columns", MAX_COLUMNS, ""),
    ("The line that is a job's result", results.MAX_RESULT, "bytes"),
    ("Nesting in it", results.MAX_RESULT_NESTING, "levels"),
    ("A call's `call_args`, `call_kwargs` or result, as JSON", calls.MAX_SIZE, "bytes"),
    ("Nesting in those", calls.MAX_DEPTH, "levels"),
    ("Columns of `results`, except in JSON", result_table.MAX_COLUMNS, ""),
    ("A duration", round(units.MAX_DURATION / 365 / 86400), "years"),
    ("The text of a number, duration, size or time", units.MAX_SPELLING, "characters"),
    ("`cron`", calendar.MAX_CRON, "characters"),
    ("A job id", MAX_ID_DIGITS, "digits"),
    ("A filter in the console", MAX_FILTER, "characters"),
    ("A selection's `match`", selection.MAX_MATCH, "characters"),
    ("Its projects", selection.MAX_PROJECTS, ""),
    ("Its parameters", selection.MAX_PARAMS, ""),
    ("Its tags", selection.MAX_TAGS, ""),
    ("`max_workers`, or any other limit on running jobs", settings.MAX_LIMIT, ""),
    ("Names in `project_limits` or `key_limits`", settings.MAX_NAMED_LIMITS, ""),
    ("`max_log` or `memory`", units.MAX_SIZE, "bytes"),
)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def field_table(listed: Iterable[Field]) -> str:
    rows = ((f"`{field.name}`", field.kind, field.help, field.default) for field in listed)
    return table(("Field", "Kind", "Meaning", "Default"), rows)


def tables() -> dict[str, str]:
    example = "photos/cat.large.jpg"
    return {
        "job fields": field_table(spec.JOB_FIELDS),
        "schedule fields": field_table(spec.SCHEDULE_FIELDS),
        "placeholders": table(
            ("Placeholder", "Stands for", "Example"),
            ((f"`{{{key}}}`", FORM_MEANINGS[key], f"`{FORMS[key](example)}`") for key in FORMS),
        ),
        "limits": table(
            ("Input", "At most"),
            ((what, f"{most:,} {unit}".strip()) for what, most, unit in LIMITS),
        ),
        "settings": table(
            ("Setting", "Meaning", "Default"),
            ((f"`{each.name}`", each.help, each.default) for each in settings.SETTINGS),
        ),
    }


def current() -> dict[Path, str]:
    """What each file should hold."""
    made = tables()
    texts = {DOCS / "job-file.schema.json": json.dumps(job_file_schema(), indent=2) + "\n"}
    for page in PAGES:
        texts[DOCS / page] = re.sub(
            r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end -->)",
            lambda block: f"{block[1]}\n{made[block[2]]}\n{block[3]}",
            (DOCS / page).read_text(encoding="utf-8"),
            flags=re.DOTALL,
        )
    return texts


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, encoding="utf-8")
