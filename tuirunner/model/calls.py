"""A call of a Python function: its limits, and its text, such as `tasks:resize("a.png", width=80)`.

The text is what people see, what a search looks in, and what the store keeps. Each value in it is
JSON, so the arguments can be read back from it exactly.
"""

import json

MAX_SIZE = 1_000_000  # bytes of JSON, in a call's arguments or in its result
MAX_DEPTH = 100

to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_read_value = json.JSONDecoder().raw_decode
_COMMA = ", "


def call_text(function: str, args: str, kwargs: str) -> str:
    """`args` and `kwargs` are as `to_json` writes them."""
    parts = [] if args == "[]" else [args[1:-1]]
    if kwargs != "{}":
        for name, value in json.loads(kwargs).items():
            parts.append(f"{name if name.isidentifier() else to_json(name)}={to_json(value)}")
    return f"{function}({_COMMA.join(parts)})"


def arguments_in(text: str) -> tuple[str, str]:
    """The `args` and `kwargs` that `call_text` was given."""
    at, end = text.index("(") + 1, len(text) - 1
    if "=" not in text:
        return f"[{text[at:end]}]", "{}"
    args, kwargs = [], []
    while at < end:
        name, start = _keyword_at(text, at)
        stop = _read_value(text, start)[1]
        if name is None:
            args.append(text[start:stop])
        else:
            kwargs.append(f"{name}: {text[start:stop]}")
        at = stop + len(_COMMA)
    return f"[{_COMMA.join(args)}]", f"{{{_COMMA.join(kwargs)}}}"


def _keyword_at(text: str, at: int) -> tuple[str | None, int]:
    """The argument's name as JSON, if it has one, and where its value starts."""
    if text[at] == '"':
        stop = _read_value(text, at)[1]
        return (text[at:stop], stop + 1) if text[stop] == "=" else (None, at)
    if text[at].isidentifier():  # a name, or else true, false or null
        comma = text.find(",", at)
        if (equals := text.find("=", at, len(text) if comma < 0 else comma)) > 0:
            return f'"{text[at:equals]}"', equals + 1
    return None, at
