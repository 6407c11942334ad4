"""TPC-H's refresh functions, as jobs that write new files and change none.

Each answers with a list of its files. They count only once the driver has put that whole list in
a new version of the data, so files of a task that was lost or run twice are never read.
"""

import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mrbench.plan import Job, Scan, order
from mrbench.queries.tpch.tables import LINEITEM, ORDERS
from mrbench.storage.shared import SHARED

_FILES = pa.schema(
    {"table": pa.string(), "name": pa.string()}
    | dict.fromkeys(["rows", "bytes", "row_groups", "least", "most"], pa.int64())
)


def insert(folder: Path) -> Job:
    """Bring each new order and its items together, and write them side by side."""
    orders = Scan("new_orders").by("o_orderkey")
    items = Scan("new_lineitem").by("l_orderkey")
    return order("commit", Job("written", [orders, items], _WriteRows(folder)), by=["table"])


def delete(folder: Path) -> Job:
    """Find the old orders and their items in the data, and write down their keys."""
    old = Scan("old_orders").by("o_orderkey")
    orders = ORDERS.select("o_orderkey").by("o_orderkey")
    items = LINEITEM.select("l_orderkey").by("l_orderkey")
    return Job("commit", [Job("found", [old, orders, items], matches).by()], _WriteKeys(folder))


def matches(old: pa.Table, orders: pa.Table, items: pa.Table) -> pa.Table:
    """Return a row for each order and each item that is to go."""

    def found(rows: pa.Table, is_order: bool) -> pa.Table:
        keys = rows.column(0).filter(pc.is_in(rows.column(0), old.column(0)))
        return pa.table({"o_orderkey": keys, "is_order": pa.repeat(is_order, len(keys))})

    return pa.concat_tables([found(orders, is_order=True), found(items, is_order=False)])


@dataclass(frozen=True)
class _WriteRows:
    folder: Path

    def __call__(self, orders: pa.Table, items: pa.Table) -> pa.Table:
        tables = {"orders": orders, "lineitem": items}
        files = [_write(self.folder, name, rows) for name, rows in tables.items() if len(rows)]
        return pa.Table.from_pylist(files, _FILES)


@dataclass(frozen=True)
class _WriteKeys:
    folder: Path

    def __call__(self, found: pa.Table) -> pa.Table:
        """Write one file for both tables, so that no version can have half of a delete."""
        keys = found.filter(found["is_order"]).select(["o_orderkey"])
        file = _write(self.folder, "orders", keys)
        items = file | {"table": "lineitem", "rows": len(found) - len(keys)}
        return pa.Table.from_pylist([file, items], _FILES)


def _write(folder: Path, table: str, rows: pa.Table) -> dict[str, object]:
    """Write rows to a new file, and return its row of the job's answer."""
    if not folder.is_dir():
        raise FileNotFoundError(f"this node cannot see {folder}: set --out to a shared folder")
    path = folder / f"{table}-{uuid.uuid4().hex}.parquet"
    footers: list[pq.FileMetaData] = []
    with SHARED.create(path) as sink:
        pq.write_table(rows, sink, metadata_collector=footers)
        size = sink.tell()
    least, most = pc.min_max(rows.column(0)).as_py().values()
    sizes = len(rows), size, footers[0].num_row_groups
    return dict(zip(_FILES.names, [table, path.name, *sizes, least, most], strict=True))
