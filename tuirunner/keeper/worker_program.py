"""The program of a worker process, which makes one call after another for its keeper.

Its text is run by the submitter's interpreter, which may be any CPython from 3.6 on and need not
have tuirunner. So it uses only the standard library, and no later syntax.

Standard input starts as a socket to the keeper, which carries a JSON array on each line:

    hello VERSION                                           from the keeper, as on any connection
    setup FOLDERS STDIN ALONE MOST_GROWTH MAX_SIZE MAX_DEPTH
    call VARIABLES FUNCTION ARGS KWARGS                     the last variable is the marker

    outdated                                                from the worker, in place of the call
    answer RESULT EXCEPTION CPU_TIME PEAK_MEMORY HAS_FORKED IS_LAST
"""

import os
import sys

# A file of the job's directory must not be taken for one of the modules below.
if __name__ == "__main__":
    sys.path = [folder for folder in sys.path if folder]

import faulthandler
import json
import resource
import time
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import CoroutineType, ModuleType

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

PROGRAM = "TUIRUNNER_WORKER"  # the variable that holds this text
_LONGEST_MESSAGE = 4000
_CLOCK_TICK = 0.01  # by which a file's times may lag
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_CAN_SEE_CHILDREN = hasattr(os, "waitid")  # not on macOS before Python 3.13
_SITES = ("site-packages", "dist-packages")

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_to_line = json.JSONEncoder(check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode  # which takes half as long as `loads` for a short text


def _is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or any(f"/{site}/" in path for site in _SITES)


def _stamp(path: str) -> "tuple[int, int, float]":
    try:
        found = os.stat(path)
    except OSError:
        return 0, 0, 0
    return found.st_ino, found.st_size, found.st_ctime


class Sources:
    """The files that the code came from, which are all looked at before each call.

    Installed packages can have thousands of files. The folders that they are installed in stand
    for them, since an installation changes those.
    """

    def __init__(self, package: str) -> None:
        self._package = package
        self._modules = set(sys.modules)
        self._stamps = {folder: _stamp(folder) for folder in sys.path if folder.endswith(_SITES)}
        self._unsure = False

    def note_imports(self, since: float) -> None:
        if len(sys.modules) == len(self._modules):
            return
        before, self._modules = self._modules, set(sys.modules)
        for name in self._modules - before:
            module = sys.modules.get(name)
            if not issubclass(type(module), ModuleType):
                continue
            # To ask a lazy module for an attribute would load it.
            path = object.__getattribute__(module, "__dict__").get("__file__")
            is_called = name.partition(".")[0] == self._package
            if isinstance(path, str) and (is_called or not _is_installed(path)):
                stamp = self._stamps.setdefault(path, _stamp(path))
                # It may have been saved just after it was read.
                self._unsure |= since - _CLOCK_TICK < stamp[2] <= time.time()

    def have_changed(self) -> bool:
        return self._unsure or any(_stamp(path) != was for path, was in self._stamps.items())


def _distrust_older_bytecode() -> None:
    """Python takes bytecode for current if its source has the same size and the same whole second
    as before. After a quick edit, even a new worker would then run the old code."""
    get_data = SourceFileLoader.get_data

    def get_current_data(self: SourceFileLoader, path: str) -> bytes:
        is_bytecode = path != self.path and os.fspath(path).endswith(".pyc")
        if is_bytecode and not _is_installed(self.path):  # noqa: SIM102 - one line would be long
            if os.stat(self.path).st_mtime_ns >= os.stat(path).st_mtime_ns:
                raise FileNotFoundError(path)
        return get_data(self, path)

    SourceFileLoader.get_data = get_current_data  # type: ignore[method-assign, assignment]


class CLibrary:
    """What is done through `ctypes`. A Python that was built without it still makes calls."""

    def __init__(self) -> None:
        try:
            import ctypes

            self._libc: Any = ctypes.PyDLL(None)
        except (ImportError, OSError):
            self._libc = None
            return
        self._libc.getenv.restype = ctypes.c_void_p
        self._entry = ctypes.c_void_p(self._libc.getenv(PROGRAM.encode()) - len(PROGRAM + "="))

    def show_marker(self, entry: bytes) -> None:
        """A job's processes are found by the marker among their variables, but other processes see
        only the memory that held those at the start. So each call's marker is written there, over
        the text of this program, which comes before the first call's marker."""
        if self._libc:
            self._libc.strcpy(self._entry, entry)

    def flush(self) -> None:
        if self._libc:
            self._libc.fflush(None)


class Surroundings:
    """What each call starts with, whatever the one before it has changed."""

    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        # Going through `os.environ` to copy or compare them would cost more than a short call.
        self._present: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self._variables = self._present.copy()
        self._streams = sys.stdin, sys.stdout, sys.stderr
        self._umask = os.umask(0o077)
        os.umask(self._umask)

    def has_closed_stream(self) -> bool:
        return any(getattr(stream, "closed", False) for stream in self._streams)

    def restore(self, outgoing: "list[bytes]", own: "list[bytes]") -> None:
        """`own` are this call's variables as NAME=VALUE, and `outgoing` those of the one before."""
        os.chdir(self._cwd)
        os.umask(self._umask)
        sys.stdin, sys.stdout, sys.stderr = self._streams
        for entry in outgoing:
            if entry not in own:
                self._variables.pop(entry.partition(b"=")[0], None)
        for entry in own:
            if entry not in outgoing:
                name, _, value = entry.partition(b"=")
                os.putenv(name, value)
                self._variables[name] = self._present[name] = value
        if self._present != self._variables:
            os.environb.clear()
            os.environb.update(self._variables)


def _find(name: str) -> "Any":
    module, _, attributes = name.partition(":")
    found = sys.modules.get(module) or import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found


def _is_for_trio(function: "Any") -> bool:
    """By the library that the function names, or failing that, by the one that its module does."""
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    scope = getattr(function, "__globals__", {})

    def library_of(name: str) -> str:
        value = scope.get(name)
        if isinstance(value, ModuleType):
            name = value.__name__
        elif callable(value):
            name = str(getattr(value, "__module__", ""))
        return name.partition(".")[0]

    for names in (function.__code__.co_names if scope else (), list(scope)):
        libraries = {"trio", "asyncio"}.intersection(map(library_of, names))
        if libraries:
            return libraries == {"trio"}
    return False


def _await(function: "Any", coroutine: "Any") -> object:
    if _is_for_trio(function):
        return import_module("trio").run(lambda: coroutine)
    import asyncio

    run = getattr(asyncio, "run", None) or asyncio.get_event_loop().run_until_complete
    return run(coroutine)


def _is_deeper(value: object, most: int) -> bool:
    inside = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(inside, (list, tuple)):
        return False
    return not most or any(_is_deeper(each, most - 1) for each in inside)


def _report(error: BaseException) -> str:
    """Print the traceback, without this program's frames, and return the type and the message."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    with open(2, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as stream:
        traceback.print_exception(type(error), error, frames, file=stream)
    kind = type(error)
    name = kind.__qualname__
    if kind.__module__ not in ("builtins", "__main__"):
        name = f"{kind.__module__}.{name}"
    try:
        message = str(error)[:_LONGEST_MESSAGE]
    except Exception:  # noqa: BLE001 - the traceback says so
        message = ""
    return f"{name}: {message}" if message else name


def _count_threads() -> int:
    """Those that Python waits for when it exits."""
    threading = sys.modules.get("threading")
    return sum(not thread.daemon for thread in threading.enumerate()) if threading else 1


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Worker:
    def __init__(self) -> None:
        self._pid, self._parent = os.getpid(), os.getppid()
        self._libc = CLibrary()
        del os.environ[PROGRAM]
        self._socket = os.dup(0)
        self._messages = (_from_json(line.decode())[0] for line in open(self._socket, "rb"))  # noqa: SIM115
        next(self._messages)
        setup = next(self._messages)[1:]
        folders, stdin, self._alone, self._most_growth, self._max_size, self._max_depth = setup
        self._stdin = stdin or os.devnull
        here = os.getcwd()
        folders = [os.path.abspath(os.fsdecode(_as_bytes(each))) for each in folders] or [here]
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]
        if here not in sys.path:
            sys.path.append(here)
        _distrust_older_bytecode()
        faulthandler.enable(2)
        del sys.argv[0]  # that leaves the module's name, and no argument for a function to parse
        self._sources = Sources(sys.argv[0].partition(".")[0])
        self._surroundings = Surroundings(here)
        self._own: list[bytes] = []
        self._has_imported = False
        self._threads = 1
        self._cpu_time = 0.0
        self._faults_of_children = 0
        self._peak = self._peak_at_import = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def serve(self) -> None:
        for _, variables, function, args, kwargs in self._messages:
            if self._has_imported and self._sources.have_changed():
                self._send("outdated")
                continue  # only until the keeper closes the socket, so its exit cannot come first
            outgoing = self._own
            self._own = _as_bytes("\0".join(variables)).split(b"\0")
            self._libc.show_marker(self._own[-1])
            # If the keeper has died, the search for its jobs may have come too soon for the marker.
            if os.getppid() != self._parent:
                return
            began, result, exception = time.time(), None, None
            try:
                self._surroundings.restore(outgoing, self._own)
                result = self._encode(self._call(function, args, kwargs))
            except BaseException as error:  # noqa: BLE001 - it is the call's outcome
                exception = _report(error)
            if os.getpid() != self._pid:  # the child of a fork has returned as well
                os._exit(int(exception is not None))
            self._sources.note_imports(began)
            self._answer(result, exception)

    def _call(self, name: str, args: str, kwargs: str) -> object:
        if not self._has_imported:
            self._import(name)
        function = _find(name)
        try:
            value = function(*_from_json(args)[0], **_from_json(kwargs)[0])
            return _await(function, value) if isinstance(value, CoroutineType) else value
        except SystemExit as leaving:
            if leaving.code not in (0, None):
                raise
            return None

    def _import(self, name: str) -> None:
        """What a module sets up as it is imported belongs to all of its calls."""
        descriptor = os.open(_as_bytes(self._stdin), os.O_RDONLY)
        os.dup2(descriptor, 0)
        os.close(descriptor)
        sys.stdin = open(0, encoding=sys.stdin.encoding, closefd=False)  # noqa: SIM115
        __import__(name.partition(":")[0])  # which keeps importlib's frames out of a traceback
        self._surroundings = Surroundings(os.getcwd())
        self._threads = _count_threads()
        self._peak_at_import = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self._has_imported = True

    def _encode(self, value: object) -> str:
        try:
            text = _to_json(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the call's result is not JSON: {error}") from None
        if len(text.encode("utf-8", "backslashreplace")) > self._max_size:
            raise ValueError(
                f"the call's result is larger than the limit of {self._max_size:,} bytes of JSON: "
                "write it to a file, and return the path"
            )
        if len(text) > self._max_depth and _is_deeper(value, self._max_depth):
            raise ValueError(f"the call's result is nested past {self._max_depth} levels")
        return text

    def _answer(self, result: "str | None", exception: "str | None") -> None:
        self._libc.flush()
        for stream in (sys.stdout, sys.stderr):
            try:  # noqa: SIM105 - `contextlib` is slow to import
                stream.flush()
            except Exception:  # noqa: BLE001 - the call may have closed or replaced it
                pass
        own = resource.getrusage(resource.RUSAGE_SELF)
        theirs = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_time = own.ru_utime + own.ru_stime + theirs.ru_utime + theirs.ru_stime
        has_forked = theirs.ru_minflt != self._faults_of_children or not _CAN_SEE_CHILDREN
        is_last = (
            self._alone
            or not self._has_imported
            or (own.ru_maxrss - self._peak_at_import) * _MAXRSS_UNIT > self._most_growth
            or _count_threads() > self._threads
            or (_CAN_SEE_CHILDREN and _has_children())
            or self._surroundings.has_closed_stream()
        )
        # Only a peak that is higher than all earlier ones is known to be this call's.
        peak = own.ru_maxrss * _MAXRSS_UNIT if own.ru_maxrss > self._peak else None
        used = round(cpu_time - self._cpu_time, 6)
        self._send("answer", result, exception, used, peak, has_forked, is_last)
        self._cpu_time, self._peak = cpu_time, own.ru_maxrss
        self._faults_of_children = theirs.ru_minflt

    def _send(self, *message: object) -> None:
        data = _to_line(message).encode() + b"\n"
        while data:
            data = data[os.write(self._socket, data) :]


def _as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


if __name__ == "__main__":
    Worker().serve()
