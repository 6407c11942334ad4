"""Which file system a path is on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil


class Mount(NamedTuple):
    point: Path
    type: str


def mounts_of(paths: Sequence[Path]) -> list[Mount]:
    """Return the mount of each path, after following its links."""
    types = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}

    def mount_of(path: Path) -> Mount:
        point = next((each for each in (path, *path.parents) if each in types), Path(path.root))
        return Mount(point, types.get(point, "unknown"))

    return [mount_of(path.resolve()) for path in paths]
