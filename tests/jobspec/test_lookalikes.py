"""Braces that look like a placeholder are refused, and those of other languages pass."""

import shlex
import subprocess

import pytest

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobs import read_job
from tuirunner.model.spec import JobSpec

LOOKALIKES = {
    **dict.fromkeys(("{1}", "{2}.out", "out{2}", "{1.}", "{2/.}", "{-1}"), "write {} for the"),
    **dict.fromkeys(("{=s/a/b/=}", "{1=uq=}", "{..}", "{+.}", "{##}", "{%.txt}"), "cut the value"),
    **dict.fromkeys(("{seeed}", "--seed={Seed}", "me@{sed}"), "did you mean {seed}"),
    "{seed:03d}": "v={seed};",
    "{epochs}": "give the name its values",
    "{%}": "TUIRUNNER_SLOT",
}


def job(command, **fields):
    given = {"command": command, "each": ["a"], "matrix": ["seed=1"], "key": "{seed}", **fields}
    (spec,) = read_job(given, JobSpec(""))
    return spec


@pytest.mark.parametrize(("word", "advice"), LOOKALIKES.items())
def test_a_lookalike_is_refused_wherever_placeholders_work(word, advice):
    places = [{"command": line} for line in (f"x {word}", f'x "{word}"', f"x > {word}")]
    places += [{"command": ["x", word]}, {"env": {"A": word}}]
    places += [{name: word} for name in ("name", "project", "unique", "cwd", "tags", "runs_on")]
    for place in places:
        with pytest.raises(FieldError, match="is not a placeholder") as refusal:
            job(**{"command": "x"} | place)
        assert advice in refusal.value.problem
        assert refusal.value.field in place


@pytest.mark.parametrize(
    "command",
    [
        *("cp {} '{2}.out'", "sh -c 'echo {1}'", "echo '{seeed}'", "echo {= s/a/b/ =}"),
        *("cat <<END\n{2}\nEND\nls {}", "echo $(cat {2})", "grep {1} {2}", ["x", "{=", "uq", "=}"]),
    ],
)
def test_quotes_do_not_hide_one(command):
    with pytest.raises(FieldError, match="is not a placeholder"):
        job(command)


@pytest.mark.parametrize(
    "line",
    [
        *("awk '{print}'", "awk '{print $1}'", "echo a{1,2} {1..3} {,.bak}", "jq '{name}'"),
        *("echo ${var} ${1} ${x%.*}", "grep -E 'x{2}'", "prog '[0-9]{4}-(a|b){2}'"),
        *("git show HEAD@{1} @{u} v1^{commit}", "curl -w %{http_code}", "docker ps -f {{Name}}"),
        """python -c 'print("{0} {1:>5} {x}".format(1, 2, x=3))'""",
        """python -c 'print(f"{name} {n:.2f}")'""",
        *("""curl -d '{"a": {"b": 1}}'""", "sed -n '/a/{p}'", "perl -ne 'print $h{key}'"),
    ],
)
def test_the_braces_of_other_languages_pass(line):
    assert job(line).command == line + ' "${1}"'
    assert job(shlex.split(line)).command == (*shlex.split(line), "a")


def test_the_ways_to_keep_one_as_text_work():
    spec = job(r"echo \{2\} 'x{2}' $A {} # {3}", env={"A": "{two}"}, matrix=["seed=1", "two={2}"])
    assert subprocess.check_output(spec.argv(), env=dict(spec.env)) == b"{2} x{2} {2} a\n"


def test_a_job_may_wait_for_a_name_with_another_jobs_placeholders():
    assert job("x", needs=["build-{arch}"]).needs == ("build-{arch}",)
