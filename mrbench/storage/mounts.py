"""Which file system a path is on."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_OVER_THE_NETWORK = re.compile(
    r"nfs\d?|lustre|gpfs|beegfs|cifs|smb3|ceph|panfs|dvs|wekafs|pvfs2|afs"
    r"|fuse\.(glusterfs|sshfs|ceph-fuse|daos|quobyte|s3fs|rclone)"
)


class Mount(NamedTuple):
    point: Path
    type: str
    device: str = ""

    @property
    def server(self) -> str | None:
        """What serves it over the network, if anything does."""
        if not _OVER_THE_NETWORK.fullmatch(self.type):
            return None
        # Lustre and Ceph name their managers there, and not the servers of the data.
        host, colon, _ = self.device.partition(":/")
        if colon and self.type.startswith("nfs"):
            return f"the file server {host}"
        return f"the {self.type.removeprefix('fuse.')} file servers of {self.point}"


def mounts_of(paths: Sequence[Path]) -> list[Mount]:
    """Return the mount of each path, after following its links."""
    mounts = {
        Path(each.mountpoint): Mount(Path(each.mountpoint), each.fstype, each.device)
        for each in psutil.disk_partitions(all=True)
    }

    def mount_of(path: Path) -> Mount:
        point = next((each for each in (path, *path.parents) if each in mounts), Path(path.root))
        return mounts.get(point, Mount(point, "unknown"))

    return [mount_of(path.resolve()) for path in paths]
