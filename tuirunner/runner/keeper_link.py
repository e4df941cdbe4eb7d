"""A runner's connection to one keeper, and the processes that it has there."""

import logging
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio
from trio.lowlevel import wait_readable, wait_writable

from tuirunner.keeper import protocol
from tuirunner.keeper.client import Channel
from tuirunner.keeper.protocol import Exit, Inventory, Message, Running, encode
from tuirunner.runner.environments import Environment
from tuirunner.runner.stopper import Stopper

logger = logging.getLogger(__name__)

_ENVIRONMENTS_KEPT = 32


class KeptProcess:
    """A job's or a hook's process, as its keeper last described it."""

    __slots__ = ("_ended", "exit", "link", "on_change", "state")

    def __init__(self, link: "KeeperLink", state: Running) -> None:
        self.link = link
        self.state = state
        self.exit: Exit | None = None
        self.on_change: Callable[[], None] | None = None
        self._ended = trio.Event()

    def end(self, ending: Exit) -> None:
        on_change = self.on_change
        self.exit, self.on_change = ending, None  # no cycle is left for the garbage collector
        self._ended.set()
        if on_change:
            on_change()

    def tell(self, kind: str, *values: object) -> None:
        self.link.send(kind, self.state.marker, *values)
        self.link.flush()

    async def wait(self, stopper: Stopper | None = None) -> Exit:
        """Cancelling the stopper's scope stops the process. Any other cancellation leaves it be."""
        if stopper:
            with stopper.scope:
                await self._ended.wait()
            if not self.exit:
                self.tell("stop", *stopper.ending())
        if not self.exit:
            await self._ended.wait()
        assert self.exit
        return self.exit


class KeeperLink:
    def __init__(self, name: str, channel: Channel | None, inventory: Inventory) -> None:
        """There is no channel to a keeper that has exited and left a file."""
        self.name = name
        self.pid = inventory.pid
        self.channel = channel
        self.processes: dict[str, KeptProcess] = {}  # each until its exit has been stored
        self.dismissed = False
        self.has_workers = False  # warm ones, for calls
        self._environments: dict[Environment, int] = {}
        self._unsent = bytearray()
        self._blocked = trio.Event()
        for state in inventory.running:
            self.add(state)
        for ending in inventory.exits:
            self.add(Running(ending.marker)).end(ending)
        if channel:
            channel.socket.setblocking(False)

    def add(self, state: Running) -> KeptProcess:
        process = self.processes[state.marker] = KeptProcess(self, state)
        return process

    def number_of(self, environment: Environment) -> int:
        """The keeper is sent an environment once for all the jobs that share it."""
        if (number := self._environments.get(environment)) is None:
            if len(self._environments) == _ENVIRONMENTS_KEPT:
                self._environments.clear()
            number = self._environments[environment] = len(self._environments)
            self.send("environment", number, *environment.as_values())
        return number

    def forget(self, markers: Sequence[str]) -> None:
        for marker in markers:
            del self.processes[marker]
        self.send("forget", markers)

    def send(self, *message: object) -> None:
        """It goes at the next `flush`, so that a whole step's orders wake the keeper once."""
        if self.channel:
            self._unsent += encode(*message)

    def flush(self) -> None:
        if self.channel and self._unsent:
            try:
                del self._unsent[: self.channel.socket.send(self._unsent)]
            except BlockingIOError:
                pass
            except OSError:  # the reader finds that the keeper has gone
                self._unsent.clear()
            if self._unsent:
                self._blocked.set()

    async def serve(self) -> None:
        """Returns when the keeper has gone."""
        if (channel := self.channel) is None:
            return
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write_when_there_is_room, channel.socket)
            with suppress(ConnectionError):
                while True:
                    while channel.unread:
                        self._receive(channel.unread.popleft())
                    await wait_readable(channel.socket)
                    with suppress(BlockingIOError):
                        channel.read()
            nursery.cancel_scope.cancel()
        self.channel, self.has_workers = None, False
        channel.close()

    async def _write_when_there_is_room(self, peer: socket.socket) -> None:
        while True:
            await self._blocked.wait()
            self._blocked = trio.Event()
            await wait_writable(peer)
            self.flush()

    def _receive(self, message: Message) -> None:
        kind, *values = message
        if kind == "warning":
            logger.warning("%s", *values)
        elif kind == "exit":
            self.processes[values[0]].end(protocol.read(Exit, values))
        elif kind == "workers":
            [self.has_workers] = values
        elif kind == "running":
            process = self.processes[values[0]]
            process.state = protocol.read(Running, values)
            if process.on_change:
                process.on_change()

    def dismiss(self) -> None:
        self.dismissed = True
        self.send("quit")
        self.flush()

    def close(self) -> None:
        """Blocks until all is sent, and until a keeper that was dismissed has gone."""
        channel, self.channel = self.channel, None
        if channel:
            with suppress(OSError), channel.socket as peer:
                peer.setblocking(True)
                peer.sendall(self._unsent)
                while self.dismissed and peer.recv(1 << 16):
                    pass
            if self.dismissed:
                self.reap()

    def reap(self) -> None:
        """Once its connection has ended. It is a child only if this process started it."""
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)
