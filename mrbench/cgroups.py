"""The memory and cores that this process may use.

Login nodes and batch systems set limits on the cgroups around a process's own, so all are read.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_ROOT = Path("/")


def usable_memory(root: Path = _ROOT) -> int:
    """Return the machine's memory, or less where a cgroup confines this process."""
    limits = [psutil.virtual_memory().total]
    for group in _enclosing_groups("memory", root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # it has no such file, or that says "max"
                limits.append(int((group / name).read_text()))
    return min(limits)


def usable_cores(root: Path = _ROOT) -> int:
    """Return the whole cores that CPU affinity and every quota on CPU time leave, at least one."""
    limits = [_cores_in_affinity()]
    for group in _enclosing_groups("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                words = " ".join((group / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0:  # version 1 says -1 for none
                    limits.append(max(1, quota // period))
    return min(limits)


def _cores_in_affinity() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _enclosing_groups(controller: str, root: Path) -> Iterator[Path]:
    """Yield the folder of each cgroup that this process is in, in version 1 or 2."""
    memberships = root / "proc/self/cgroup"
    if not memberships.exists():
        return
    for line in memberships.read_text().splitlines():
        _, controllers, path = line.split(":", maxsplit=2)
        if not controllers:  # version 2
            mount = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
        else:
            continue
        own = Path(path.lstrip("/"))
        yield from (mount / group for group in [own, *own.parents])
