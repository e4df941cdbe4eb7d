"""The keeper's end of a connection, on which it never waits."""

import socket
from collections.abc import Callable

from tuirunner.keeper.loop import Loop
from tuirunner.keeper.protocol import VERSION, Decoder, Message, encode


class Connection:
    def __init__(
        self,
        loop: Loop,
        peer: socket.socket,
        on_message: Callable[["Connection", Message], None],
    ) -> None:
        self.closed = False
        self.unsent = bytearray()
        self._loop = loop
        self._socket = peer
        self._on_message = on_message
        self._decoder = Decoder()
        self._waits_for_room = False
        peer.setblocking(False)
        loop.watch(peer.fileno(), self.read)
        self.send("hello", VERSION)

    def send(self, *message: object) -> None:
        """It goes at the next `flush`."""
        if not self.closed:
            self.unsent += encode(*message)

    def flush(self) -> None:
        if self.closed or not self.unsent:
            return
        try:
            del self.unsent[: self._socket.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the peer has gone, but what it sent before that is still to be read
            self.unsent.clear()
        if self._waits_for_room != bool(self.unsent):
            self._waits_for_room = bool(self.unsent)
            self._loop.watch_for_room(self._socket.fileno(), self._waits_for_room)

    def read(self) -> bool:
        """Act on what has arrived. False if there was nothing."""
        try:
            data = self._socket.recv(1 << 16)
            messages = self._decoder.feed(data)
        except BlockingIOError:
            return False
        except (OSError, ValueError):
            data, messages = b"", []
        for message in messages:
            self._on_message(self, message)
        if not data:
            self.close()
        return bool(data)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.unwatch(self._socket.fileno())
            self._socket.close()
