"""`demo`: sample projects in a throwaway home, with a hint line or played by itself."""

import os
import subprocess
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tuirunner.cli.hosting.terminal import Terminal, at_a_terminal
from tuirunner.cli.hosting.terminal_session import LOOK_OPTIONS, Session, exit_status
from tuirunner.cli.interrupts import Interrupts
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Verb
from tuirunner.cli.verbs.demo_story import Guide, play, submit_samples
from tuirunner.client.queue import Queue
from tuirunner.config.settings import PREFIX, load_settings
from tuirunner.model.settings import Settings

# Short waits, so that a drain and a job that ignores TERM are soon over.
SETTINGS = {"max_workers": 8, "grace": 5, "kill_grace": 2}

# It acts when its input closes, as that does however this process ends.
_JANITOR = 'trap "" HUP INT TERM; read -r _; rm -rf -- "$0"'


@Verb(
    "",
    *LOOK_OPTIONS,
    examples="""
        tuirunner demo
        tuirunner demo | cat    # it plays by itself
    """,
)
def demo(args: Arguments) -> int:
    """Try the console on sample projects, with a hint line that leads through reprioritise,
    cancel, a sweep's results, a restart that jobs survive, and drain. Without a terminal, it plays
    the same story by itself and prints each event.

    Your settings and your store are not touched, whatever --home says, and nothing is left behind.
    """
    if not at_a_terminal():
        with Interrupts() as interrupts, throwaway() as settings, Queue(settings) as queue:
            submit_samples(queue)
            with Host(settings):
                play(queue, interrupts.check)
        return 0

    with Terminal() as terminal, throwaway() as settings:
        session = _demo_session(terminal, settings, args.text("theme"), args.flag("ascii"))
        with Host(settings):
            # Not told of the runner, the console has nothing to ask on quitting.
            ending = session.run()
            say("Stopping the demo's jobs.")
    say("The demo has left nothing behind. To run jobs of your own:", "green")
    say("  tuirunner add -- make test    # queue a command")
    say("  tuirunner                     # open the console, which runs it")
    return exit_status(ending)


def open_demo(settings: Settings) -> int:
    """The same demo, on a store and runners that the caller provides and clears away.

    Call it on the main thread. It returns an exit status, also after SIGTERM or a hang-up.
    """
    if at_a_terminal():
        with Terminal() as terminal:
            return exit_status(_demo_session(terminal, settings, None, False).run())
    with Interrupts() as interrupts, Queue(settings) as queue:
        submit_samples(queue)
        play(queue, interrupts.check)
    return 0


def put_the_command_on_the_path() -> None:
    """The story has a job run `tuirunner`, which `make demo` has not installed for the shell."""
    folders = sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = os.pathsep.join(folders)


def _demo_session(
    terminal: Terminal, settings: Settings, theme: str | None, ascii_only: bool
) -> Session:
    session = Session(terminal, settings, theme=theme, ascii_only=ascii_only, guide=Guide())
    terminal.on_interrupt = session.close
    with Queue(settings) as queue:
        submit_samples(queue)
    return session


@contextmanager
def throwaway() -> Iterator[Settings]:
    home = tempfile.mkdtemp(prefix="tuirunner-demo-")
    with subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, home],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        start_new_session=True,
    ):
        # A job submitted in the demo may itself call tuirunner, and must reach the demo's store.
        for name in [name for name in os.environ if name.startswith(PREFIX)]:
            del os.environ[name]
        os.environ[f"{PREFIX}HOME"] = home
        put_the_command_on_the_path()
        yield load_settings(SETTINGS)


class Host:
    """The demo's runner. Its successors are in this process too, so that none outlives the demo."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._changing = threading.Lock()  # held while one runner gives way to the next
        self._closed = False

    def __enter__(self) -> None:
        self._start()
        threading.Thread(target=self._watch, name="host", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        with self._changing:
            self._closed = True
        while True:
            self._runner.interrupt()
            self._runner.interrupt()
            self._runner.wait()
            if not self._runner.handover:
                return
            self._start()  # its jobs are still running, and it takes a runner to stop them

    def _start(self) -> None:
        from tuirunner.runner.host import RunnerThread

        self._runner = RunnerThread(self._settings, True, lambda: None, tied=True)
        self._runner.start()

    def _watch(self) -> None:
        with suppress(Exception):  # `__exit__` raises it, once the terminal is restored
            while self._runner.wait() and self._runner.handover:
                with self._changing:
                    if self._closed:
                        return
                    self._start()
