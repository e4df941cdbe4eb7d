"""The limits of RHEL 8's SQLite. `.ci/run` also runs the whole suite on the real 3.26."""

import sqlite3

import pytest

from tests.support import limit_sqlite_as_on_rhel_8
from tuirunner import ALL, Queue, Selection, StoreError
from tuirunner.store.admin import audit
from tuirunner.store.db.database import marks


@pytest.fixture
def queue(settings, monkeypatch):
    limit_sqlite_as_on_rhel_8(monkeypatch)
    with Queue(settings) as opened:
        yield opened


def test_values_past_the_limit_on_variables_stay_what_they_were(queue):
    values = ["it's ? --", "'); DROP TABLE jobs; --", "é\0x", "", -5, 2**63 - 1, 0.1, None, b"\xff"]
    padding = range(1000)
    sql = f"SELECT 1-?, {marks(values)} WHERE 7 IN ({marks(padding)})"
    assert queue._db.query(sql, [-1, *values, *padding]) == [(2, *values)]


def test_more_than_999_of_everything(queue):
    names = tuple(f"it's {number}" for number in range(1100))
    parents = queue.submit_many([{"command": "x", "project": name, "key": name} for name in names])
    child = queue.submit("y", needs=list(parents))
    queue.pause(*names)
    assert len(list(queue.jobs())) == len(queue.page(limit=2000)) == 1101
    assert queue.count(Selection(projects=names, states=("blocked",), match="x")) == 1100
    assert len(queue.summary(Selection(projects=names))) == 1100
    assert len(dict(queue.specs())[child].needs) == 1100
    queue.cancel(ALL)
    assert len(queue.discard(ALL).ids) == 1101
    assert not audit.miscounts(queue._db)


def test_an_older_one_is_refused_with_a_remedy(settings, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    with pytest.raises(StoreError, match=r"3\.26 or later .* conda-forge"):
        Queue(settings)
