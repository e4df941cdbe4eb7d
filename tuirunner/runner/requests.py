"""Requests that a runner hand over. They come through a socket in its directory, because after an
upgrade the command that asks may not be able to open the store until the runner has left it.

A request is a `Handover`, and its answer is `accepted` or `refused REASON`, as lines of JSON.
"""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import get_args

import trio

from tuirunner.keeper import sockets
from tuirunner.keeper.directory import RUNNER, Directory
from tuirunner.keeper.protocol import Decoder, encode
from tuirunner.model.errors import Refused
from tuirunner.model.runner import Handover

_TRY_AGAIN = 0.25
_TIME_TO_ASK = 5.0


def listen(directory: Directory) -> socket.socket:
    path = directory.socket_path(RUNNER)
    with suppress(FileNotFoundError):
        os.unlink(path)
    try:
        return sockets.listen(path)
    except OSError as error:
        raise Refused(f"cannot make the socket {path}: {error.strerror}") from None


async def serve(listener: socket.socket, grant: Callable[[Handover], Awaitable[None]]) -> None:
    """`grant` raises `Refused` if the runner is to stay."""
    listener.setblocking(False)
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            peer, _ = listener.accept()
        except OSError:  # no descriptor is left
            await trio.sleep(_TRY_AGAIN)
            continue
        with peer, suppress(OSError, ValueError), trio.move_on_after(_TIME_TO_ASK) as waiting:
            await trio.lowlevel.wait_readable(peer)
            waiting.deadline = float("inf")
            for kind, *_ in Decoder().feed(peer.recv(1024))[:1]:
                try:
                    if kind not in get_args(Handover):
                        raise Refused("it does not understand the request")
                    await grant(kind)
                except Refused as error:
                    peer.sendall(encode("refused", str(error)))
                else:
                    peer.sendall(encode("accepted"))
