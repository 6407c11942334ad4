"""The Dask settings of the clusters that we start: Dask's defaults and a few of ours.

What a user or a centre has configured for other work would change the times, or end the run.
This module does not import `distributed`, which reads some settings as it is imported.
"""

import copy
import logging
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from dask.utils import parse_bytes, parse_timedelta

OURS: dict[str, object] = {
    # Dask's sampling profiler interrupts tasks a hundred times a second.
    "distributed.worker.profile.enabled": False,
    # A paused one-thread worker runs nothing that could free memory, so it never resumes.
    "distributed.worker.memory.pause": False,
    # Dask's 1 GiB of blocks waiting to be sent could fill a small worker by itself.
    "distributed.p2p.comm.buffer": "100MiB",
    # Nothing serves these pages, and loading them would load Jupyter's server.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}

#: A slow network may need these longer than Dask's defaults, which are given here.
TIMEOUTS_S = {
    "distributed.comm.timeouts.connect": 30,
    "distributed.comm.timeouts.tcp": 30,
    "distributed.scheduler.worker-ttl": 300,
}
_FILE_LOCKING = "distributed.worker.use-file-locking"  # some file systems have no locks

_lock = threading.Lock()
#: How to undo each `_apply` that is in force. The latest is always undone first, so that runs
#: that overlap in threads still leave the user's settings in the end.
_undoings: list[ExitStack] = []


def passed_on() -> dict[str, object]:
    """Give those of this process's settings that a centre may need, and that change no time."""
    settings = {}
    for key, default in TIMEOUTS_S.items():
        with suppress(KeyError, ValueError, TypeError):  # it is unset, or is not a duration
            if parse_timedelta(value := dask.config.get(key)) > default:
                settings[key] = value
    if dask.config.get(_FILE_LOCKING, True) is False:
        settings[_FILE_LOCKING] = False
    return settings


@contextmanager
def applied() -> Iterator[None]:
    """Use our settings in this process, where the scheduler and client run, until the end."""
    _apply()
    try:
        yield
    finally:
        _undo()


@contextmanager
def suspended() -> Iterator[None]:
    """Inside `applied`, give the user's own settings back until the end."""
    _undo()
    try:
        yield
    finally:
        _apply()


def _apply() -> None:
    with _lock:
        settings, undoing = _defaults(), ExitStack()
        dask.config.set(copy.deepcopy(passed_on() | OURS), config=settings)
        undoing.callback(_replace_config, dict(dask.config.config))
        _replace_config(settings)
        for (owner_name, name), value in _read_at_import().items():
            owner = pkgutil.resolve_name(owner_name)
            undoing.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        for logger in _debugging_loggers():
            undoing.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
        _undoings.append(undoing)


def _undo() -> None:
    with _lock:
        _undoings.pop().close()


def _defaults() -> dict[str, Any]:
    return copy.deepcopy(dask.config.merge(*dask.config.defaults))


def _replace_config(settings: dict[str, Any]) -> None:
    """Swap whole sections, so that a scheduler in another thread never finds a key missing."""
    settings = _defaults() | settings  # a library that was imported meanwhile keeps its section
    dask.config.config.update(settings)
    for section in dask.config.config.keys() - settings.keys():
        del dask.config.config[section]


def _read_at_import() -> dict[tuple[str, str], object]:
    """Give what `distributed` would have kept, had it been imported under the present settings."""

    def size(key: str) -> int:
        return parse_bytes(dask.config.get(f"distributed.{key}"))

    durations = dask.config.get("distributed.scheduler.default-task-durations")
    fast_tasks = {name for name, each in durations.items() if parse_timedelta(each) <= 0.001}
    return {
        ("distributed.comm.tcp:TCP", "max_shard_size"): size("comm.shard"),
        ("distributed.comm.tcp:TLS", "max_shard_size"): size("comm.shard"),
        ("distributed.comm.utils", "OFFLOAD_THRESHOLD"): size("comm.offload"),
        ("distributed.protocol.utils", "BIG_BYTES_SHARD_SIZE"): size("comm.shard"),
        ("distributed.scheduler", "DEFAULT_DATA_SIZE"): size("scheduler.default-data-size"),
        ("distributed.stealing", "fast_tasks"): fast_tasks,
        ("distributed.core", "LOG_PDB"): False,
        ("distributed.scheduler", "LOG_PDB"): False,
        ("distributed.stealing", "LOG_PDB"): False,
    }


def _debugging_loggers() -> list[logging.Logger]:
    """Give Dask's loggers that would make a record of every message."""
    names = [name for name in [*logging.root.manager.loggerDict] if name.startswith("distributed")]
    return [each for each in map(logging.getLogger, names) if each.isEnabledFor(logging.DEBUG)]
