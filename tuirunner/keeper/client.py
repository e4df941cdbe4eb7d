"""Talking to a keeper from another process on its machine. These calls block."""

import socket
from collections import deque
from contextlib import closing, suppress
from typing import Self

from tuirunner.keeper import exit_file, sockets
from tuirunner.keeper.directory import Directory
from tuirunner.keeper.protocol import (
    VERSION,
    Decoder,
    Inventory,
    Message,
    as_bytes,
    as_text,
    encode,
)
from tuirunner.model import variables
from tuirunner.model.errors import Refused

PATIENCE = 20.0


class Channel:
    """A connection to a keeper. Its methods raise ConnectionError once the keeper has gone."""

    def __init__(self, peer: socket.socket) -> None:
        self.socket = peer
        self.decoder = Decoder()
        self.unread: deque[Message] = deque()

    def send(self, *message: object) -> None:
        self.socket.sendall(encode(*message))

    def read(self) -> None:
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionResetError
        self.unread.extend(self.decoder.feed(data))

    def receive(self) -> Message:
        while not self.unread:
            self.read()
        return self.unread.popleft()

    def ask_for_inventory(self, *request: object) -> Inventory:
        """The first exchange on a connection."""
        self.send(*request)
        if (version := self.receive()[1]) > VERSION:
            raise Refused(
                f"running jobs are kept by a newer tuirunner (protocol {version}; this one speaks "
                f"up to {VERSION}): use that version until they have ended"
            )
        return Inventory.from_values(*self.receive()[1:])

    def close(self) -> None:
        self.socket.close()


def reach(
    directory: Directory, keeper: str, *request: object, patience: float = PATIENCE
) -> tuple[Channel | None, Inventory | None]:
    """A live keeper gives both, one that has exited an inventory, and one that died neither."""
    try:
        channel = Channel(sockets.connect(directory.socket_path(keeper), patience))
        try:
            return channel, channel.ask_for_inventory(*request)
        except BaseException:
            channel.close()
            raise
    except (ConnectionError, FileNotFoundError):
        # A keeper writes the file before it closes its socket.
        return None, exit_file.read(directory.exits_path(keeper))
    except TimeoutError:
        raise Refused(
            f"the keeper behind {directory.socket_path(keeper)} does not answer. If it has been "
            "stopped, continue it; if it is killed, its jobs are lost"
        ) from None


def _keeper_of(home: str, marker: str) -> Channel:
    directory = Directory(home, variables.token_in(marker))
    if (record := directory.read()) is None:
        raise Refused("it was not started from this home")
    for keeper in reversed(record.keepers):
        channel, inventory = reach(directory, keeper, "list")
        if channel and inventory:
            if any(each.marker == marker for each in inventory.running):
                return channel
            channel.close()
    raise Refused("it is not running")


def _request(channel: Channel, *message: object) -> None:
    try:
        channel.send(*message)
        kind, *reason = channel.receive()
    except ConnectionError:
        raise Refused("it has ended") from None
    if kind != "accepted":
        raise Refused(*reason)


def send(home: str, marker: str, data: bytes) -> None:
    """Type into an interactive job. A refusal's message is a clause about the job."""
    with closing(_keeper_of(home, marker)) as channel:
        _request(channel, "type", marker, as_text(data))


class Attachment:
    """A live view of an interactive job's terminal. It may be closed, or dropped, at any time."""

    def __init__(self, home: str, marker: str) -> None:
        """A refusal's message is a clause about the job."""
        self._marker = marker
        self._channel = _keeper_of(home, marker)
        try:
            _request(self._channel, "attach", marker)
        except BaseException:
            self.close()
            raise
        self.ended = False
        # What came with the answer, which `select` would not announce.
        self.recent = self._take_output()

    def fileno(self) -> int:
        return self._channel.socket.fileno()

    def read(self) -> bytes:
        """Call it when `fileno` is readable. It may give nothing. `ended` tells of the end."""
        try:
            self._channel.read()
        except ConnectionError:
            self.ended = True
        return self._take_output()

    def _take_output(self) -> bytes:
        messages = list(self._channel.unread)
        self._channel.unread.clear()
        self.ended |= ["ended"] in messages
        return b"".join(as_bytes(each[1]) for each in messages if each[0] == "output")

    def type(self, data: bytes) -> None:
        with suppress(ConnectionError):  # `read` tells of it
            self._channel.send("type", self._marker, as_text(data))

    def resize(self, lines: int, columns: int) -> None:
        with suppress(ConnectionError):
            self._channel.send("resize", self._marker, lines, columns)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
