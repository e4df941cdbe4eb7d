"""Through a real OpenSSH server, on loopback, with keys and configuration of its own."""

import os
import shlex
import shutil
import socket
import subprocess

import pytest

from tests.support import TUIRUNNER, until, wait_for_output
from tests.terminal.checks import assert_goes_on_headless, detached_runner, runner_process
from tests.terminal.window import ENTER, OPEN

SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
AuthenticationMethods publickey
PermitRootLogin prohibit-password
PermitUserRC no
DisableForwarding yes
PidFile none
StrictModes no
"""
CLIENT = """
Host box
HostName 127.0.0.1
Port {port}
IdentityFile {folder}/user
IdentitiesOnly yes
IdentityAgent none
HostKeyAlias box
UserKnownHostsFile {folder}/known
GlobalKnownHostsFile none
BatchMode yes
"""


@pytest.fixture
def ssh(tmp_path, home):
    """Gives the command line that runs tuirunner on the far side."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    unavailable = pytest.fail if os.environ.get("CI") else pytest.skip
    if not sshd or not shutil.which("ssh"):
        unavailable("OpenSSH's server (sshd) and client are not both installed")
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = {"port": free.getsockname()[1], "folder": tmp_path}
    (tmp_path / "server").write_text(SERVER.format(**place))
    (tmp_path / "client").write_text(CLIENT.format(**place))
    (tmp_path / "known").write_text(f"box {(tmp_path / 'host.pub').read_text()}")

    serve = [sshd, "-D", "-e", "-f", tmp_path / "server"]
    if (
        "privilege separation"
        in subprocess.run([*serve, "-t"], capture_output=True, text=True).stderr
    ):
        os.makedirs("/run/sshd", 0o755, exist_ok=True)  # root's sshd needs what its service makes
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "listening" in (said := server.stderr.readline()), said
            remote = shlex.join(["env", "LC_ALL=C.UTF-8", *TUIRUNNER, "--home", home])
            yield lambda *options: ["ssh", "-F", str(tmp_path / "client"), *options, "box", remote]
        finally:
            server.terminate()


def test_attach_drop_the_connection_and_attach_again(ssh, window, queue, gate):
    first = window(ssh("-t"))
    first.wait_for(OPEN)
    runner = runner_process(queue)
    first.adopt(runner)
    first.type(f"secho over-$((6 * 7)); {gate.command}{ENTER}")
    until(queue.count)
    assert wait_for_output(queue, 1) == ["over-42"]
    first.process.kill()
    detached_runner(queue)

    second = window(ssh("-t"))
    second.wait_for(lambda text: "▶ running" in text and "over-42" in text)
    second.type("q")
    assert second.exit_status() == 0
    assert_goes_on_headless(queue, runner, 1, gate)


def test_going_to_the_background_lets_the_connection_close(ssh, window, queue, gate):
    job_id = queue.submit(gate.command)
    far = window(ssh("-t"))
    far.wait_for("▶ running")
    far.adopt(runner := runner_process(queue))
    far.type("qb")
    assert far.exit_status() == 0
    assert "goes on in the background" in far.farewell
    assert_goes_on_headless(queue, runner, job_id, gate)


def test_with_no_terminal_it_says_how_to_get_one(ssh):
    done = subprocess.run(ssh("-T"), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2
    assert "ssh -t" in done.stderr
