"""A job does what its line does in the submitter's shell."""

import json
import os
import resource
import shlex
import subprocess
import sys

import pytest

from tests.runner.programs import program, unavailable
from tests.support import SOAK, TUIRUNNER, both_databases, finished, output, until
from tuirunner.client.queue import Queue
from tuirunner.config.settings import load_settings

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

LINES_THAT_INHERIT = [
    "umask; touch file; mkdir folder",
    "nice; ulimit -n; ulimit -Hn; ulimit -c; ulimit -s; ulimit -t",
    "env | grep -v -e ^TUIRUNNER_ -e ^_= -e PWD= -e ^SHLVL= | sort",
    "printf 'caf\\303\\251' | wc -m; touch \"$(printf 'caf\\351')\" 2>/dev/null; echo *",
]
LINES = [
    *LINES_THAT_INHERIT,
    "printf 'b\\na\\n' | sort | tee sorted | wc -l",
    "yes | head -2; false | true",
    "true | (exit 4)",
    "echo out; echo err >&2; echo both >log 2>&1; echo more >>log; cat <log",
    "cat <<END\n$((6 * 7)) $(echo in)\nEND",
    "cat; echo no input",
    "sleep 0.1 && touch done && echo late &",
    "(sleep 0.1; echo quiet >done) >/dev/null 2>&1 &",
    "timeout 40 sh -c 'sleep 0.1; touch done' >/dev/null 2>&1 &",
    "( (sleep 0.05; (sleep 0.05; touch done) &) & ) &",
    "nohup sh -c 'sleep 0.1; echo kept' >kept 2>&1 &",
    "(sleep 0.05; exit 9) & wait $!",
    "(sleep 0.05; exit 9) &",
    "trap 'echo bye' EXIT; trap 'echo hup' HUP; kill -HUP $$; exit 3",
    "kill -TERM $$",
    "./bare 'a b' c",
    "./crlf",
    "./data",
    "no-such-command",
    "cd /; pwd; echo $PWD",
]
ARGVS = [
    ["./bare", "a b", "c"],
    ["A=1", "B=x=y", "printenv", "A", "B"],
    ["PATH=.:/usr/bin:/bin", "bare", "A=1"],
    ["printenv", "LC_CTYPE"],
    ["touch", "file"],
    ["nice"],
]
SUBMITTERS = {
    "plain": 'exec "$@"',
    "private": 'umask 077; unset LC_ALL LC_CTYPE; LANG=C exec "$@"',
    "modest": "umask 002; ulimit -n 200; ulimit -Sn 100; ulimit -St 500; unset LC_ALL; "
    'LC_CTYPE=POSIX exec nice -n 3 "$@"',
}


def folder_with_scripts(path):
    path.mkdir(parents=True)
    scripts = {"bare": 'echo "$1|$2" >args\n', "crlf": "#!/bin/sh\r\necho\r\n", "data": "echo\n"}
    for name, text in scripts.items():
        (path / name).write_bytes(text.encode())
        (path / name).chmod(0o644 if name == "data" else 0o755)
    return path


def files_in(folder):
    return {
        path.name: (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.iterdir()
    }


def run_directly(submitter, shell, line, folder):
    """Its status and output, once everything that it started has ended."""
    ours, inherited = os.pipe()
    process = subprocess.Popen(
        [*submitter, shell, "-c", line],
        cwd=folder,
        env=os.environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[inherited],
    )
    os.close(inherited)

    def result():
        with open(ours, "rb") as held_by_all:
            held_by_all.read()
        printed = process.communicate()[0]
        return process.returncode if process.returncode >= 0 else None, printed

    return result


@linux_only
@pytest.mark.parametrize("submitter", SUBMITTERS)
def test_lines_do_as_jobs_what_they_do_directly(queue, serve, tmp_path, submitter):
    wrap = ["/bin/sh", "-c", SUBMITTERS[submitter], "sh"]
    shells = [program(name) for name in ("sh", "bash", "zsh")]
    lines = LINES if SOAK or submitter == "plain" else LINES_THAT_INHERIT
    cases = [(shell, line) for shell in shells for line in lines]
    cases += [(shells[1], argv) for argv in ARGVS]
    jobs, direct = [], []
    for number, (shell, command) in enumerate(cases):
        folder = folder_with_scripts(tmp_path / "job" / str(number))
        jobs.append(json.dumps({"command": command, "shell": shell, "cwd": str(folder)}))
        line = command if isinstance(command, str) else shlex.join(command)
        folder = folder_with_scripts(tmp_path / "direct" / str(number))
        direct.append((run_directly(wrap, shell, line, folder), folder))
    add = [*wrap, *TUIRUNNER, "add", "--file", "-"]
    given = "\n".join(jobs).encode()
    subprocess.run(add, input=given, env=os.environ, check=True, capture_output=True)
    expected = [(*result(), files_in(folder)) for result, folder in direct]
    serve(max_workers=16)
    for number, case in enumerate(cases):
        job = finished(queue, number + 1)
        got = job.exit_code, output(queue, job.id), files_in(tmp_path / "job" / str(number))
        if ">&2" in case[1]:  # two pipes cannot keep the order of writes that are so close
            got, expected[number] = (
                (code, sorted(printed.splitlines()), files)
                for code, printed, files in (got, expected[number])
            )
        assert got == expected[number], case


@both_databases
def test_umask_nice_and_limits_are_the_submitters_within_the_runners(queue, serve_process):
    serve_process(wrap=["sh", "-c", 'ulimit -n 500; exec nice -n 2 "$@"', "sh"])
    show = "umask; nice; ulimit -Sn; ulimit -Hn"
    for before in ("umask 027; ulimit -Sn 300; exec nice -n 5", "umask 0; ulimit -Sn 600; exec"):
        add = ["sh", "-c", f'{before} "$@"', "sh", *TUIRUNNER, "add", show]
        subprocess.run(add, check=True, capture_output=True)
    queue.wait()
    nice = [b"%d" % min(os.nice(0) + more, 19) for more in (5, 2)]
    assert output(queue, 1).split() == [b"0027", nice[0], b"300", b"500"]
    assert output(queue, 2).split() == [b"0000", nice[1], b"500", b"500"]


def test_limits_from_another_machine_are_not_applied(on_postgres, queue, serve, monkeypatch):
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    with monkeypatch.context() as patch:
        patch.setattr(os, "uname", lambda: os.uname_result(["", "laptop", "", "", ""]))
        patch.setattr(resource, "getrlimit", lambda _: (99, 99))
        umask = os.umask(0o057)
        queue.submit("umask; ulimit -n")
        os.umask(umask)
    serve()
    finished(queue, 1)
    assert output(queue, 1).split() == [b"0057", b"%d" % soft]


@linux_only
def test_an_adjusted_job_too_gets_default_signals_and_no_descriptors(queue, serve_process):
    serve_process(wrap=["sh", "-c", 'trap "" QUIT USR1; umask 033; exec "$@"', "sh"])
    finished(queue, queue.submit(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]))
    assert [int(mask, 16) & 0x7FFFFFFF for mask in output(queue, 1).split()[1::2]] == [0, 0]
    finished(queue, queue.submit(["ls", "/proc/self/fd"]))
    assert output(queue, 2).split() == [b"0", b"1", b"2", b"3"]


@pytest.fixture
def latin_1(tmp_path):
    """The variables that put a program in an ISO-8859-1 locale."""
    make = [program("localedef"), "-i", "POSIX", "-f", "ISO-8859-1", tmp_path / "latin"]
    subprocess.run(make, capture_output=True)  # it warns, and exits 1, of what POSIX leaves out
    if not (tmp_path / "latin" / "LC_CTYPE").exists():
        unavailable("the sources of locales")
    return {"LOCPATH": str(tmp_path), "LC_ALL": "latin", "PYTHONUTF8": "0"}


@linux_only
@pytest.mark.parametrize("runner_too", [False, True])
def test_bytes_are_kept_in_a_latin_1_locale(queue, serve_process, latin_1, tmp_path, runner_too):
    (folder := tmp_path / "d\udce9").mkdir()
    (folder / "caf\udce9").write_bytes(b"\xe9\n")
    (folder / "\xe9").write_text('#!/bin/sh\necho "$@" $V $W ${PWD##*/}')
    (folder / "\xe9").chmod(0o700)
    serve_process(env=latin_1 if runner_too else {})
    env = os.environ | latin_1 | {"V": "v\udce9", "PATH": f".:{os.environ['PATH']}"}
    options = ["--each", "caf\udce9", "--matrix", "m=m\udce9", "--env", "W=w\udce9"]
    for words in (["cat caf\udce9"], [*options, "\xe9", "a\udce9", "{}", "{m}"]):
        subprocess.run([*TUIRUNNER, "add", *words], cwd=folder, env=env, capture_output=True)
    queue.wait()
    assert output(queue, 1) == b"\xe9\n"
    assert output(queue, 2) == b"a\xe9 \xe9 m\xe9 v\xe9 w\xe9 d\xe9\n"


@linux_only
def test_a_python_programs_bytes_are_kept_in_a_latin_1_locale(queue, serve, latin_1):
    script = r"""
import tuirunner
with tuirunner.connect() as queue:
    queue.submit(["echo", "\xe9", b"\xe8"])
    table = {"command": "echo $A", "env": {"A": "\xe9"}, "each": iter("\xe8")}
    queue.submit_many(["echo \xe9", table])
    queue.schedule("tick", "echo \xe9", every="1h")
    queue.run_schedule("tick")
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | latin_1, check=True)
    serve()
    queue.wait()
    assert [output(queue, n) for n in (1, 2, 3, 4)] == [b"\xe9 \xe8\n", b"\xe9\n"] * 2


def test_a_python_job_never_waits_for_itself(queue, serve):
    serve()
    wait = "import tuirunner; assert tuirunner.connect().wait(timeout=20).total == 0"
    assert finished(queue, queue.submit([sys.executable, "-c", wait])).state == "succeeded"


def test_a_start_does_not_wait_for_the_queries_of_the_runners_host(queue, serve, tmp_path):
    queue.submit(["touch", "started"], cwd=tmp_path, tty=True)
    with queue._db.snapshot():
        serve()
        until((tmp_path / "started").exists, timeout=20)


def test_a_jobs_tuirunner_uses_the_jobs_home_and_never_waits_for_itself(
    queue, serve, home, monkeypatch
):
    serve(max_workers=2)
    monkeypatch.delenv("TUIRUNNER_HOME")
    ours = shlex.join(TUIRUNNER)
    parent = {"name": "parent", "command": f"{ours} add 'exit 7'; {ours} wait"}
    queue.submit_many([parent, {"command": "true", "after": "parent"}])
    assert (finished(queue, 1).exit_code, queue.job(3).exit_code) == (7, 7)


def test_a_job_of_another_store_with_the_same_id_is_waited_for(queue, serve, tmp_path):
    other = load_settings({"home": str(tmp_path / "other")})
    with Queue(other) as elsewhere:
        elsewhere.submit("true")
    serve()
    wait = [*TUIRUNNER, "--home", other.home, "wait", "--timeout", "1ms"]
    assert finished(queue, queue.submit(wait)).exit_code == 124


def test_the_default_home_is_not_named_so_that_its_configuration_holds(
    serve, monkeypatch, tmp_path
):
    monkeypatch.delenv("TUIRUNNER_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    runner = serve()
    with Queue(settings := load_settings()) as queue:
        queue.submit("echo ${TUIRUNNER_HOME-unset}")
        monkeypatch.setenv("TUIRUNNER_HOME", str(tmp_path / "elsewhere"))
        queue.submit("echo $TUIRUNNER_HOME")
        queue.wait()
        assert [output(queue, n).decode().strip() for n in (1, 2)] == ["unset", settings.home]
    runner.interrupt()


def test_a_jobs_tuirunner_uses_the_same_database_without_its_password(
    on_postgres, queue, serve_process
):
    serve_process(env={"TUIRUNNER_DATABASE_URL": on_postgres.replace("admin@", "admin:hunter2@")})
    ours = shlex.join(TUIRUNNER)
    job = finished(queue, queue.submit(f"env; {ours} add 'exit 7'; {ours} wait"))
    assert (job.exit_code, queue.job(2).exit_code) == (7, 7)
    assert b"hunter2" not in output(queue, 1)


def test_a_tty_job_may_close_its_terminal_and_open_it_again(queue, serve):
    serve()
    line = "exec >/dev/null 2>&1; sleep 0.1; head -c 200000 /dev/zero >/dev/tty"
    assert finished(queue, queue.submit(line, tty=True, timeout=20)).state == "succeeded"
    assert output(queue, 1) == bytes(200_000)


@pytest.mark.parametrize("has_addchdir", [True, False], ids=["glibc 2.29", "glibc 2.28"])
def test_a_failure_that_misleads_is_explained(queue, serve, tmp_path, keeper_fault, has_addchdir):
    if not has_addchdir:
        keeper_fault("from tuirunner.keeper import spawning; spawning._add_chdir = None")
    folder = folder_with_scripts(tmp_path / "scripts")
    for name, data in {"orphan": b"#!/no/such\n", "binary": b"\x7fELF\0\0"}.items():
        (folder / name).write_bytes(data)
        (folder / name).chmod(0o700)
    (folder / "table.csv").write_bytes(b"a,b\r\n")
    crlf = "crlf has CRLF line ends, which a script cannot have; `dos2unix` converts it"
    not_found = "a command was not found; your shell's aliases and functions are not known to a job"
    messages = {
        "ll table.csv": not_found,
        "./crlf": f"./{crlf}",
        "sh crlf": crlf,
        ("./crlf",): f"./{crlf}",
        ("./orphan",): "./orphan: its interpreter, /no/such, was not found",
        ("./binary",): "./binary: Exec format error",
        ("A=1", "B=2"): "B=2: No such file or directory",
        ("./bare",): None,
        "exit 2": None,
    }
    ids = [queue.submit(command, cwd=folder) for command in messages]
    serve()
    queue.wait()
    assert [queue.details(job_id).attempts[0].message for job_id in ids] == [*messages.values()]


def test_no_timeout_beats_the_timeout_setting(queue, serve, cli, gate):
    serve(timeout="20ms", max_workers=2)
    cli("add", "--timeout", "none", gate.command, env={"TUIRUNNER_TIMEOUT": "20ms"})
    assert finished(queue, queue.submit(gate.command)).cause == "timeout"
    gate.open()
    assert finished(queue, 1).state == "succeeded"
