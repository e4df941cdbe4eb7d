"""A relay on the loopback that puts a throwaway PostgreSQL server at a distance.

It runs as a process of its own, on the standard library alone. The whole round trip is added to
what the server sends. Clients cannot tell that from half each way, and it saves a wake-up.
"""

import os
import select
import selectors
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self
from urllib.parse import parse_qs, urlsplit

_ORDERS = 0  # standard input: each byte stalls or continues the relay, and its end ends it
_RETRY = 0.001  # after a write that found no room


class Relay:
    """`url` reaches the same database as the URL that it is given, `round_trip` seconds away."""

    def __init__(self, url: str, round_trip: float = 0) -> None:
        direct = urlsplit(url)
        [folder] = parse_qs(direct.query)["host"]
        with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
            arguments = listener.fileno(), f"{folder}/.s.PGSQL.5432", round_trip
            self._process = subprocess.Popen(
                [sys.executable, "-IS", __file__, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                pass_fds=[listener.fileno()],
            )
            port = listener.getsockname()[1]
        self.url = f"postgresql://{direct.username}@127.0.0.1:{port}{direct.path}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """As in a partition, no byte passes and no connection closes. Afterwards all arrives."""
        self._toggle()
        try:
            yield
        finally:
            self._toggle()

    def _toggle(self) -> None:
        self._process.stdin.write(b".")
        self._process.stdout.read(1)


class _Stream:
    """One direction of one connection. An empty message stands for its end."""

    def __init__(self, source: socket.socket, sink: socket.socket, delay: float) -> None:
        self.source, self.sink, self.delay = source, sink, delay
        self.messages: deque[tuple[float, bytes]] = deque()  # each with the time when it is due

    def receive(self) -> bool:
        """False at the end."""
        try:
            data = self.source.recv(1 << 16)
        except OSError:
            data = b""
        self.messages.append((time.monotonic() + self.delay, data))
        return bool(data)

    def send_what_is_due(self, now: float) -> None:
        while self.messages and self.messages[0][0] <= now:
            _, data = self.messages.popleft()
            try:
                if not data:
                    self.sink.shutdown(socket.SHUT_WR)
                sent = data and self.sink.send(data, socket.MSG_DONTWAIT)
            except BlockingIOError:
                sent = 0
            except OSError:  # the other direction will find that the connection has gone
                continue
            if data and sent < len(data):
                self.messages.appendleft((now + _RETRY, data[sent:]))


def _accept(listener: socket.socket, path: str, round_trip: float) -> list[_Stream]:
    """Their sockets close when neither stream is referred to any more."""
    client, server = listener.accept()[0], socket.socket(socket.AF_UNIX)
    if server.connect_ex(path):
        return []
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return [_Stream(client, server, 0), _Stream(server, client, round_trip)]


def _relay(listener: socket.socket, path: str, round_trip: float) -> None:
    selector, laden = selectors.DefaultSelector(), set[_Stream]()
    selector.register(listener, selectors.EVENT_READ)
    selector.register(_ORDERS, selectors.EVENT_READ)
    while True:
        is_ready = True
        if laden:  # epoll's own timeout is in whole milliseconds
            wait = min(stream.messages[0][0] for stream in laden) - time.monotonic()
            is_ready = bool(select.select([selector], [], [], max(wait, 0))[0])
        for key, _ in selector.select() if is_ready else ():
            if key.data:
                laden.add(key.data)
                if not key.data.receive():
                    selector.unregister(key.fileobj)
            elif key.fileobj is listener:
                for stream in _accept(listener, path, round_trip):
                    selector.register(stream.source, selectors.EVENT_READ, stream)
            else:
                for _ in ("stall", "continue"):
                    if not os.write(1, os.read(_ORDERS, 1)):
                        return
        now = time.monotonic()
        for stream in laden:
            stream.send_what_is_due(now)
        laden = {stream for stream in laden if stream.messages}


if __name__ == "__main__":
    _relay(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], float(sys.argv[3]))
