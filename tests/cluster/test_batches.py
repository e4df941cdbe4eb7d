"""A writer's statements, which PostgreSQL is sent together and with their values written in."""

import pytest

from tuirunner import StoreError
from tuirunner.store.db.postgres import batch
from tuirunner.store.jobs.ledger import Ledger


@pytest.mark.parametrize(
    "value",
    [
        *("it's", "\\'; DROP TABLE jobs; --", "$1 ? %s", "日本\n", ""),
        *(b"\0'\\\xff", -(2**63), 0.1 + 0.2, -1e-300, float("inf"), None),
    ],
)
def test_a_value_stays_as_it_is(queue, value):
    with Ledger(queue._db) as ledger:
        assert ledger.db.query("SELECT ?", (value,)) == [(value,)]


def test_an_error_undoes_the_whole_batch_and_spoils_no_later_one(queue):
    def write(divisor):
        with Ledger(queue._db) as ledger:
            ledger.write("INSERT INTO tags VALUES ('before', ?)", (divisor,))
            ledger.write("INSERT INTO tags VALUES ('fails', 1 / ?)", (divisor,))
            ledger.write("INSERT INTO tags VALUES ('after', ?)", (divisor,))

    with pytest.raises(StoreError, match="division by zero"):
        write(0)
    write(1)
    assert queue._db.column("SELECT job FROM tags") == [1, 1, 1]


def test_the_server_is_left_with_a_bounded_number_of_statements(queue, monkeypatch):
    monkeypatch.setattr(batch, "_MOST_PREPARED", 5)
    prepared = "SELECT count(*) FROM pg_prepared_statements WHERE from_sql"
    before = queue._db.value(prepared)
    with Ledger(queue._db) as ledger:
        assert [ledger.db.value(f"SELECT {n}") for n in range(20)] == list(range(20))
    assert queue._db.value(prepared) <= before + 5
