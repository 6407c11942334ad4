"""Reads and writes what was measured of the nodes' links, disks and cores.

Each measurement has a file of `links` and one of `hosts`, named after its number. The file of
`hosts` goes last: until then, the measurement does not exist.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.files import atomically
from mrbench.records.format import record_path
from mrbench.records.tables import reading, record_files

_INT = pa.int64()
_FLOAT = pa.float64()
_TEXT = pa.string()

_MEASUREMENT = {"measurement": _INT, "nodes": _INT, "started": pa.timestamp("us", "UTC")}

#: docs/results.md explains each column. What was not measured is null.
SCHEMAS = {
    "links": pa.schema(
        _MEASUREMENT
        | {"source": _TEXT, "target": _TEXT}
        | dict.fromkeys(["bytes_per_s", "tcp_bytes_per_s", "latency_s"], _FLOAT)
        | {"retested": pa.bool_()}
    ),
    "hosts": pa.schema(
        _MEASUREMENT
        | {"host": _TEXT, "cores": _INT}
        | dict.fromkeys(["send_bytes_per_s", "receive_bytes_per_s"], _FLOAT)
        | dict.fromkeys(["read_bytes_per_s", "read_together_bytes_per_s"], _FLOAT)
        | {"write_bytes_per_s": _FLOAT}
        | dict.fromkeys(["one_core_speed", "all_cores_speed", "slowest_core_speed"], _FLOAT)
        | {"slowest_core": _INT}
    ),
}


@dataclass(frozen=True)
class HardwareMeasurement:
    """One measurement of one set of nodes. The frames may lack columns that were not measured."""

    nodes: int
    started: datetime
    links: pd.DataFrame
    hosts: pd.DataFrame

    def table(self, part: str, number: int = 1) -> pa.Table:
        """Return `links` or `hosts` as it is stored, with every column."""
        frame = self.links if part == "links" else self.hosts
        rows = frame.assign(measurement=number, nodes=self.nodes, started=self.started)
        values = rows.astype(object).where(rows.notna(), None)
        return pa.Table.from_pylist(values.to_dict("records"), SCHEMAS[part])

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return `links` and `hosts` as they would be read back."""
        return self.table("links").to_pandas(), self.table("hosts").to_pandas()


def write_measurement(folder: Path, measurement: HardwareMeasurement) -> None:
    """Add a measurement to a results folder."""
    number = 1 + max(_numbers(folder), default=0)
    for part in ("links", "hosts"):
        with atomically(record_path(folder, part, number)) as draft:
            pq.write_table(measurement.table(part, number), draft, compression="zstd")


def read_measurements(folder: Path, part: str) -> pd.DataFrame:
    """Read `links` or `hosts` of every measurement in a results folder."""
    tables = [SCHEMAS[part].empty_table()]
    for number in _numbers(folder):
        path = record_path(folder, part, number)
        with reading(path):
            tables.append(pq.read_table(path, schema=SCHEMAS[part]))
    frame: pd.DataFrame = pa.concat_tables(tables).to_pandas()
    return frame


def _numbers(folder: Path) -> list[int]:
    return [file.first for file in record_files(folder / "hosts")]
