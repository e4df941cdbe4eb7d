import pytest

from tests.postgres import Server


@pytest.fixture
def database(on_postgres):
    return "postgres"


@pytest.fixture
def own_server(monkeypatch):
    """A server that the test may stop. Ask for it first."""
    with Server.or_skip() as server:
        yield server
