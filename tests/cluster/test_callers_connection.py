"""`submit(connection=)`, and which connections it takes."""

import asyncio

import psycopg
import pytest

import tuirunner
from tuirunner import BadInput


def test_an_async_connection_is_refused(queue, on_postgres):
    async def submit():
        async with await psycopg.AsyncConnection.connect(on_postgres) as connection:
            with pytest.raises(BadInput, match="AsyncConnection"):
                queue.submit("true", connection=connection)

    asyncio.run(submit())


def test_other_objects_and_spent_connections_are_refused(queue, on_postgres):
    with psycopg.connect(on_postgres) as connection:
        for wrong in (on_postgres, connection.cursor(), False):
            with pytest.raises(BadInput, match=r"must be a psycopg\.Connection, not a \w+\.\w+$"):
                queue.submit("true", connection=wrong)
        with pytest.raises(psycopg.DataError):
            connection.execute("SELECT 1 / 0")
        with pytest.raises(BadInput, match="roll it back"):
            queue.submit("true", connection=connection)
    with pytest.raises(BadInput, match="is closed"):
        queue.submit("true", connection=connection)
    assert not queue.ids()


def test_a_connection_still_serves_after_the_server_restarts(own_server, home):
    with tuirunner.connect(database_url=own_server.url()) as queue:
        own_server.stop()
        own_server.start()
        with psycopg.connect(own_server.url()) as connection:
            job_id = queue.submit("true", connection=connection)
        assert list(queue.ids()) == [job_id]


def test_another_database_is_refused_and_its_transaction_goes_on(queue, postgres):
    with postgres.database() as url, psycopg.connect(url) as connection:
        with pytest.raises(BadInput, match="not to the queue's"):
            queue.submit("true", connection=connection)
        with tuirunner.connect(database_url=url) as other:  # now it has a queue of its own
            with pytest.raises(BadInput, match="not to the queue's"):
                queue.submit("true", connection=connection)
            assert connection.execute("SELECT 1").fetchall() == [(1,)]
            connection.commit()
            assert not other.ids()


def test_a_job_may_need_a_group_that_is_stored_or_in_the_same_transaction(queue, on_postgres):
    queue.submit("true", group="stored")
    with psycopg.connect(on_postgres) as connection:
        queue.submit("true", group='né"w', connection=connection)
        last = queue.submit("true", needs=["@stored", '@né"w'], connection=connection)
        for fields in ({"needs": "@né"}, {"group": "77"}):
            with pytest.raises(BadInput, match="there is no group"):
                queue.submit("true", connection=connection, **fields)
    assert queue.job(last).reason == "needs"
