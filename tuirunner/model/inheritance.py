"""What a job inherits from the process that submitted it."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

# Whether Python reads arguments, variables and file names as the store keeps them.
LOCALE_IS_UTF8 = sys.getfilesystemencoding() == "utf-8"


class ProcessAttributes(NamedTuple):
    """What a child takes from its parent besides the variables and the directory."""

    umask: int
    nice: int
    limits: Mapping[str, tuple[int, int]]  # soft and hard, by names such as NOFILE


UNDER_CRON = ProcessAttributes(umask=0o022, nice=0, limits={})


class Inheritance(NamedTuple):
    """A part that was not stored is None, and the job then has its runner's."""

    variables: Mapping[str, str] | None = None
    attributes: ProcessAttributes | None = None


def to_bytes(text: str) -> bytes:
    """A job's text stands for its bytes in UTF-8, whatever the locale of the runner."""
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def from_locale(text: str) -> str:
    """A job's text for the bytes that this process would pass to a program for `text`."""
    if LOCALE_IS_UTF8:
        return text
    try:
        return from_bytes(os.fsencode(text))
    except UnicodeEncodeError:  # the locale has no bytes for it, so it cannot have come from there
        return text
