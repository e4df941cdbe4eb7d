"""The home folder: private to one user, and used from one host."""

import os
import stat

from tuirunner.keeper.mounts import NETWORK_FILE_SYSTEMS
from tuirunner.keeper.private_files import make_private_folder as make_private_folder
from tuirunner.keeper.private_files import open_private
from tuirunner.model.errors import StoreError


def prepare(home: str) -> None:
    """Make the home, or check that it is ours and close it to others."""
    try:
        if not os.path.isdir(home):
            make_private_folder(home)
        found = os.stat(home)
        if found.st_uid != os.geteuid() or found.st_mode & stat.S_ISVTX:
            raise StoreError(
                f"{home} belongs to another user or is shared by many, and a home holds one "
                "user's secrets: name a folder of your own with TUIRUNNER_HOME"
            )
        if found.st_mode & 0o077:
            os.chmod(home, found.st_mode & 0o700)
    except OSError as error:
        raise StoreError(f"cannot use {home} as the home: {error.strerror}") from None


def claim_for_this_host(home: str) -> None:
    """SQLite's locks and shared memory do not cross hosts, so a second host would corrupt it."""
    host, path = os.uname().nodename, os.path.join(home, "host")
    try:
        with open(path, encoding="utf-8") as file:
            owner = file.read().strip()
    except FileNotFoundError:
        owner = ""
    if owner == host:
        return
    if owner and file_system_of(home).startswith(NETWORK_FILE_SYSTEMS):
        raise StoreError(
            f"{home} is on a network file system and is in use from {owner}. Run tuirunner there, "
            "set TUIRUNNER_HOME to a folder on this host, or share a queue through database_url. "
            f"If {owner} no longer uses it, delete {path}"
        )
    with open(path, "w", encoding="utf-8", opener=open_private) as file:
        file.write(host + "\n")


def file_system_of(path: str) -> str:
    import psutil

    real = os.path.join(os.path.realpath(path), "")
    mounts = {
        mount.mountpoint: mount.fstype
        for mount in psutil.disk_partitions(all=True)
        if real.startswith(os.path.join(mount.mountpoint, ""))
    }
    return mounts[max(mounts, key=len)] if mounts else ""
