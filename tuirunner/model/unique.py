"""A `unique` value that holds for one directory.

One that is made from placeholders names files such as `a.csv`, and another directory has its own.
The directory is written into the value, so that `export` and `edit` carry it like any other text.
"""


def in_directory(text: str, directory: str, limit: int) -> str:
    """Past `limit` characters, the end gives way to a digest of the whole."""
    whole = f"{text} (in {directory})"
    if len(whole) <= limit:
        return whole
    from hashlib import sha256

    digest = sha256(whole.encode()).hexdigest()[:32]
    return f"{whole[: limit - len(digest) - 3]}...{digest}"


def text_and_directory(unique: str) -> tuple[str, str] | None:
    """What `in_directory` was given, if the value has its form."""
    text, mark, rest = unique.rpartition(" (in /")
    return (text, "/" + rest[:-1]) if mark and rest.endswith(")") else None
