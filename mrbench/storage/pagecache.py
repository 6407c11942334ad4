"""Makes the next read of a data set come from storage. It needs no privilege."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path

from mrbench.errors import UsageError
from mrbench.storage.mounts import mounts_of

# These are memory, or keep a cache of their own that the kernel's advice does not reach.
_ALWAYS_WARM = {"tmpfs", "ramfs", "gpfs", "zfs"}


def drop_page_cache(paths: Sequence[Path]) -> None:
    """Drop the files from this host's memory, or refuse a file system that would keep them."""
    host = socket.gethostname()
    if not hasattr(os, "posix_fadvise"):
        raise UsageError(f"--cold needs Linux, which {host} does not run")
    for path, mount in zip(paths, mounts_of(paths), strict=True):
        if mount.type in _ALWAYS_WARM:
            raise UsageError(
                f"--cold cannot drop {path} from {host}'s memory: it is on {mount.type}"
            )
        with path.open("rb") as file:
            os.fdatasync(file.fileno())  # pages that are still to be written would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
