"""What `--help` prints."""

import inspect
import shutil
import sys
import textwrap
from collections.abc import Iterable

from tuirunner.cli.output.messages import Painter
from tuirunner.cli.parsing.arguments import Option, Verb
from tuirunner.cli.verbs import index
from tuirunner.present.topics import TOPICS

_WIDEST = 100
_WIDEST_TERM = 23
_FIRST_EXAMPLES = 3
_FIRST_STEPS = """\
tuirunner demo                 # see it at work
tuirunner add make test        # queue a command
tuirunner                      # run the queue, and watch
tuirunner add -h               # each command has examples"""


def help_text(name: str, *, short: bool = False) -> str:
    """The help of a verb, of a family such as "schedule", or for "" of the whole command.

    If it is `short`, options that are listed by topic are left out.
    """
    sections = _verb_sections(name, short) if name in index.VERBS else _overview_sections(name)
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


def by_topic(verb: Verb) -> dict[str, list[Option]]:
    """The options that most people need come first, under "". For most verbs that is all."""
    if not verb.common:
        return {"": list(verb.options)}
    left = {option.name: option for option in verb.options}
    found = {"": [left.pop(name) for name in verb.common]}
    *_, last = TOPICS
    for topic, fields in TOPICS.items():
        names = (field.replace("_", "-") for field in fields)
        found.setdefault(topic, []).extend(left.pop(name) for name in names if name in left)
    found[last] += left.values()
    return {topic: options for topic, options in found.items() if options}


def _verb_sections(name: str, short: bool) -> list[tuple[str, str]]:
    verb = index.load(name)
    topics = {topic: _option_lines(options) for topic, options in by_topic(verb).items()}
    options = topics.pop("")
    if not topics:
        return [
            ("Usage", usage(name, verb)),
            *(("", textwrap.fill(paragraph, _columns())) for paragraph in paragraphs(verb)),
            ("Options", options),
            ("Examples", "\n".join(verb.examples)),
        ]
    opening, *details = paragraphs(verb)
    sections = [
        ("Usage", usage(name, verb)),
        ("", textwrap.fill(opening, _columns())),
        ("Examples", "\n".join(verb.examples[:_FIRST_EXAMPLES])),
        ("Common options", options),
    ]
    if short:
        return [*sections, ("", f"`tuirunner {name} --help` has the other options, by topic.")]
    sections += topics.items()
    sections += [
        ("Details", "\n\n".join(textwrap.fill(each, _columns() - 2) for each in details)),
        ("More examples", "\n".join(verb.examples[_FIRST_EXAMPLES:])),
    ]
    return [(heading, body) for heading, body in sections if body]


def _option_lines(options: Iterable[Option]) -> str:
    rows = [
        (("    " if option.spellings[0].startswith("--") else "") + signature(option), option.help)
        for option in options
    ]
    return _two_columns(rows, min(max(len(term) for term, _ in rows), _WIDEST_TERM))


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
