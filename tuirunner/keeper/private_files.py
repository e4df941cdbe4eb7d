"""Making files and folders that only this user can read."""

import os


def open_private(path: str, flags: int) -> int:
    """Open a file, making it, and its folder, for this user alone if they are missing."""
    try:
        return os.open(path, flags | os.O_CREAT, 0o600)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        return os.open(path, flags | os.O_CREAT, 0o600)


def make_private_folder(path: str) -> None:
    # `makedirs` would give its mode to the last folder only.
    if not os.path.isdir(parent := os.path.dirname(path)) and parent != path:
        make_private_folder(parent)
    os.makedirs(path, 0o700, exist_ok=True)
