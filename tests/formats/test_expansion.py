import os
import shutil
import subprocess
from itertools import count, islice

import pytest

from tuirunner.formats.faults import FieldError
from tuirunner.formats.jobs import read_job, read_jobs
from tuirunner.formats.text import command_text
from tuirunner.model.spec import JobSpec

DEFAULTS = JobSpec("", cwd="/")
PRINT = r"printf '%s\0'"
AWKWARD = ["a b", "it's", '"', "$(echo run)", "`echo run`", "-n", "--help", "*", "{}", "a\nb", "\\"]
AWKWARD += ["", " ", "; exit 9", "$1", "caf\udce9", "日本", "!!", "~"]
PATHS = ["a/b.c/d.e.f", ".bashrc", "a/.b", "a/", "/", "/a", "a//b/", "a.", "./x.y", "a.b/c", ".."]
PATHS += ["a/b//c.d", "//a", "a/b.c/", "a b/c d.e f", "-x.y", "日本/語.txt", "...", "//", "a"]


def installed(program):
    reason = f"{program} is not installed"
    return pytest.mark.skipif(not shutil.which(program), reason=reason)


SHELLS = [pytest.param(name, marks=installed(name)) for name in ("sh", "bash", "zsh", "fish")]


def expand(command, **fields):
    return list(read_job({"command": command, **fields}, DEFAULTS))


def typed(command, **fields):
    return [command_text(spec) for spec in expand(command, **fields)]


@pytest.fixture
def printed(tmp_path):
    """Runs commands, and gives the words that they printed."""
    environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}

    def run(commands):
        argvs = (each.argv() if isinstance(each, JobSpec) else each for each in commands)
        output = b"".join(subprocess.check_output(argv, env=environ) for argv in argvs)
        return os.fsdecode(output).split("\0")[:-1]

    return run


@pytest.mark.parametrize("shell", SHELLS)
def test_each_value_arrives_exactly(printed, shell):
    assert printed(expand(PRINT, each=AWKWARD, shell=shell)) == AWKWARD
    assert printed(expand(PRINT, each=AWKWARD, batch=12, shell=shell)) == AWKWARD
    jobs = expand(PRINT + " '<'{}'>' {x}", each=AWKWARD, batch=99, matrix=["x=$y z"], shell=shell)
    assert printed(jobs) == [f"<{value}>" for value in AWKWARD] + ["$y z"]


def test_each_value_arrives_exactly_in_an_argv(printed):
    assert printed(expand(["printf", r"%s\0"], each=AWKWARD)) == AWKWARD


@installed("parallel")
@pytest.mark.parametrize("batch", [1, 3])
def test_placeholders_mean_what_they_do_in_gnu_parallel(printed, batch):
    words = ["{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "pre{/.}-{.}post"]
    line = " ".join([PRINT, *words])
    options = ["--will-cite", "--keep-order", *([f"-Xn{batch}", "-j1"] if batch > 1 else [])]
    paths = PATHS if batch == 1 else [path for path in PATHS if path[0].isalpha()]
    expected = printed([["parallel", *options, line, ":::", *paths]])
    assert len(expected) > 6 * len(paths)
    assert printed(expand(line, each=paths, batch=batch)) == expected
    assert printed(expand(["printf", r"%s\0", *words], each=paths, batch=batch)) == expected


@pytest.mark.parametrize(
    ("line", "output"),
    [
        (f'{PRINT} "$(printf %s {{}})"', ["a  b"]),
        (f'v=`printf %s {{}}`; {PRINT} "$v"', ["a  b"]),
        (f"# don't {{}}\n{PRINT} {{}} # it's {{}}", ["a  b"]),
        (f'{PRINT} \\{{}} "job {{#}}" "${{#}}" {{}}', ["{}", "job 1", "1", "a  b"]),
        (f'f() {{ {PRINT} "$1"; }}; set -eu; f {{}}', ["a  b"]),
        (f"cat <<'END' >/dev/null\nit's\nEND\n{PRINT} {{}}", ["a  b"]),
        ("""sh -c 'printf "%s\\0" "$1"' sh {}""", ["a  b"]),
        (f"{PRINT} '{{print}}' x\n", ["{print}", "x", "a  b"]),
    ],
)
def test_places_where_a_value_stays_data(printed, line, output):
    assert printed(expand(line, each=["a  b"])) == output


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        *((line, "leave it bare") for line in ('echo "a {}"', "echo '{.}'", 'echo "$(echo "{}")"')),
        *((line, "leave it bare") for line in ("echo $(({} + 1))", "(({}))", "echo ${x:-{}}")),
        *(
            (line, "leave it bare")
            for line in ("cat <<END\n{}\nEND", 'echo "`echo {}`"', "a[{}]=1")
        ),
        ("echo 'open", "leave it bare"),
        *(
            (line, "sh -c 'echo")
            for line in ("sh -c {}", "x | env A=1 /bin/bash -o pipefail -ec {}")
        ),
        *((line, "sh -c 'echo") for line in ("sh -c 'wc -l {}'", '"$SHELL" -c "wc "{}', "sh -c")),
        *((argv, "sh -c 'echo") for argv in (["sh", "-c", "wc {}"], ["bash", "-lc"])),
        (["sudo", "su", "me", "-c", "wc {/}"], "sh -c 'echo"),
        *((line, "as code") for line in ("eval echo {}", "if [[ {} -gt 1 ]]; then :; fi")),
        *(
            (line, r"v=\{\};")
            for line in ("f() { echo {}; }; f", "shift; echo {}", "set -- a; ls {}")
        ),
        *((line, "put {} where") for line in ("echo # note", "echo a;", "echo a |")),
    ],
)
def test_places_where_it_would_not_are_refused_with_the_form_that_works(command, advice):
    with pytest.raises(FieldError, match=advice):
        expand(command, each=["a"])


def test_values_can_be_run_as_commands_on_purpose(printed):
    jobs = expand(["sh", "-c", 'eval "$1"', "sh"], each=[f"{PRINT} a 'b c'"])
    assert printed(jobs) == ["a", "b c"]


def test_a_shell_with_other_parameters_is_refused_unless_there_is_no_line():
    with pytest.raises(FieldError, match=r"'tcsh'; give the command as separate words"):
        expand("echo", each=["a"], shell="/bin/tcsh")
    assert typed(["echo"], each=["a"], shell="/bin/tcsh") == ["echo a"]


def test_without_each_or_matrix_braces_are_plain_text():
    assert typed("find . -exec echo {} '{#}' +") == ["find . -exec echo {} '{#}' +"]


def test_a_matrix_gives_every_combination_to_every_value():
    assert typed("run {#} {lr} '{}' ${lr}", matrix=["lr=1, 2"]) == [
        "run 1 1 '{}' ${lr}",
        "run 2 2 '{}' ${lr}",
    ]
    jobs = expand(["{a}{b}"], each=["xy", "z"], matrix={"a": [1, 2], "b": [0.5, True]})
    assert [" ".join(job.command) for job in jobs] == [
        f"{a}{b} {value}" for value in ("xy", "z") for a in "12" for b in ("0.5", "true")
    ]


def test_other_fields_are_filled_in():
    fields = {"name": "{/}", "cwd": "{//}", "env": ["N={#}"], "tags": ["{/.}"], "unique": "u{}"}
    first, second = read_job(
        {"command": "make", "each": ["a/b.c", "/d/\udcff"], **fields}, JobSpec("", cwd="/{}")
    )
    assert first == JobSpec(
        "make", name="b.c", cwd="/{}/a", env=(("N", "1"),), tags=("b",), unique="ua/b.c"
    )
    assert (second.name, second.cwd) == ("\\xff", "/d")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"matrix": ["lr=1"]}, "nothing uses lr"),
        ({"matrix": ["lr="]}, "'lr' has no values"),
        ({"matrix": ["lr=1", "lr=2"]}, "given twice"),
        ({"matrix": ["/=1"]}, "cannot name a placeholder"),
        ({"each": ["a", "b"], "unique": "same"}, "would make one job of many; add {}"),
        ({"each": ["a", "b"], "batch": 2, "name": "{}"}, "a batch has many"),
        ({"each": [["a"]]}, "each: expected text"),
    ],
)
def test_an_expansion_that_cannot_be_meant_is_refused(fields, cause):
    with pytest.raises(FieldError, match=cause):
        expand("echo {ler}", **fields)


def test_values_are_taken_as_they_are_needed_and_pauses_passed_on():
    endless = read_job({"command": "echo", "each": count()}, DEFAULTS)
    assert [job.args for job in islice(endless, 2)] == [("0",), ("1",)]
    jobs = read_jobs([{"command": "echo", "each": [1, 2, 3, None, 4], "batch": 2}], DEFAULTS)
    assert [job and job.args for job in jobs] == [("1", "2"), None, ("3", "4")]


@pytest.mark.parametrize(
    ("command", "length", "number"),
    [
        ("env printf '%s\\0'", 500, 5000),
        (["printf", r"%s\0"], 1, 150_000),
        (PRINT + " {}''", 1, 20_000),
    ],
)
def test_a_batch_stays_within_what_the_system_runs(printed, command, length, number):
    values = [str(n).zfill(length) for n in range(number)]
    jobs = expand(command, each=values, batch=1_000_000)
    assert 1 < len(jobs) < 12
    assert printed(jobs) == values
