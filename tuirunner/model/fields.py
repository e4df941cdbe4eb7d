"""How a field of a job or a schedule is declared. The declarations are in `spec.py`.

The option, the job file's key, the Python keyword, the form's entry, the JSON Schema, the storage,
`show`, `export` and the manual's table all come from one declaration.
"""

from typing import Any, Literal, NamedTuple, get_args

Kind = Literal[
    "command", "text", "integer", "amount", "size", "priority", "duration", "time", "flag",
    "choice", "list", "table", "json",
]  # fmt: skip


class Field(NamedTuple):
    kind: Kind  # the option of a `list` or a `table` may be repeated; a `flag` takes no value
    help: str
    metavar: str = ""  # what a usage line calls its value
    default: str = ""  # in words
    placeholders: bool = False  # whether `each`, `matrix` and `table` fill them in
    syntax: str = ""  # names its parser, if that of its kind will not do
    bounds: tuple[int, int] = (0, 10**9)  # of an integer
    short: str = ""  # the letter of its short option
    # `declared_in` fills these in.
    name: str = ""
    choices: tuple[str, ...] = ()


def declared_in(spec: type[Any]) -> tuple[Field, ...]:
    """The fields of a class whose attributes are written `name: Annotated[type, Field(...)]`."""
    found = []
    for name, annotation in spec.__annotations__.items():
        for field in getattr(annotation, "__metadata__", ()):
            if field.kind == "choice":
                choices = get_args(annotation.__origin__)
                field = field._replace(metavar="HOW", default=choices[0], choices=choices)
            found.append(field._replace(name=name))
    return tuple(found)
