"""Whatever a parser is given, it gives a sound value or a refusal that is safe to show."""

import contextlib
import io
import json
import re
import subprocess
import unicodedata

import pytest
import tomli_w
from hypothesis import example, given
from hypothesis import strategies as st

from tuirunner.config.settings import SETTINGS
from tuirunner.jobspec import fields
from tuirunner.jobspec.files import parse_toml
from tuirunner.jobspec.jobfile import read_job_file
from tuirunner.jobspec.jobs import read_job
from tuirunner.jobspec.jsonl import read_jsonl
from tuirunner.jobspec.schedule_files import read_schedule_file
from tuirunner.jobspec.selection import parse_filter, parse_ids
from tuirunner.jobspec.times import LATEST, parse_time
from tuirunner.model.calendar import latest_due, next_due, parse_cron
from tuirunner.model.errors import BadInput
from tuirunner.model.ids import Ids
from tuirunner.model.spec import OF_JOB, OF_SCHEDULE, JobSpec, ScheduleSpec
from tuirunner.model.units import MAX_DURATION, format_duration, parse_duration
from tuirunner.present.text import fit, plain, terminal_line, width


def made_of(*pieces):
    """Text that is near enough to a grammar to get past its first check."""
    piece = st.sampled_from(pieces) | st.integers(0, 70).map(str) | st.characters()
    return st.lists(st.sampled_from(pieces) | piece, max_size=12).map("".join)


ANY_VALUE = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.dates()
    | st.times()
    | st.datetimes()
    | made_of("=", ",", "-", "'", "\0", "\udc80", "\ud800", "hex"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.just("hex") | st.text(), inner, max_size=3)
    ),
    max_leaves=5,
)
CONTROLS = made_of(*"\x1b\x1b\x1b[]P\\m;\r\n\b\t\x07\x9b\x9d\x9c\u202e日", "\x1b[", "\x1b[31m")
PARSERS = [parser for name, parser in fields.PARSERS.items() if name != "timezone"]
PARSERS += [setting.parser for setting in SETTINGS]


@contextlib.contextmanager
def or_refused(lines=False):
    try:
        yield
    except BadInput as error:
        message = str(error)
    else:
        return
    for line in message.split("\n") if lines else [message]:
        assert line.isprintable()
        assert 0 < len(line) < 1500


@given(ANY_VALUE)
def test_fields_and_settings(value):
    for parse in PARSERS:
        with or_refused():
            parse(value)


@given(made_of(*"smhdw.:, -+eptP", "ms", "min", " and ", "inf", "9" * 30))
def test_durations(text):
    with or_refused():
        assert 0 <= parse_duration(text) <= MAX_DURATION


@given(st.floats(0, MAX_DURATION))
def test_a_shown_duration_reads_back_nearly_the_same(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.001)


@given(made_of(*":-/.+ Tz@", "2030-01-", "0001", "9999-12-31", "pm", "mon", "jan", "in ", "12:30"))
def test_times(text):
    with or_refused():
        assert 0 <= parse_time(text) < LATEST


@given(
    st.lists(
        st.just("*") | st.from_regex(r"[0-7*L]([-/#,][0-9L]){0,2}", fullmatch=True),
        min_size=5,
        max_size=5,
    )
)
def test_an_accepted_cron_expression_falls_due(fields):
    with or_refused():
        spec = ScheduleSpec("s", JobSpec("x"), parse_cron(" ".join(fields)), timezone="Asia/Beirut")
        assert latest_due(spec, 2e9, 0) <= 2e9 < next_due(spec, 2e9, 0)


@given(made_of(*'-, #"', "last", "..", "state:", "id:", "since:", "tag:", "fa", "9" * 19))
def test_selections(text):
    with or_refused():
        selection = parse_ids([text])
        assert selection.last or selection.ids or selection.groups
    with or_refused():
        parse_filter(text)


@given(st.lists(st.integers(1, 30), min_size=1))
def test_printed_ids_read_back(ids):
    assert list(parse_ids([str(Ids(ids))]).ids) == ids


@given(made_of(*"ab=, \n-", "a=1", "b=2"))
def test_limits(text):
    (setting,) = (setting for setting in SETTINGS if setting.name == "project_limits")
    with or_refused():
        limits = setting.parser(text)
        assert len(limits) == text.count(",") + 1
        assert all(name and limit >= 1 for name, limit in limits.items())


@given(made_of(*"[]{}\"'\\.=#\n a", '"""', "'''", "a = "))
def test_toml(text):
    with or_refused():
        assert isinstance(parse_toml(text, "file"), dict)


PLAUSIBLE = st.sampled_from(
    ["a", "b {}", "{x}", "", "1h", "@daily", "skip", "x=1,2", 0, 2, True, ["a"], [1], {"x": "y"}]
)


def tables(fields):
    """Of real keys, with values that are right for some of them."""
    others = st.dictionaries(st.sampled_from(sorted(fields)), PLAUSIBLE, max_size=3)
    return others.map(lambda table: {"command": "echo"} | table)


@given(
    st.lists(tables(OF_JOB), max_size=3), st.lists(tables(OF_SCHEDULE), max_size=1), tables(OF_JOB)
)
def test_job_files(write, jobs, schedules, defaults):
    path = write(tomli_w.dumps({"defaults": defaults, "job": jobs, "schedule": schedules}))
    with or_refused(lines=True):
        found = read_job_file(path)
        assert len(found.schedules) == len(schedules)
        assert all(job.command for job in found.jobs)


@given(tables(OF_JOB.keys() - {"needs", "after"}), st.sampled_from([None, *OF_JOB]))
@example({"command": "echo"}, "timeout")
def test_a_json_line_means_what_its_fields_do_alone_however_often_it_comes(fields, null):
    fields |= {null: None} if null else {}
    line = json.dumps(fields).encode() + b"\n"
    stream = read_jsonl(io.BytesIO(line * 2), "-", JobSpec(""))
    try:
        expected = list(read_job(fields, JobSpec("")))
    except BadInput as error:
        with pytest.raises(BadInput, match=re.escape(f"line 1: {error}")):
            list(stream)
    else:
        assert list(stream) == expected * 2


@given(made_of(*'{}[]":,\\\n\r', '{"command":', '"x"', "\\ud800", "\ufeff", "\udcff"))
def test_json_lines(text):
    data = io.BytesIO(text.encode(errors="surrogatepass"))
    with or_refused():
        assert all(job.command for job in read_jsonl(data, "-", JobSpec("")))


@given(
    made_of(*"*%\\=\"'# \n", "* * * * * ", "@daily ", "A=", "SHELL=", "HOME=", "CRON_TZ=", "cd ")
)
def test_crontabs(write, text):
    with or_refused():
        crontab = read_schedule_file(write(text.encode(errors="surrogatepass"), "crontab"))
        assert all(each.job.command and each.cron for each in crontab.schedules.specs)
        assert all(refusal.isprintable() for refusal in crontab.refused)


@given(made_of(*"{}'\"\\$()`#;\n <[", "{}", "{.}", "{#}", "$(", "<<", "sh -c "), st.integers(1, 2))
def test_placeholders_in_any_line(line, batch):
    with or_refused():
        jobs = list(read_job({"command": line, "each": ["VALUE"] * 2, "batch": batch}, JobSpec("")))
        assert len(jobs) == 2 // batch
        assert "VALUE" in jobs[0].args
        assert "VALUE" not in jobs[0].command


VALUE = "$(echo ran)  '\"*"


def joined(pieces, form="{}"):
    """Pieces of a shell word, each its text and what it expands to (None: it must be refused)."""

    def join(chosen):
        texts, meanings = zip(*chosen, strict=True)
        return form.format("".join(texts)), None if None in meanings else "".join(meanings)

    return st.lists(pieces, min_size=1, max_size=3).map(join)


def words_around(inner):
    commands = ("$(printf %s {})", "$(: '\"' \\); printf %s {} # '\n)", "$( (printf %s {}) )")
    substitution = st.one_of([joined(inner, form) for form in commands])
    quoted = st.sampled_from([("'", "'"), ('\\"', '"'), (" #)", " #)"), ("{}", VALUE)])
    return joined(inner) | joined(substitution | quoted, '"{}"')


BARE = [("{}", VALUE), ("x#", "x#"), ("\\'", "'"), ("'\"\\'", '"\\'), ("'{}'", None)]


@given(st.recursive(st.sampled_from(BARE), words_around, max_leaves=8))
def test_a_placeholder_gives_its_value_whole_or_is_refused(word):
    text, meaning = word
    fields = {"command": f": {{}}; printf %s {text}", "each": [VALUE]}
    if meaning is None:
        with pytest.raises(BadInput, match="inside single quotes"):
            read_job(fields, JobSpec(""))
    else:
        (job,) = read_job(fields, JobSpec(""))
        assert subprocess.check_output(job.argv(), text=True) == meaning


def is_safe(text):
    return not any(unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in text)


@given(CONTROLS)
def test_plain_text_has_no_controls(text):
    assert is_safe(plain(text))
    assert plain(plain(text)) == plain(text)


@given(CONTROLS.map(lambda text: text.encode(errors="surrogatepass")) | st.binary())
def test_output_has_no_controls_but_colour(data):
    line = terminal_line(data)
    assert is_safe(re.sub(r"\x1b\[[0-9;:]*m", "", line))
    assert terminal_line(line.encode()) == line


@given(made_of("日", "e\u0301", "👩‍💻", "❤️", " "), st.integers(0, 12))
def test_fitted_text_has_the_width_asked_for(text, cells):
    assert width(fit(plain(text), cells)) == cells
