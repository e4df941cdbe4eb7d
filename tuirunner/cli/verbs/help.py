"""What `--help` prints."""

import inspect
import shutil
import sys
import textwrap
from collections.abc import Iterable

from tuirunner.cli.output.messages import Painter
from tuirunner.cli.parsing.arguments import Option, Verb
from tuirunner.cli.verbs import index

_WIDEST = 100
_WIDEST_TERM = 23
_FIRST_STEPS = """\
tuirunner demo                 # see it at work
tuirunner add make test        # queue a command
tuirunner                      # run the queue, and watch
tuirunner add --help           # each command has examples"""


def help_text(name: str) -> str:
    """The help of a verb, of a family such as "schedule", or for "" of the whole command."""
    sections = _verb_sections(name) if name in index.VERBS else _overview_sections(name)
    paint = Painter(sys.stdout)
    return "\n\n".join(
        f"{paint(heading, 'bold')}\n{textwrap.indent(body, '  ')}" if heading else body
        for heading, body in sections
    )


def usage(name: str, verb: Verb) -> str:
    return " ".join(["tuirunner", name, "[OPTIONS]", *verb.takes])


def paragraphs(verb: Verb) -> list[str]:
    return [" ".join(part.split()) for part in (inspect.getdoc(verb.run) or "").split("\n\n")]


def signature(option: Option) -> str:
    return " ".join(filter(None, [", ".join(option.spellings), option.value]))


def _verb_sections(name: str) -> list[tuple[str, str]]:
    verb = index.load(name)
    options = [
        (("    " if option.spellings[0].startswith("--") else "") + signature(option), option.help)
        for option in verb.options
    ]
    return [
        ("Usage", usage(name, verb)),
        *(("", textwrap.fill(paragraph, _columns())) for paragraph in paragraphs(verb)),
        (
            "Options",
            _two_columns(options, min(max(len(term) for term, _ in options), _WIDEST_TERM)),
        ),
        ("Examples", "\n".join(verb.examples)),
    ]


def _overview_sections(family: str) -> list[tuple[str, str]]:
    sections = [("Usage", f"tuirunner [--home DIR] {f'{family} '.lstrip()}COMMAND [OPTIONS]")]
    for heading, group in index.GROUPS.items():
        rows = [(name, about) for name, (_, about) in group.items() if name.startswith(family)]
        if rows:
            sections.append((heading, _two_columns(rows, max(map(len, index.VERBS)))))
    if family:
        return [*sections, ("", f"`tuirunner {family} COMMAND --help` has examples.")]
    opening = "A durable, fair job queue with a terminal console. `--version` prints its version."
    return [("", textwrap.fill(opening, _columns())), *sections, ("Examples", _FIRST_STEPS)]


def _two_columns(rows: Iterable[tuple[str, str]], left: int) -> str:
    lines = []
    for term, text in rows:
        right = textwrap.wrap(text, max(_columns() - left - 4, 30), break_on_hyphens=False)
        lines.append(term if len(term) > left else f"{term:{left}}  {right.pop(0)}")
        lines += (" " * (left + 2) + line for line in right)
    return "\n".join(lines)


def _columns() -> int:
    return min(shutil.get_terminal_size().columns, _WIDEST)
