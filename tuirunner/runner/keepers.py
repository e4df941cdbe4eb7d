"""A runner's keepers: its own, which gets every new job, and those that it has adopted.

An adopted keeper sees its own jobs out, on the code that it was started with, and then goes.
"""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress

import trio

from tuirunner.keeper import sockets
from tuirunner.keeper.client import Channel, reach
from tuirunner.keeper.directory import RUNNER, Directory, Record
from tuirunner.keeper.protocol import Exit, Running, Start
from tuirunner.keeper.roster import Roster
from tuirunner.keeper.trees import stop_trees
from tuirunner.model import variables
from tuirunner.model.errors import Refused
from tuirunner.model.settings import Settings
from tuirunner.runner.keeper_link import KeeperLink, KeptProcess
from tuirunner.runner.threads import in_thread

logger = logging.getLogger(__name__)

_PROGRAM = "import sys; sys.path += sys.argv[5:]; from tuirunner.keeper.server import main; "
_PROGRAM += "main(*sys.argv[1:5])"
_TRY_AGAIN = 0.5


class _NewKeeper:
    """It loads its modules while the runner does other work, until `link` is called."""

    def __init__(self, settings: Settings, directory: Directory) -> None:
        self._name = os.urandom(4).hex()
        self._kill_grace = settings.kill_grace
        marker = variables.keepers_marker(directory.token)
        package_root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        try:
            with (
                ExitStack() as on_error,
                sockets.listen(directory.socket_path(self._name)) as listener,
            ):
                ours, theirs = map(on_error.enter_context, socket.socketpair())
                descriptors = listener.fileno(), theirs.fileno()
                command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _PROGRAM]
                command += [settings.home, directory.exits_path(self._name), *map(str, descriptors)]
                self._process = subprocess.Popen(
                    [*command, package_root, *filter(os.path.isabs, sys.path)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=descriptors,
                    cwd="/",
                    # With its own marker, it outlives a cancel of a job that started this runner.
                    env=variables.runners(os.environ) | {variables.MARKER: marker},
                    start_new_session=True,
                )
                on_error.pop_all()
        except OSError as error:
            raise Refused(f"cannot start the keeper: {error.strerror}") from None
        theirs.close()
        self._channel = Channel(ours)

    def link(self) -> KeeperLink:
        assert self._process.stderr
        with self._process.stderr as said:
            lines = said.read().decode(errors="replace").splitlines()
        try:
            inventory = self._channel.ask_for_inventory("adopt", self._kill_grace)
        except ConnectionError:
            self._channel.close()
            self._process.wait()
            reason = lines[-1] if lines else "it exited"
            raise Refused(f"cannot start the keeper: {reason}") from None
        self._process.returncode = 0  # or `subprocess` would reap it, and its link must
        return KeeperLink(self._name, self._channel, inventory)


class Keepers:
    def __init__(self, settings: Settings, directory: Directory, *, tied: bool) -> None:
        """The directory is locked. This blocks while it adopts the keepers that are named there.
        Jobs that are `tied` to the runner are stopped if it dies."""
        self._tied = tied
        self.directory = directory
        self.record = directory.read() or Record()
        self.current: KeeperLink | None = None  # None while a dead one is being replaced
        self.links: list[KeeperLink] = []
        # Only then is it certain that a job which none of them has was never started.
        self.all_found = bool(self.record.keepers)
        self._settings = settings
        self._roster = Roster(settings.home)
        self._lease_ends: float | None = None
        self._own: _NewKeeper | None = _NewKeeper(settings, directory)
        try:
            for name in self.record.keepers:
                self._adopt(name)
        except BaseException:
            self.close()
            raise

    def _adopt(self, name: str) -> None:
        channel, inventory = reach(self.directory, name, "adopt", self._settings.kill_grace)
        if inventory:
            self.links.append(link := KeeperLink(name, channel, inventory))
            if self._tied:
                link.send("tie")
                link.flush()
        else:
            self.all_found = False

    def processes(self) -> dict[str, KeptProcess]:
        """A claim that was given back and made again has the same marker, so the later one wins."""
        return {marker: each for link in self.links for marker, each in link.processes.items()}

    def await_own(self) -> None:
        """No job may start without it."""
        assert self._own
        own, self._own = self._own, None
        self.links.append(link := own.link())
        self._make_current(link)

    def _make_current(self, link: KeeperLink) -> None:
        self.current = link
        if self._tied:
            link.send("tie")
        if self._lease_ends is not None:
            link.send("lease", self._lease_ends)
        link.flush()

    def write_record(self, **changes: object) -> None:
        """Call it only once the store has the fate of every job of a keeper that was not found."""
        names = [link.name for link in self.links if not link.dismissed]
        self.record = self.record._replace(keepers=names, **changes)  # type: ignore[arg-type]
        self.directory.write(self.record)

    def start(self, order: Start) -> KeptProcess:
        """There must be a `current` keeper. The order goes at the next `flush`."""
        assert self.current
        self.current.send("start", *order)
        return self.current.add(Running(order.marker))

    def forget(self, processes: Iterable[KeptProcess]) -> None:
        """Their exits are stored, or are of no use."""
        markers = defaultdict(list)
        for process in processes:
            markers[process.link].append(process.state.marker)
        for link, own in markers.items():
            link.forget(own)
        if len(self.links) > 1:
            self._retire_the_idle()

    def _retire_the_idle(self) -> None:
        for link in self.links[:-1]:  # the last is the runner's own
            if not link.processes and not link.dismissed:
                # The record comes first: a keeper that is named there and has gone counts as dead.
                link.dismissed = True
                with suppress(OSError):
                    self.write_record()
                link.dismiss()
                if not link.channel:
                    self._drop(link)

    def _drop(self, link: KeeperLink) -> None:
        self.links.remove(link)
        self.remove_unused_files()

    def remove_unused_files(self) -> None:
        if self.current:  # or one that is being started would lose its socket
            self.directory.remove_files_but([RUNNER, *(link.name for link in self.links)])

    def flush(self) -> None:
        for link in self.links:
            link.flush()

    def have_workers(self) -> bool:
        return any(link.has_workers for link in self.links)

    def retire_workers(self) -> None:
        for link in self.links:
            if link.has_workers:
                link.send("retire")
        self.flush()

    def untie(self) -> None:
        """Let tied jobs outlive this runner, which is handing them over."""
        if self._tied:
            for link in self.links:
                link.send("untie")

    def hold_lease_until(self, ends: float) -> None:
        self._lease_ends = ends
        for link in self.links:
            link.send("lease", ends)

    def shorten_lease_to(self, ends: float) -> None:
        for link in self.links:
            link.send("lease_at_most", ends)
        self.flush()

    async def see_out(self, process: KeptProcess) -> None:
        """For an adopted process that is no running job's: a hook, or a job whose end is stored."""
        if not process.exit and not variables.is_of_a_hook(process.state.marker):
            process.tell("stop", "lease_lost", None)
        await process.wait()
        self.forget([process])
        self.flush()

    async def serve(self, on_replaced: Callable[[], None]) -> None:
        async def serve_link(link: KeeperLink) -> None:
            await link.serve()
            if link is self.current:
                self.current = None
                nursery.start_soon(replace)
            if link.dismissed:
                self._drop(link)
            with trio.CancelScope(shield=True):
                await in_thread(link.reap)
            await self._give_up_on(link)

        async def replace() -> None:
            logger.warning("the keeper died; starting another")
            self._make_current(link := await self._start_another())
            nursery.start_soon(serve_link, link)
            self._retire_the_idle()
            on_replaced()

        async with trio.open_nursery() as nursery:
            for link in self.links:
                if link.channel:
                    nursery.start_soon(serve_link, link)
            self._retire_the_idle()

    async def _start_another(self) -> KeeperLink:
        link = problem = None
        while True:
            try:
                if link is None:
                    link = await in_thread(
                        lambda: _NewKeeper(self._settings, self.directory).link()
                    )
                    self.links.append(link)
                self.write_record()  # it may be given no job until it is named there
            except (Refused, OSError) as error:
                if problem != (problem := str(error)):
                    logger.warning("%s; jobs stay queued, and it will try again", problem)
                await trio.sleep(_TRY_AGAIN)
            else:
                return link

    async def _give_up_on(self, link: KeeperLink) -> None:
        """Nobody reads the output of a dead keeper's processes, or can learn how they end."""
        if lost := [process for process in link.processes.values() if not process.exit]:
            leaders = {each.state.marker: each.state.pid for each in lost}
            await in_thread(lambda: self.stop_trees(leaders))
            for process in lost:
                process.end(Exit(process.state.marker, "lost", "its keeper died"))

    def stop_trees(self, leaders: Mapping[str, int | None]) -> None:
        """By their markers. It blocks until they have gone."""
        trees = [self._roster.tree(marker, leader) for marker, leader in leaders.items()]
        stop_trees(trees, self._settings.kill_grace)
        for tree in trees:
            self._roster.forget(tree.marker)

    def dismiss(self) -> None:
        """When the runner has left the store. Once this returns, nothing of it is left."""
        for link in self.links:
            link.dismiss()
        self.close()
        self.directory.remove()

    def close(self) -> None:
        """Let go of the keepers, whose jobs go on until another runner adopts them."""
        if self._own:
            with suppress(Refused):
                self.await_own()
        links, self.links = self.links, []
        for link in links:
            if link is self.current and link.name not in self.record.keepers:
                link.dismiss()
            goes_on = link.channel and not link.dismissed
            link.close()
            if goes_on:
                with suppress(RuntimeError):  # no thread can be had
                    threading.Thread(target=link.reap, name="reaper", daemon=True).start()
