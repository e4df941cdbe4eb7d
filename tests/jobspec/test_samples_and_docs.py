import io
import json
import os
import re
import runpy
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest

from tuirunner.config.bundled import bundled
from tuirunner.config.settings import load_settings
from tuirunner.jobspec.export import export_jobs
from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobfile import read_job_file
from tuirunner.jobspec.jobs import read_job
from tuirunner.jobspec.jsonl import read_jsonl
from tuirunner.jobspec.schedule_files import read_schedule_file
from tuirunner.jobspec.times import parse_time
from tuirunner.model.spec import JobSpec
from tuirunner.model.units import parse_duration

ROOT = Path(__file__).parents[2]
SAMPLES = Path(bundled("sample_jobs"))
SCHEMA = json.loads((ROOT / "docs/job-file.schema.json").read_text())
JOB_FILES = (ROOT / "docs/job-files.md").read_text()


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    assert found
    return found


def quoted_in(row):
    return re.findall("`(.*?)`", row)


def test_the_schema_and_the_tables_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/format_docs.py"))["current"]().items():
        assert path.read_text() == text, "run scripts/format_docs.py"


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_a_sample_and_its_export_fit_the_schema(path):
    jsonschema.validate(tomllib.loads(path.read_text()), SCHEMA)
    exported = "".join(export_jobs(enumerate(read_job_file(path).jobs, 1)))
    jsonschema.validate(tomllib.loads(exported), SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "[[jobs]]",
        "[[job]]\ncomand = 'x'",
        "[[job]]\npriority = 'urgent'",
        "[[job]]\ndelay = 1\nat = '9:00'",
        "[[schedule]]\ncommand = 'x'",
    ],
)
def test_the_schema_finds_faults(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(text), SCHEMA)


def test_the_other_samples_run():
    with (SAMPLES / "reports.jsonl").open("rb") as file:
        jobs = list(read_jsonl(file, "reports.jsonl", JobSpec("")))
    schedules = read_schedule_file(str(SAMPLES / "crontab")).whole().specs
    outputs = [
        subprocess.check_output(
            job.argv(), env=os.environ | dict(job.env), input=job.stdin and job.stdin.data
        ).decode()
        for job in jobs + [schedule.job for schedule in schedules]
    ]
    assert outputs[3:5] == ["visitors to south\n", "sent to the team\n"]
    assert outputs[-1] == "apples\npears\n"


def test_the_examples_of_files_are_valid(write, tmp_path):
    for text in examples(JOB_FILES, "toml"):
        assert read_job_file(write(text)).jobs
        jsonschema.validate(tomllib.loads(text), SCHEMA)
    for text in examples(JOB_FILES, "jsonl"):
        jobs = read_jsonl(io.BytesIO(text.encode()), "example", JobSpec(""))
        assert len(list(jobs)) == text.count("\n")
    for text in examples((ROOT / "docs/settings.md").read_text(), "toml"):
        write(text, "config.toml")
        assert load_settings({"home": tmp_path}, {}).configured == tomllib.loads(text).keys()


def test_the_spellings_of_durations_and_times_are_taken():
    rows = re.findall(r"^\| (Duration|Time).*", JOB_FILES, re.MULTILINE)
    assert len(rows) == 5
    for row in re.finditer(r"^\| (Duration|Time).*", JOB_FILES, re.MULTILINE):
        parse = parse_duration if row[1] == "Duration" else parse_time
        assert all(parse(spelled) > 0 for spelled in quoted_in(row[0]))


def test_the_table_of_refused_lines_is_true():
    rows = JOB_FILES.partition("| Refused | Write |\n|---|---|\n")[2].partition("\n\n")[0]
    for row in rows.split("\n"):
        refused, works = quoted_in(row)
        with pytest.raises(FieldError):
            read_job({"command": refused, "each": ["a"]}, JobSpec(""))
        assert next(read_job({"command": works, "each": ["a"]}, JobSpec(""))).args == ("a",)
