"""Finding a job's files, and reading those that may have changed. All of this blocks."""

import os
import stat
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import NamedTuple

from tuirunner.model import globs
from tuirunner.model.fingerprint import MAX_FILES, File, Files
from tuirunner.model.inheritance import from_bytes, to_bytes

# A file's times come from a clock that ticks at least every 10 ms, so two writes within a tick may
# leave one stamp. Some file systems keep only whole seconds, or even pairs of them.
_TICK, _COARSE_TICK = 0.015, 2.0
_BLOCK = 1 << 20
_DIGESTS_KEPT = 20_000
_LOOK_UP_EVERY = 0.05
_ABSENT = (FileNotFoundError, NotADirectoryError)


class Unknowable(Exception):
    """The state of some files cannot be told. The message is a clause that says why."""


class Stamp(NamedTuple):
    """No write can leave a file's `ctime` as it was, even one that puts its `mtime` back."""

    text: str
    ctime_ns: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Stamp":
        text = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"
        return cls(text, found.st_ctime_ns)

    def age(self) -> float:
        return time.time() - self.ctime_ns / 1e9


class Listing(NamedTuple):
    stamps: dict[str, Stamp]  # by path
    unmatched: list[str]  # the patterns for which there is no file and no folder


class Digests:
    """Those of the files that were seen lately, so that one which many jobs share is read once."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[bytes, str], File] = OrderedDict()
        self._being_read: set[bytes] = set()
        self._changed = threading.Condition()

    def get(self, path: bytes, stamp: str) -> File | None:
        return self._known.get((path, stamp))

    def add(self, path: bytes, file: File) -> None:
        with self._changed:
            self._known[path, file.stamp] = file
            self._known.move_to_end((path, file.stamp))
            if len(self._known) > _DIGESTS_KEPT:
                self._known.popitem(last=False)

    @contextmanager
    def turn_to_read(self, path: bytes, checkpoint: Callable[[], None]) -> Iterator[None]:
        with self._changed:
            while path in self._being_read:
                self._changed.wait(_LOOK_UP_EVERY)
                checkpoint()
            self._being_read.add(path)
        try:
            yield
        finally:
            with self._changed:
                self._being_read.remove(path)
                self._changed.notify_all()


class Disk(NamedTuple):
    """The files of this machine, as seen from one job's directory."""

    cwd: str
    digests: Digests
    checkpoint: Callable[[], None]  # raises once the work is no longer wanted
    others_write: bool  # other machines may

    def locate(self, path: str) -> bytes:
        return to_bytes(path if path.startswith("/") else f"{self.cwd}/{path}")

    def find(self, patterns: Sequence[str]) -> Listing:
        """A folder stands for all the files in it."""
        listing, seen = Listing({}, []), set[tuple[int, int]]()
        try:
            for pattern in patterns:
                if (path := globs.as_path(pattern)) is not None:
                    found = [self._add(path, listing.stamps, seen, named=True)]
                else:
                    # As in a shell, `a[1].txt` also finds a file of that very name.
                    paths = [pattern, *self._matches("", pattern.split("/"))]
                    found = [self._add(each, listing.stamps, seen) for each in paths]
                if not any(found):
                    listing.unmatched.append(pattern)
        except OSError as error:
            raise _unreadable(from_bytes(error.filename or b"a file"), error) from None
        except (ValueError, RecursionError) as error:  # a NUL, or folders nested without end
            raise Unknowable(f"its files could not be listed: {error}") from None
        return listing

    def _matches(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        """`folder` is empty or ends in a slash. The library's `glob` will not do: it cannot be
        stopped, follows links in circles, and takes a folder that it may not read for empty."""
        part, *rest = parts
        if (name := globs.as_path(part)) is not None:
            names = [name]
        else:
            entries = [e for e in self._entries(folder) if e[0][0] != "." or part[0] == "."]
            if part == "**":
                yield from self._matches(folder, rest or ["*"])
                for name, is_folder in entries:
                    if is_folder and rest:
                        yield from self._matches(f"{folder}{name}/", parts)
                return
            names = [name for name, _ in entries if fnmatchcase(name, part) or name == part]
        for name in names:
            yield from self._matches(f"{folder}{name}/", rest) if rest else [folder + name]

    def _entries(self, folder: str) -> list[tuple[str, bool]]:
        """Each name, and whether it is a folder that is not behind a link."""
        self.checkpoint()
        try:
            with os.scandir(self.locate(folder)) as found:
                return sorted((from_bytes(e.name), e.is_dir(follow_symlinks=False)) for e in found)
        except _ABSENT:
            return []

    def _add(
        self, top: str, stamps: dict[str, Stamp], seen: set[tuple[int, int]], *, named: bool = False
    ) -> bool:
        """False if there is nothing at this path."""
        exists, pending = False, [top]
        while pending:
            path = pending.pop()
            if (found := self._stat(path)) is None:
                continue
            exists = True
            if stat.S_ISREG(found.st_mode):
                stamps[path] = Stamp.of(found)
                if len(stamps) > MAX_FILES:
                    raise Unknowable(f"it has more than the limit of {MAX_FILES:,} files")
            elif stat.S_ISDIR(found.st_mode):
                if (inode := (found.st_dev, found.st_ino)) not in seen:
                    seen.add(inode)
                    pending += (os.path.join(path, name) for name, _ in self._entries(path))
            elif named and path == top:
                raise Unknowable(f"{path} is neither a file nor a folder")
        return exists

    def _stat(self, path: str) -> os.stat_result | None:
        self.checkpoint()
        try:
            found = os.stat(located := self.locate(path))
            if not (self.others_write and stat.S_ISREG(found.st_mode)):
                return found
            # NFS answers a stat from its cache for up to a minute, but asks the server at an open.
            with open(located, "rb", buffering=0, opener=_without_waiting) as file:
                return os.fstat(file.fileno())
        except _ABSENT:
            return None

    def recall(self, stamps: Mapping[str, Stamp], known: Files) -> dict[str, File]:
        """Those of the files that need not be read."""
        files = {}
        for path, stamp in stamps.items():
            if (file := known.get(path)) and file.stamp == stamp.text and not file.racy:
                self.digests.add(self.locate(path), file)
                files[path] = file
            elif file := self.digests.get(self.locate(path), stamp.text):
                files[path] = file
        return files

    def read(self, stamps: Mapping[str, Stamp], known: Files) -> dict[str, File]:
        files = self.recall(stamps, known)
        if unread := {path: stamp for path, stamp in stamps.items() if path not in files}:
            # Once the tick of a file's last write is over, any other write changes its stamp.
            youngest = min(stamp.age() for stamp in unread.values())
            time.sleep(_TICK - min(max(youngest, 0), _TICK))
        for path, stamp in unread.items():
            located = self.locate(path)
            with self.digests.turn_to_read(located, self.checkpoint):
                files[path] = file = self.digests.get(located, stamp.text) or self._hash(
                    path, stamp
                )
                if not file.racy:
                    self.digests.add(located, file)
        return files

    def _hash(self, path: str, stamp: Stamp) -> File:
        # A coarse tick is too long to wait for, so such a file is read again next time, as by git.
        racy = stamp.ctime_ns % 10**9 == 0 and stamp.age() < _COARSE_TICK + _TICK
        digest = sha256()
        try:
            with open(self.locate(path), "rb", buffering=0, opener=_without_waiting) as file:
                while block := file.read(_BLOCK):
                    self.checkpoint()
                    digest.update(block)
                if Stamp.of(os.fstat(file.fileno())) != stamp:
                    raise Unknowable(f"{path} changed while it was being checked")
        except OSError as error:
            raise _unreadable(path, error) from None
        return File(digest.hexdigest()[:32], stamp.text, racy)


def _without_waiting(path: bytes | str, flags: int) -> int:
    """In case a FIFO has taken the file's place."""
    return os.open(path, flags | os.O_NONBLOCK)


def _unreadable(path: str, error: OSError) -> Unknowable:
    return Unknowable(f"{path} could not be read: {error.strerror}")
