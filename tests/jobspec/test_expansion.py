import os
import shutil
import subprocess
from itertools import count, islice

import pytest

from tuirunner.jobspec.faults import FieldError
from tuirunner.jobspec.jobs import read_job, read_jobs
from tuirunner.model.spec import JobSpec
from tuirunner.present.text import command_text

DEFAULTS = JobSpec("", cwd="/")
PRINT = r"printf '%s\0'"
AWKWARD = ["a b", "it's", '"', "$(echo run)", "`echo run`", "-n", "--help", "*", "{}", "a\nb", "\\"]
AWKWARD += ["", " ", "; exit 9", "$1", "caf\udce9", "日本", "!!", "~"]
RUN_BY_DASH_C = ["flock lock -c 'echo {}'", "flock -w 5 lock -c {}", '"$BASH" -c "echo "{}']
RUN_BY_DASH_C += ['bash 2>&1 -c "echo "{}', "bash -c &>log {}", "bash {fd}>log -c {}"]
RUN_BY_DASH_C += ['"$mine" -ec "echo {}"', 'x -c -- "echo $(basename {})"', 'x --command="a;"{}']
RUN_BY_DASH_C += ['x -c"echo {}"', "x -c echo\\ {}", "sudo su me -s /bin/sh -c 'echo '{}"]
PATHS = ["a/b.c/d.e.f", ".bashrc", "a/.b", "a/", "/", "/a", "a//b/", "a.", "./x.y", "a.b/c", ".."]
PATHS += ["a/b//c.d", "//a", "a/b.c/", "a b/c d.e f", "-x.y", "日本/語.txt", "...", "//", "a"]


def installed(program):
    reason = f"{program} is not installed"
    return pytest.mark.skipif(not shutil.which(program), reason=reason)


SHELL_NAMES = ("sh", "bash", "zsh", "fish")
SHELLS = [pytest.param(name, marks=installed(name)) for name in SHELL_NAMES]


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


@pytest.mark.parametrize("shell", SHELLS)
def test_a_value_arrives_exactly_within_double_quotes(printed, shell):
    line = PRINT + r' "{}" "got {}" "{}[1] $HOME{}{}" "\"{}\"" a"{}"b'
    (home,) = printed([["sh", "-c", PRINT + ' "$HOME"']])
    jobs = expand(line, each=AWKWARD, shell=shell)
    assert printed(jobs) == [
        word
        for v in AWKWARD
        for word in (v, f"got {v}", f"{v}[1] {home}{v}{v}", f'"{v}"', f"a{v}b")
    ]
    jobs = expand(PRINT + ' "{}" "<{}>"', each=["a b", "$c"], batch=2, shell=shell)
    assert printed(jobs) == ["a b", "$c", "<a b>", "<$c>"]


def test_a_line_with_double_quotes_is_shown_as_one_that_means_the_same(printed):
    lines = typed(PRINT + ' "got {}."', each=AWKWARD)
    assert printed(["sh", "-c", line] for line in lines) == [f"got {v}." for v in AWKWARD]


@installed("parallel")
@pytest.mark.parametrize("batch", [1, 3])
def test_placeholders_mean_what_they_do_in_gnu_parallel(printed, batch):
    words = ["{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "pre{/.}-{.}post"]
    line = " ".join([PRINT, *words])
    options = ["--will-cite", "--keep-order", *([f"-Xn{batch}", "-j1"] if batch > 1 else [])]
    # parallel's own {/} stops at a line end in a folder's name.
    values = PATHS + [f"{odd.replace(chr(10), '')}/{odd}.{odd}" for odd in AWKWARD if odd]
    if batch > 1:
        values = [value for value in values if value[0].isalpha()]
    parallel = ["env", f"PARALLEL_SHELL={shutil.which('sh')}", "parallel", "--null", *options]
    expected = printed([[*parallel, line, ":::", *values]])
    assert len(expected) > 6 * len(values)
    for shell in filter(shutil.which, SHELL_NAMES):
        assert printed(expand(line, each=values, batch=batch, shell=shell)) == expected, shell
    assert printed(expand(["printf", r"%s\0", *words], each=values, batch=batch)) == expected


@installed("parallel")
def test_a_matrix_goes_in_the_order_of_gnu_parallels_sources(printed):
    parallel = ["parallel", "--will-cite", "--keep-order", PRINT + " {#}:{1}:{2}"]
    expected = printed([[*parallel, ":::", "a b", "$c", ":::", "*", "it's"]])
    matrix = {"x": ["a b", "$c"], "y": ["*", "it's"]}
    assert printed(expand(PRINT + " {#}:{x}:{y}", matrix=matrix)) == expected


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
        (f'{PRINT} "$(printf %s "<{{}}>")"', ["<a  b>"]),
        (f'v="got {{}}"; {PRINT} "$(echo "$v" | grep -c "$v")"', ["1"]),
        (f"{PRINT} '{{print}}' x\n", ["{print}", "x", "a  b"]),
    ],
)
def test_places_where_a_value_stays_data(printed, line, output):
    assert printed(expand(line, each=["a  b"])) == output


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        *((line, "leave it bare") for line in ('echo "a {}', "echo '{.}'", 'echo "\\{}"')),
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
        *((line, "-c") for line in RUN_BY_DASH_C),
        (["flock", "lock", "-c", "echo {}"], "sh -c 'echo"),
        (["python3", "-c", "print({})"], "joined to other words"),
        ('grep -c "got "{} log', 'v="got {}"; grep -c'),
        *((line, "as code") for line in ("2>/dev/null eval echo {}", "command -p eval echo {}")),
        *((line, "as code") for line in ('<f A+=1 eval "echo {}"', 'ssh host "rm {}"')),
        *((line, "put {} where") for line in ("echo # note", "echo a;", "echo a |")),
    ],
)
def test_places_where_it_would_not_are_refused_with_the_form_that_works(command, advice):
    with pytest.raises(FieldError, match=advice):
        expand(command, each=["a"])


@pytest.mark.parametrize(
    "line",
    [
        *("gzip -c {} > {}.gz", "gcc -c src/{.}.c", 'wc -c "$dir/{}"', 'wc -c "$(realpath {})"'),
        *("flock lock gzip -c {}", 'grep -c -e "got {}" log', "git -c user.name={} log"),
        *("./script -c {}", 'tar -cf "my files/{}.tar" x'),
        *("eval true > {}", 'awk 1 "{}"', "diff <(sort {}) x", "find {} -exec 'a b'{} +"),
    ],
)
def test_a_harmless_line_that_looks_like_one_of_those_passes(line):
    assert "a" in expand(line, each=["a"])[0].args


@pytest.mark.parametrize(
    "command",
    [
        *("v={}; echo $v", 'export A=1 v="{}"', "A={.} make", "env A={} make", "cd {} && make"),
        *("echo > {}.out", "sort < {}", "case {} in a) ;; esac", ["env", "A={}", "make"]),
    ],
)
def test_a_batch_is_refused_where_only_one_value_fits(command):
    assert expand(command, each=["a"])
    with pytest.raises(FieldError, match=r"only one value fits.*for v in"):
        expand(command, each=["a", "b"], batch=2)


def test_a_batch_can_be_looped_over_or_given_to_a_substitution(printed):
    line = (
        f'n={{x}}; all=$(echo {{}}); for v in {{}}; do {PRINT} $n "$v" "$all" w={{}}; break; done'
    )
    jobs = expand(line, each=["a", "b"], batch=2, matrix=["x=1"])
    assert printed(jobs) == ["1", "a", "a b", "w=a", "w=b"]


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
    assert first._replace(params=()) == JobSpec(
        "make", name="b.c", cwd="/{}/a", env=(("N", "1"),), tags=("b",), unique="ua/b.c (in /{}/a)"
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
        expand("echo", **fields)


def test_a_unique_of_any_length_tells_directories_apart():
    long = "x" * 495
    made = {expand("x", each=[long], unique="{}", cwd=cwd)[0].unique for cwd in ("/a", "/b", "/a/")}
    assert [len(unique) for unique in made] == [500, 500]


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
