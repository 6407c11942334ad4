"""Steps on Arrow tables that also hold for a table with rows and no columns.

`select()` gives such a table, for `count()` to count. Arrow drops its rows when it builds or
concatenates tables.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.unscaled import contiguous

#: By the id of a type whose arrays hold 2 GiB at most: the type that has no such limit.
_LARGE = {pa.string().id: pa.large_string(), pa.binary().id: pa.large_binary()}
_MOST_BYTES = 2**31 - 2
_CHUNK = 1 << 15  # rows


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


def taken(table: pa.Table, rows: NDArray[np.intp] | pa.Array) -> pa.Table:
    """Return the rows with these numbers, which must exist. A NULL gives a row of NULLs."""
    if isinstance(rows, np.ndarray) and len(rows) == len(table) and (rows[1:] > rows[:-1]).all():
        columns = table.columns  # every row, in its place
    else:
        numbers = pa.array(rows)
        columns = [_taken(column, numbers) for column in table.columns]
    return pa.table(columns, table.column_names) if columns else table_of({}, len(rows))


def _taken(column: pa.ChunkedArray, rows: pa.Array) -> pa.ChunkedArray:
    kind = column.type
    if kind.id not in _LARGE:
        return pc.take(column, rows, boundscheck=False)
    # Arrow takes from one array into one array, though either may be too much text for one.
    if column.get_total_buffer_size() > _MOST_BYTES:
        column = column.cast(_LARGE[kind.id])
    whole = contiguous(column)
    chunks = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
    return pa.chunked_array((whole.take(each).cast(kind) for each in chunks), kind)
