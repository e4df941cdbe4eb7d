"""The `tuirunner` command: find the verb, run it, and turn what goes wrong into a line."""

import gc
import os
import sys

from tuirunner import __version__, client
from tuirunner.cli import verbs
from tuirunner.cli.arguments import parse
from tuirunner.formats.faults import FieldError
from tuirunner.model.errors import BadInput, Interrupted, TuirunnerError

# These take little longer than the interpreter's start, and hold nothing but the store, which they
# close. So they load only what they use, put off garbage collection and skip the teardown.
_BRIEF = ("add", "list", "status")


def main() -> None:
    if sys.platform == "win32":
        sys.exit("tuirunner needs a POSIX system. On Windows, run it inside WSL (`wsl --install`).")
    if sys.platform not in ("linux", "darwin"):
        sys.exit(f"tuirunner runs on Linux and macOS, and this system is {sys.platform}.")
    if os.getpid() == 1:
        from tuirunner.system.reaper import fork_under_reaper

        fork_under_reaper()
    words = sys.argv[1:]
    if brief := _is_brief(words):
        gc.freeze()
        gc.set_threshold(50_000)
    try:
        status = execute(words)
    except KeyboardInterrupt:  # before there was a way to say so, or while saying it
        status = 130
    (os._exit if brief else sys.exit)(status)


def _is_brief(words: list[str]) -> bool:
    try:
        return verbs.find(words)[0] in _BRIEF
    except BadInput:
        return False


def execute(words: list[str]) -> int:
    """Run one command line, flush what it printed and return its exit status."""
    from tuirunner.cli import output

    output.prepare_streams()
    try:
        try:
            return _dispatch(words)
        finally:
            output.flush()
    except FieldError as error:
        from tuirunner.cli.job_options import as_typed

        output.complain(as_typed(error))
        return 2
    except (KeyboardInterrupt, Interrupted):
        output.complain("interrupted")
        return output.INTERRUPTED
    except TuirunnerError as error:
        output.complain(str(error))
        return 2 if isinstance(error, BadInput) else 1
    except BrokenPipeError:
        # The status of death by SIGPIPE, which stays ignored because the store writes to a FIFO.
        return 141
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        output.complain(f"{where}{error.strerror or error}")
        return 1


def _dispatch(words: list[str]) -> int:
    name, rest = verbs.find(words)
    if name == verbs.VERSION:
        print(f"tuirunner {__version__}")
        return 0
    if name in verbs.VERBS:
        verb = verbs.load(name)
        args = parse(name, verb, rest)
        if not args.flag("help"):
            if name not in _BRIEF:
                client.load_all()
            return verb.run(args)

    from tuirunner.cli.help import help_text

    print(help_text(name))
    return 0
