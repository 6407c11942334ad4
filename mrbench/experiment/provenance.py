"""What a measurement was made with."""

import platform
import socket
from importlib.metadata import version
from typing import Any

from mrbench.data.dataset import Dataset
from mrbench.engine.workers import Workers

_PACKAGES = "mrbench dask distributed pyarrow polars numpy pandas duckdb tpchgen-cli tornado"
_VERSIONS = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES.split()}


def environment(workers: Workers, dataset: Dataset, fingerprint: str) -> dict[str, Any]:
    return {
        "versions": _VERSIONS,
        "driver": {"host": socket.gethostname(), "platform": platform.platform()},
        "workers": workers.details,
        "data": {
            "folder": str(dataset.folder),
            "format": dataset.format,
            "sf": dataset.sf,
            "bytes": {table: file.size for table, file in dataset.files.items()},
            "fingerprint": fingerprint,
        },
    }
