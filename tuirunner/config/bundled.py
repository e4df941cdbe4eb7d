"""The folders of data that come with the program."""

import os


def bundled(name: str) -> str:
    """The path of `themes` or `sample_jobs`: inside the package when installed, else beside it."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    inside = os.path.join(package, name)
    return inside if os.path.isdir(inside) else os.path.join(os.path.dirname(package), name)
