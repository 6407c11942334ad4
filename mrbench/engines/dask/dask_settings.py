"""The Dask settings of the clusters that we start: Dask's defaults and a few of ours.

What a user or a centre has configured for other work would change the times, or end the run.
This module does not import `distributed`, which reads some settings as it is imported.
"""

from contextlib import suppress

import dask
from dask.utils import parse_timedelta

OURS: dict[str, object] = {
    # Dask's sampling profiler interrupts tasks a hundred times a second.
    "distributed.worker.profile.enabled": False,
    # So does its check of each event loop, fifty times a second, for the sake of a warning.
    "distributed.admin.tick.interval": "500ms",
    # A paused one-thread worker runs nothing that could free memory, so it never resumes.
    "distributed.worker.memory.pause": False,
    # Dask's 1 GiB of blocks waiting to be sent could fill a small worker by itself.
    "distributed.p2p.comm.buffer": "100MiB",
    # It looks for spare copies of values, and ours are freed with their execution.
    "distributed.scheduler.active-memory-manager.start": False,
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


def inherited() -> dict[str, object]:
    """Return those of this process's settings that a centre may need, and that change no time."""
    settings = {}
    for key, default in TIMEOUTS_S.items():
        with suppress(KeyError, ValueError, TypeError):  # it is unset, or is not a duration
            value = dask.config.get(key)
            if parse_timedelta(value) > default:
                settings[key] = value
    if dask.config.get(_FILE_LOCKING, True) is False:
        settings[_FILE_LOCKING] = False
    return settings


def as_variables(settings: dict[str, object]) -> dict[str, str]:
    """Return the environment variables that give another process these settings."""
    return {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value)
        for key, value in settings.items()
    }
