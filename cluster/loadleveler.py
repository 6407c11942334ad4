"""LoadLeveler for dask-jobqueue, which has no class for it. Usable without the rest of mrbench.

cluster = LoadLevelerCluster(cores=16, memory="56GiB", queue="large", interface="ib0")
cluster.scale(jobs=4)

This module is only the public address of these classes, and nothing in mrbench imports it.
`LoadLevelerCluster` is a Dask cluster, so it lives with the Dask engine, and is loaded on first
use as the names of `mrbench` itself are.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "LoadLevelerCluster": "mrbench.engines.dask.cluster.loadleveler",
    "LoadLevelerJob": "mrbench.cluster.schedulers.loadleveler",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
