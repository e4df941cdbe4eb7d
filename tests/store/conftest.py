from contextlib import closing

import pytest

from tests.store.simulation import Clock, PaperRunner
from tuirunner.store.admin import audit
from tuirunner.store.db.connect import open_database


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def db(settings, migrated):
    with closing(open_database(settings)) as opened:
        yield opened


@pytest.fixture
def paper(db):
    """Starts runners that claim and finish jobs without running them. Afterwards, all that the
    store keeps for speed must agree with its jobs."""
    started = []

    def start(**overrides):
        started.append(PaperRunner(**overrides))
        return started[-1]

    yield start
    for runner in started:
        runner.close()
    assert audit.miscounts(db) == []
