import pytest

from tests.console.pilot import Operator
from tuirunner.console.app import Console


@pytest.fixture
def console(settings, monkeypatch):
    """Opens consoles on the test's home."""
    monkeypatch.delenv("NO_COLOR", raising=False)
    opened = []

    def open_console(size=(120, 36), *, settings=settings, **options):
        opened.append(Operator(Console(settings, **options), size))
        return opened[-1]

    yield open_console
    for operator in opened:
        operator.close()
