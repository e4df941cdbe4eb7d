"""Checking the addresses of `notify` without sending anything."""

from collections.abc import Iterator

from tuirunner.model.alerts import NO_APPRISE, NOT_UNDERSTOOD, channels
from tuirunner.model.settings import Settings


def address_problems(settings: Settings) -> Iterator[tuple[str, str]]:
    """The name of each address that could never work, and why."""
    if not settings.notify:
        return
    try:
        import apprise
    except ImportError:
        yield "notify", NO_APPRISE
        return
    apprise.logger.disabled = True  # its words may quote an address
    for name, address in channels(settings).items():
        if address and apprise.Apprise.instantiate(address) is None:
            yield name, NOT_UNDERSTOOD
