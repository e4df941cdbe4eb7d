import pytest

from tests.console.pilot import PATIENCE, Operator
from tuirunner.console import main_screen
from tuirunner.console.app import Console
from tuirunner.console.data import activity, changes, feed


@pytest.fixture
def slow_work():
    """For a test of work that is slow, which the console shows and leaves in the background.

    In other tests nothing counts as slow, so that a busy machine does not change what a key does.
    """


@pytest.fixture
def console(request, settings, monkeypatch):
    """Opens consoles on the test's home."""
    monkeypatch.delenv("NO_COLOR", raising=False)
    if "slow_work" not in request.fixturenames:
        for module in (activity, feed, main_screen):
            monkeypatch.setattr(module, "SLOW", PATIENCE)
        monkeypatch.setattr(changes.Changes.start, "__defaults__", (PATIENCE,))
    opened = []

    def open_console(size=(120, 36), *, settings=settings, grouped=True, **options):
        app = Console(settings, **options)
        app.main.jobs.table.listing.grouped = grouped
        opened.append(Operator(app, size))
        return opened[-1]

    yield open_console
    for operator in opened:
        operator.close()
