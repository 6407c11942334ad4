"""What a measurement was made with."""

import platform
import socket
from importlib.metadata import version

from mrbench.cluster.base import Cluster
from mrbench.data.dataset import Dataset
from mrbench.engine.workers import Workers
from mrbench.records.environment import Environment, shape, traits

_PACKAGES = "mrbench dask distributed dask-jobqueue pyarrow polars numpy pandas duckdb tpchgen-cli"
_VERSIONS = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES.split()}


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


def obstacle(earlier: Environment, now: Environment, same_node_count: bool) -> str | None:
    """What keeps their times from belonging to one run, if anything."""
    before, after = (traits(e) | (shape(e) if same_node_count else {}) for e in (earlier, now))
    changed = (name for name in after if before.get(name) != after[name])
    return next((f"{n} {before.get(n)}, and now has {after[n]}" for n in changed), None)
