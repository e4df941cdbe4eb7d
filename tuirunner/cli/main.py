"""The `tuirunner` command: find the verb, run it, and turn what goes wrong into a line."""

import gc
import os
import sys

from tuirunner import __version__
from tuirunner.cli.parsing.arguments import parse
from tuirunner.cli.verbs import index
from tuirunner.jobspec.faults import FieldError
from tuirunner.model.errors import BadInput, Interrupted, TuirunnerError

# These take little longer than the interpreter's start, and hold nothing but the store, which they
# close. So they put off garbage collection and skip the interpreter's teardown.
_BRIEF = ("add", "list", "status")


def main() -> None:
    if sys.platform == "win32":
        sys.exit("tuirunner needs a POSIX system. On Windows, run it inside WSL (`wsl --install`).")
    if sys.platform not in ("linux", "darwin"):
        sys.exit(f"tuirunner runs on Linux and macOS, and this system is {sys.platform}.")
    if os.getpid() == 1:
        from tuirunner.keeper.reaper import fork_under_reaper

        fork_under_reaper()
    words = sys.argv[1:]
    try:
        status = execute(words)
    except KeyboardInterrupt:  # before there was a way to say so, or while saying it
        status = 130
    gc.freeze()  # the interpreter's last collections would find nothing worth their time
    (os._exit if _is_brief(words) else sys.exit)(status)


def _is_brief(words: list[str]) -> bool:
    try:
        return index.find(words)[0] in _BRIEF
    except BadInput:
        return False


def execute(words: list[str]) -> int:
    """Run one command line, flush what it printed and return its exit status."""
    from tuirunner.cli.output import messages

    messages.prepare_streams()
    try:
        try:
            return _dispatch(words)
        finally:
            messages.flush()
    except FieldError as error:
        from tuirunner.cli.parsing.job_options import as_typed

        messages.complain(as_typed(error))
        return 2
    except (KeyboardInterrupt, Interrupted):
        messages.complain("interrupted")
        return messages.INTERRUPTED
    except TuirunnerError as error:
        messages.complain(str(error))
        return 2 if isinstance(error, BadInput) else 1
    except BrokenPipeError:
        # The status of death by SIGPIPE, which stays ignored because the store writes to a FIFO.
        return 141
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        messages.complain(f"{where}{error.strerror or error}")
        return 1


def _resume_collecting(*, rarely: bool) -> None:
    """The entry point turned garbage collection off, for the imports."""
    if not gc.isenabled():
        gc.freeze()
        if rarely:
            gc.set_threshold(50_000)
        gc.enable()


def _dispatch(words: list[str]) -> int:
    name, rest = index.find(words)
    if name == index.VERSION:
        print(f"tuirunner {__version__}")
        return 0
    if name in index.VERBS:
        verb = index.load(name)
        args = parse(name, verb, rest)
        if not args.flag("help"):
            if name not in _BRIEF:
                from tuirunner.preload import preload

                preload()
            _resume_collecting(rarely=name in _BRIEF)
            return verb.run(args)

    from tuirunner.cli.verbs.help import help_text

    print(help_text(name, short="-h" in rest))
    return 0
