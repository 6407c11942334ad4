"""The open files and threads that a cluster's processes need, and the limits on them.

The needs are what `benchmarks/open_files.py` counts, and a little to spare.
"""

import resource
import sys
from contextlib import suppress
from typing import NamedTuple

from mrbench.errors import SiteError

_LIMITS = (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC)
_DRIVER_THREADS = 32  # with the scheduler's


class HardLimits(NamedTuple):
    """The most that a process may raise its limits to."""

    files: int  # for each process
    threads: int  # for all of a user's processes on the host


def hard_limits() -> HardLimits:
    files, threads = (resource.getrlimit(each)[1] for each in _LIMITS)
    return HardLimits(_as_count(files), _as_count(threads))


def _as_count(limit: int) -> int:
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def raise_soft_limits() -> None:
    """Raise this process's limits as far as they go, since a cluster may grow after its start."""
    for limit in _LIMITS:
        _, hard = resource.getrlimit(limit)
        with suppress(ValueError):  # macOS allows less than it says
            resource.setrlimit(limit, (hard, hard))


def least_limits(here: int, threads: int, in_all: int) -> HardLimits:
    """Return the least limits of a host with the scheduler, and `here` workers of `in_all`."""
    files = max(_scheduler_files(in_all), _nanny_files(here), _worker_files(threads, in_all))
    return HardLimits(files, _host_threads(here, threads))


def _scheduler_files(workers: int) -> int:
    return 48 + 5 * workers


def _nanny_files(here: int) -> int:
    return 16 + 11 * here  # one process holds all of a host's nannies


def _worker_files(threads: int, in_all: int) -> int:
    return 48 + 2 * threads + 4 * in_all  # it is connected with every other


def _host_threads(here: int, threads: int) -> int:
    return _DRIVER_THREADS + here * (22 + 5 * threads)


def require_for_scheduler(workers: int) -> None:
    """Refuse a cluster whose connections a scheduler on this host could not hold."""
    what = f"the scheduler of {workers:,} workers"
    _require_files(_scheduler_files(workers), hard_limits(), what, "this host")


def require_for_workers(
    here: int, threads: int, in_all: int, limits: HardLimits, where: str
) -> None:
    """Refuse the workers that are `here` on a host, of a cluster that has more `in_all`."""
    _require_files(_nanny_files(here), limits, f"starting {here} workers", where)
    _require_files(_worker_files(threads, in_all), limits, "each worker", where)
    needed = _host_threads(here, threads)
    if needed > limits.threads:
        raise SiteError(
            f"the workers on {where} and their libraries need about {needed:,} threads, and the "
            f"hard limit is {limits.threads:,} (ulimit -Hu): have it raised, or use fewer workers "
            "or threads"
        )


def _require_files(needed: int, limits: HardLimits, what: str, where: str) -> None:
    if needed > limits.files:
        raise SiteError(
            f"{what} needs about {needed:,} open files, and the hard limit on {where} is "
            f"{limits.files:,} (ulimit -Hn): have it raised, or use fewer workers with more threads"
        )
