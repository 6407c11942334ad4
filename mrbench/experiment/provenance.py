"""What a measurement was made with."""

import platform
import socket
from importlib.metadata import version
from typing import Any

from mrbench.cluster.base import Cluster
from mrbench.data.dataset import Dataset
from mrbench.engine.workers import Workers

_PACKAGES = "mrbench dask distributed dask-jobqueue pyarrow polars numpy pandas duckdb tpchgen-cli"
_VERSIONS = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES.split()}

Environment = dict[str, Any]


def environment(
    cluster: Cluster, workers: Workers, dataset: Dataset, fingerprint: str
) -> Environment:
    return {
        "versions": _VERSIONS,
        "driver": {"host": socket.gethostname(), "platform": platform.platform()},
        "cluster": cluster.describe(),
        "workers": workers.details,
        "data": {
            "folder": str(dataset.folder),
            "format": dataset.format,
            "sf": dataset.sf,
            "bytes": {table: dataset.size(table) for table in dataset.tables},
            "fingerprint": fingerprint,
        },
    }


def difference(earlier: Environment, now: Environment) -> str | None:
    """What makes their times unlike, if anything. Other hosts of the same kind do not."""
    before, after = _traits(earlier), _traits(now)
    changes = (f"{n} {was}, and now has {after[n]}" for n, was in before.items() if was != after[n])
    return next(changes, None)


def _traits(environment: Environment) -> dict[str, object]:
    workers = environment["workers"].values()
    return {name: environment["versions"].get(name) for name in _VERSIONS} | {
        "a host count of": len({each["host"] for each in workers}),
        "a slot count of": sum(each["threads"] for each in workers),
        "CPUs": sorted({each["cpu"] for each in workers}),
        "usable cores": sorted({len(each["affinity"] or ()) for each in workers}),
    }
