"""Filled stores. Ten million jobs take minutes to store, so those may be kept between runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.harness import Store, scratch
from tests.postgres import Server
from tests.store.shapes import fill

WORTH_KEEPING = 1_000_000  # each run finishes a few jobs, which a smaller store would show


@contextmanager
def server_of(database: str) -> Iterator[str | None]:
    if database == "sqlite":
        yield None
    elif url := os.environ.get("WIDE_SERVER"):
        yield url
    else:
        with Server("max_wal_size=8GB") as server:
            yield server.url()


@contextmanager
def filled(server: str | None, shape: str, size: int) -> Iterator[Store]:
    name = f"{shape.replace(' ', '_')}_{size}"
    url = server and f"{server}{'&' if '?' in server else '?'}dbname={name}"
    folder = os.environ.get("WIDE_KEEP")
    with ExitStack() as stack:
        if folder and size >= WORTH_KEEPING and server in (None, os.environ.get("WIDE_SERVER")):
            store = Store(f"{folder}/{'postgres' if server else 'sqlite'}_{name}", url)
            is_new = not os.path.exists(store.home)
            if is_new and server:
                _on_server(server, f"CREATE DATABASE {name}")
        else:
            store, is_new = stack.enter_context(scratch(url)), True
            if server:
                _on_server(server, f"CREATE DATABASE {name}")
                stack.callback(_on_server, server, f"DROP DATABASE {name} WITH (FORCE)")
        if is_new:
            os.makedirs(store.home, 0o700, exist_ok=True)
            with store.connect() as queue:
                fill(queue, shape, size)
        yield store


def _on_server(url: str, statement: str) -> None:
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)
