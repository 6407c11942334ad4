"""Steps on Arrow tables that also hold for a table with rows and no columns.

`select()` gives such a table, for `count()` to count. Arrow drops its rows when it builds or
concatenates tables.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa


def table_of(columns: Mapping[str, pa.Array | pa.ChunkedArray], rows: int) -> pa.Table:
    """Make a table of these columns, which have that many rows."""
    return pa.table(columns) if columns else pa.Table.from_batches([without_columns(rows)])


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Put tables end to end."""
    whole = pa.concat_tables(tables)
    return whole if whole.num_columns else table_of({}, sum(map(len, tables)))


def without_columns(rows: int) -> pa.RecordBatch:
    """Make a batch of so many rows, and no columns."""
    return pa.record_batch({"rows": pa.nulls(rows)}).select([])
