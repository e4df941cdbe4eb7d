"""Whether this machine has a mount that could stop answering."""

import time
from contextlib import suppress

NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afp", "afs", "ceph", "lustre", "gpfs", "beegfs", "9p"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph"),
)
_MAY_HANG = (*NETWORK_FILE_SYSTEMS, "fuse", "virtiofs")
_LOOK_EVERY = 5.0


class Mounts:
    """Starting a short job from a thread costs the keeper a fifth more, so it is done only where
    there is such a mount. Which paths lead to one cannot be known without touching them."""

    def __init__(self) -> None:
        self._may_hang = True  # it stays so where there is no /proc
        self._look_at = 0.0

    def may_hang(self) -> bool:
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _LOOK_EVERY
            with suppress(OSError), open("/proc/self/mounts", "rb") as table:
                kinds = {line.split(b" ")[2].decode() for line in table} - {"fusectl"}
                self._may_hang = any(kind.startswith(_MAY_HANG) for kind in kinds)
        return self._may_hang
