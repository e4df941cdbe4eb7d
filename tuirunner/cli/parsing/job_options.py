"""The fields of a job file, as options."""

import sys
from collections.abc import Iterable

from tuirunner.cli.output.messages import say
from tuirunner.cli.parsing.arguments import Arguments, Option
from tuirunner.client.base import Client
from tuirunner.jobspec.faults import FieldError, key_name
from tuirunner.jobspec.files import read_start
from tuirunner.jobspec.locales import fields_from_locale
from tuirunner.jobspec.values import group_name, is_descriptor, label
from tuirunner.model.fields import Field
from tuirunner.model.groups import MARK, group_in, is_automatic
from tuirunner.model.inheritance import from_locale
from tuirunner.model.spec import OF_JOB, OF_SCHEDULE, JobSpec
from tuirunner.model.stored_input import MAX_INPUT

_FIELDS = OF_JOB | OF_SCHEDULE
# The option of such a flag takes a value, since a switch could not turn it off.
_ON_BY_DEFAULT = [name for name, value in JobSpec._field_defaults.items() if value is True]
_SINGULARS = {"tags": "tag", "params": "param", "resources": "resource"}
_SINGULARS |= {"inputs": "input", "outputs": "output"}


def options_for(fields: Iterable[Field]) -> list[Option]:
    options = []
    for field in fields:
        name = field.name.replace("_", "-")
        if field.name in _ON_BY_DEFAULT:
            options.append(_option(name, field._replace(metavar="true|false")))
            options.append(Option(f"no-{name}", None, f"Short for --{name} false"))
        else:
            options.append(_option(name, field))
    return options


def _option(name: str, field: Field) -> Option:
    return Option(
        name,
        "|".join(field.choices) or field.metavar or None,
        field.help + (f" (default: {field.default})" if field.metavar and field.default else ""),
        short=field.short,
        also=_SINGULARS.get(field.name, ""),
        repeats=_repeats(field),
    )


def fields_of(args: Arguments) -> dict[str, object]:
    fields: dict[str, object] = {}
    for option, texts in args.given.items():
        if (name := option.removeprefix("no-").replace("-", "_")) in _ON_BY_DEFAULT:
            args.at_most_one(name.replace("_", "-"), f"no-{name.replace('_', '-')}")
            fields[name] = not option.startswith("no-") and texts[0]
        elif field := _FIELDS.get(option.replace("-", "_")):
            fields[field.name] = field.kind == "flag" or (texts if _repeats(field) else texts[0])
    if (path := args.text("stdin")) and (path == "-" or is_descriptor(path)):
        fields["stdin"] = _read_input(args, path)
    return fields_from_locale(fields)


def _read_input(args: Arguments, path: str) -> bytes:
    """Up to one byte more than can be stored, which is enough for the field to be refused."""
    if path in ("-", "/dev/stdin"):
        for option in ("each", "table", "commands", "file"):
            if args.text(option) == "-":
                raise args.misuse(f"--stdin and --{option} cannot both read standard input")
        if sys.stdin.isatty():
            say("Type the job's input, and then Ctrl+D.")
    return read_start(path, MAX_INPUT + 1)


def job_fields_of(args: Arguments, queue: Client) -> dict[str, object]:
    """As `fields_of`, with the stored jobs that `needs` and `after` name replaced by their ids or
    their group. Beside a job file, a name is that of a job in the file."""
    fields = fields_of(args)
    for name in ("needs", "after"):
        parents: list[int | str] = []
        for word in (word.strip() for text in args.texts(name) for word in text.split(",")):
            parents += _parents(args, queue, word) if word else []
        if parents:
            fields[name] = parents
    return fields


def settings_of_fields(args: Arguments, queue: Client) -> dict[str, object]:
    """What each `--set FIELD=VALUE` gives, read as the field's own option would be. With no value
    it is None."""
    as_options, direct = Arguments(args.verb), dict[str, object]()
    plurals = {singular: name for name, singular in _SINGULARS.items()}
    for text in args.texts("set"):
        key, equals, value = text.partition("=")
        if not equals:
            raise args.misuse(f"--set takes FIELD=VALUE, not {text!r}")
        field = OF_JOB.get(name := plurals.get(key_name(key), key_name(key)))
        option = name.replace("_", "-")
        if name in direct or (option in as_options.given and not (field and _repeats(field))):
            raise args.misuse(f"--set gives {name} twice")
        if field and field.kind != "flag" and value:
            as_options.given.setdefault(option, []).append(value)
        else:
            direct[name] = value or None
    return direct | job_fields_of(as_options, queue)


def _parents(args: Arguments, queue: Client, word: str) -> list[int | str]:
    from tuirunner.cli.parsing.selection import named_by
    from tuirunner.jobspec.selection import is_a_name

    is_stored = is_a_name(word) and not args.flag("file")
    if not (is_stored or word.lower() == "last" or is_automatic(group_in(word) or "")):
        return [word]
    selection = named_by([word], args.values("project", label))
    parents = queue.as_parents(selection)
    # A job cannot wait for the group that it joins, but it can for those that are in it already.
    if selection.last and parents == [MARK + (args.value("group", group_name) or "")]:
        return list(queue.ids(selection))
    return parents


def command_of(args: Arguments, words: list[str]) -> dict[str, object]:
    """The field that the words give: one is a line for the shell, and several are an exact argv.
    There are none if an option says what to run."""
    if words and args.flag("call"):
        raise args.misuse("give a command or --call, not both; a call takes --call-args JSON")
    if not (words or args.flag("call") or args.flag("commands")):
        other = "--file" if args.verb == "add" else "--call"
        raise args.misuse(f"`{args.verb}` needs a command, or {other}")
    argv = list(map(from_locale, words))
    return {"command": argv[0] if len(argv) == 1 else argv} if argv else {}


def as_typed(error: FieldError) -> str:
    """A field's fault, naming the option that gave it."""
    option = _SINGULARS.get(error.field, error.field).replace("_", "-")
    name = "COMMAND" if error.field == "command" else f"--{option}"
    return f"{name}: {error.problem}"


def _repeats(field: Field) -> bool:
    return field.kind in ("list", "table") and field.name != "each"
