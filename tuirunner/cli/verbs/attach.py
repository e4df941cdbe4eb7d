"""`attach` and `send`: typing into an interactive job."""

import os
import sys
from getpass import getpass

from tuirunner.cli.connection import open_queue
from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option, Verb
from tuirunner.cli.parsing.selection import one_job
from tuirunner.client.terminal_relay import DETACH_KEY, relay
from tuirunner.model.errors import Refused

_MOST_PIPED = 1 << 16


@Verb("ID", examples="tuirunner attach last")
def attach(args: Arguments) -> int:
    """Join this terminal to a running job that was added with `--interactive`. Every key goes to
    the job, Ctrl+C too, until it ends or Ctrl+] detaches. Detaching, or losing this terminal,
    leaves the job running. The job must be on this machine.
    """
    with open_queue(args) as queue:
        job_id = one_job(queue, args.words[0])
        attachment = queue.attach(job_id)
    with attachment:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise Refused(f"`attach` needs a terminal; `tuirunner send {job_id} TEXT` does not")
        say(f"Attached to job {job_id}. {DETACH_KEY} detaches.", "dim")
        relay(attachment, sys.stdin.fileno(), sys.stdout.fileno())
    say(f"Job {job_id} has ended." if attachment.ended else f"Detached; job {job_id} goes on.")
    return 0


@Verb(
    "ID [TEXT...]",
    Option("no-enter", None, "Do not press Enter after the text", short="n"),
    examples="""
        tuirunner send last yes
        tuirunner send last < answer.txt
    """,
)
def send(args: Arguments) -> int:
    """Type a line into a running job that was added with `--interactive`.

    With no TEXT, it is read from standard input, and on a terminal without being shown. That keeps
    a password out of the shell's history and the list of processes.
    """
    target, *words = args.words
    with open_queue(args) as queue:
        job_id = one_job(queue, target)
        text = os.fsencode(" ".join(words)) if words else _read_text(job_id)
        queue.send(job_id, text, enter=not args.flag("no-enter"))
    return 0


def _read_text(job_id: int) -> bytes:
    if sys.stdin.isatty():
        try:
            return os.fsencode(getpass(f"For job {job_id} (not shown): "))
        except EOFError:
            raise Refused("nothing was sent") from None
    if len(text := sys.stdin.buffer.read(_MOST_PIPED + 1)) > _MOST_PIPED:
        raise Refused(f"at most {_MOST_PIPED:,} bytes can be typed: give the job more as `--stdin`")
    return text.removesuffix(b"\n")
