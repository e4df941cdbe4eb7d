import pytest

from tuirunner.jobspec.faults import FileError
from tuirunner.jobspec.graph import in_dependency_order
from tuirunner.jobspec.jobfile import read_job_file
from tuirunner.model.errors import BadInput
from tuirunner.model.spec import JobSpec

FILE = """\
[defaults]
project = "web"
delay = "1m"
env = { A = "1", B = "1" }

[[job]]
name = "build"
command = '''
make
make docs
'''

[[job]]
command = ["make", "deploy"]
needs = ["build", 7]
at = 2030-01-01T00:00:00Z
cwd = "site"
env = { B = "2" }

[[schedule]]
name = "backup"
cron = "30 2 * * *"
command = "./backup"
"""


def faults_of(path):
    with pytest.raises(FileError) as raised:
        read_job_file(path)
    return [fault.removeprefix(f"{path}: ") for fault in raised.value.faults]


def test_jobs_and_schedules_take_the_defaults(write, tmp_path):
    (build, deploy), (backup,) = read_job_file(write(FILE))
    shared = JobSpec("", project="web", cwd=str(tmp_path), env=(("A", "1"), ("B", "1")))
    assert build == shared._replace(command="make\nmake docs\n", name="build", delay=60)
    assert deploy == shared._replace(
        command=("make", "deploy"),
        needs=("build", 7),
        at=1893456000,
        cwd=str(tmp_path / "site"),
        env=(("A", "1"), ("B", "2")),
    )
    assert backup.job == shared._replace(command="./backup", name="backup")


def test_overrides_beat_the_file_and_start_from_the_current_directory(write, monkeypatch):
    monkeypatch.chdir("/")
    jobs, (backup,) = read_job_file(write(FILE), {"project": "api", "cwd": "srv", "hold": None})
    assert {(job.project, job.cwd) for job in (*jobs, backup.job)} == {("api", "/srv")}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r").rstrip(),
        FILE.replace("[[job]]", "[[Job]]").replace("name =", "NAME ="),
    ],
)
def test_a_file_saved_another_way_means_the_same(write, saved):
    assert read_job_file(write(saved)) == read_job_file(write(FILE))


def test_every_fault_is_reported_with_its_job_and_key(write):
    path = write("""
        retries = 2
        [[jobs]]
        [[job]]
        name = "build"
        comand = "make"
        hold = "maybe"
        [[job]]
        command = "true"
        needs = ["build", "biuld"]
        [[job]]
        name = "empty"
        [[schedule]]
        name = "s"
        command = "true"
        cron = "@daily"
        [[schedule]]
        name = "s"
        command = "true"
        every = "1h"
    """)
    assert faults_of(path) == [
        "retries: belongs under a heading such as [[job]]",
        "jobs: unknown key; did you mean 'job'?",
        "job 1 ('build'): comand: unknown key; did you mean 'command'?",
        "job 1 ('build'): hold: 'maybe' is neither true nor false",
        "job 3 ('empty'): command: is missing",
        "job 2: needs: no job submitted with this one is named 'biuld'; did you mean 'build'?",
        "schedule 2 ('s'): name: an earlier schedule has it too",
    ]


def test_a_fault_in_the_defaults_is_reported_once(write):
    path = write('[defaults]\nretries = "x"\n' + '[[job]]\ncommand = "true"\n' * 3)
    assert [fault[:19] for fault in faults_of(path)] == ["[defaults]: retries"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[[job]]\ncommand = "true\n', "jobs.toml, line 2: command: not valid TOML"),
        ('[[job]]\ncommand = """\ntrue\n', "line 3: not valid TOML: unterminated string"),
        ('[[job]]\ncommand = "a"\ncommand = "b"', "line 3: command: given twice"),
        (b'[[job]]\ncommand = "caf\xe9"', "line 2: not UTF-8"),
        ("", r"has no \[\[job\]\]"),
        ("job = 3", r"write it as \[\[job\]\]"),
        ("[[defaults]]", r"write it as \[defaults\]"),
    ],
)
def test_a_broken_file_names_the_line(write, content, cause):
    with pytest.raises(BadInput, match=cause):
        read_job_file(write(content))


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(BadInput, match="missing: No such file"):
        read_job_file(tmp_path / "missing")
    with pytest.raises(BadInput, match="Is a directory"):
        read_job_file(tmp_path)


def test_a_name_with_placeholders_is_needed_whole_or_copy_by_copy(write):
    jobs, _ = read_job_file(
        write("""
        [[job]]
        command = "all"
        after = "build-{}"
        [[job]]
        name = "build-{}"
        command = "make"
        each = ["a", "b"]
        [[job]]
        command = "test"
        each = ["b", "a"]
        needs = ["build-{}"]
        """)
    )
    assert jobs[0].after == ("build-a", "build-b")
    assert [job.needs for job in jobs[3:]] == [("build-b",), ("build-a",)]


def test_a_name_of_digits_is_not_taken_for_an_id(write):
    jobs, _ = read_job_file(
        write("""
        [defaults]
        command = "true"
        [[job]]
        name = "2024"
        [[job]]
        name = "{}"
        each = ["1-2", "3"]
        [[job]]
        needs = ["2024", 2024, "1-2", "3", 9]
        """)
    )
    assert jobs[-1].needs == ("2024", 2024, "1-2", "3", 9)


def test_a_cycle_is_refused_with_its_names(write):
    job = '[[job]]\ncommand = "true"\nname = "{}"\n{} = ["{}"]\n'.format
    path = write(job("x", "needs", "a") + job("a", "needs", "b") + job("b", "after", "a"))
    assert faults_of(path) == ["jobs wait for each other in a cycle: 'a' -> 'b' -> 'a'"]


def named(name, *needs):
    return JobSpec("true", name=name, needs=needs)


def test_dependencies_come_first_and_the_rest_stay_in_order():
    specs = [named("a"), named("b", "many", 12), named("many"), named(None), named("many", "a")]
    assert in_dependency_order(specs) == [0, 2, 4, 1, 3]


def test_a_chain_may_be_deeper_than_the_stack():
    chain = [named(str(n), str(n + 1)) for n in range(20_000)]
    assert in_dependency_order([*chain, named("20000")]) == list(range(20_000, -1, -1))
    with pytest.raises(BadInput, match=r"'9' -> \(19,991 more\) -> '0'$"):
        in_dependency_order([*chain, named("20000", "0")])


def test_an_unknown_name_and_a_job_that_needs_itself_are_refused():
    with pytest.raises(BadInput, match=r"job 'a': needs: .* named 'b'"):
        in_dependency_order([named("a", "b")])
    with pytest.raises(BadInput, match="'a' -> 'a'"):
        in_dependency_order([named("a", "a")])
