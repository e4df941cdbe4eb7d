"""Keeping a process on one version of this package, though it may be upgraded meanwhile.

Many modules are imported only at first use, and a runner or a console may live for months. To
import them all at the start would double a command's time. To read their text takes a few
milliseconds, and a module whose file has changed since is then loaded from that text.
"""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType

_FOLDER = os.path.dirname(__file__)


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None


class _RememberedFile(SourceFileLoader):
    source: bytes

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source, self.path)


class _RememberedPackage:
    """A finder for `sys.meta_path`, which answers only for our files that have changed."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[str, bytes | None]] = {}
        for folder, subfolders, files in os.walk(_FOLDER):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            package = __package__ + folder.removeprefix(_FOLDER).replace("/", ".")
            for file in files:
                if file.endswith(".py"):
                    name = f"{package}.{file.removesuffix('.py')}".removesuffix(".__init__")
                    self._files[name] = (path := f"{folder}/{file}", _read(path))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        path, source = self._files.get(name, ("", None))
        if source is None or source == _read(path):
            return None
        loader = _RememberedFile(name, path)
        loader.source = source
        return spec_from_file_location(name, path, loader=loader)


@cache
def preload() -> None:
    sys.meta_path.insert(0, _RememberedPackage())
