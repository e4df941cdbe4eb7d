"""Filled stores. Ten million jobs take minutes to store, so those may be kept between runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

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
        with Server("wal_level=minimal", "max_wal_senders=0") as server:
            yield server.url()


@contextmanager
def filled(server: str | None, shape: str, size: int) -> Iterator[Store]:
    name = f"{shape.replace(' ', '_')}_{size}"
    url = server and f"{server}{'&' if '?' in server else '?'}dbname={name}"

    def make(store: Store) -> None:
        _on_server(server, f"CREATE DATABASE {name}")
        with store.connect() as queue:
            fill(queue, shape, size)

    folder = os.environ.get("WIDE_KEEP")
    if folder and size >= WORTH_KEEPING and server in (None, os.environ.get("WIDE_SERVER")):
        store = Store(f"{folder}/{'postgres' if server else 'sqlite'}_{name}", url)
        if not (mark := Path(store.home, "filled")).exists():
            mark.parent.mkdir(0o700, parents=True, exist_ok=True)
            make(store)
            mark.touch()
        yield store
        return
    with scratch(url) as store:
        make(store)
        try:
            yield store
        finally:
            _on_server(server, f"DROP DATABASE {name} WITH (FORCE)")


def _on_server(url: str | None, statement: str) -> None:
    if url:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(statement)
