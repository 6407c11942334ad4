"""Numbers cross the shuffle in as few bytes as hold them: a key in 4, a quantity in 2, not 16."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from mrbench.plan.expressions import decoded_table
from mrbench.plan.tables import table_of, without_columns
from mrbench.plan.unscaled import contiguous, integers, scaled, unscaled

_WIDE = b"wide"  # in a narrowed schema's metadata: the schema as it was
_LEAST_ROWS = 1_024  # fewer save little, and their widths would differ from task to task
CACHED_ROWS = 1 << 16  # so many stay in the CPU's cache between the passes over them
_WIDTHS = [np.iinfo(kind) for kind in (np.int8, np.int16, np.int32, np.int64)]


def narrowed(table: pa.Table) -> pa.RecordBatch:
    """Return a table as one block, with each column of numbers as narrow as its values allow."""
    table = decoded_table(table)  # a serialised block cannot hold a dictionary
    columns = list(map(_narrowed if len(table) >= _LEAST_ROWS else contiguous, table.columns))
    rows = pa.record_batch(columns, table.column_names) if columns else without_columns(len(table))
    return rows.replace_schema_metadata({_WIDE: table.schema.serialize().to_pybytes()})


def _narrowed(column: pa.ChunkedArray) -> pa.Array:
    is_int64 = column.type == pa.int64() and not column.null_count
    pieces = []
    for chunk in column.chunks:
        for start in range(0, len(chunk), CACHED_ROWS):
            piece = chunk.slice(start, CACHED_ROWS)
            values = integers(piece) if is_int64 else unscaled(piece)
            if values is None:
                return contiguous(column)
            least, most = values.min(), values.max()
            width = next(each for each in _WIDTHS if each.min <= least and most <= each.max)
            pieces.append(values.astype(width.dtype, copy=False))
    return pa.array(np.concatenate(pieces))  # which takes the widest of their widths


@lru_cache
def wide_schema(serialised: frozenset[bytes]) -> pa.Schema:
    """Return the schema that narrowed ones had before. Refuse those that had different ones."""
    schemas = {parsed_schema(each).metadata[_WIDE] for each in serialised}
    return pa.concat_tables(parsed_schema(each).empty_table() for each in schemas).schema


def widened(blocks: Sequence[pa.RecordBatch], wide: pa.Schema) -> pa.Table:
    """Return the blocks as one table of their first types, though each may have other widths."""
    if not wide.names:
        return table_of({}, sum(map(len, blocks)))
    if all(block.schema == wide for block in blocks):
        return pa.Table.from_batches(blocks, wide)
    columns = zip(*(block.columns for block in blocks), strict=True)
    return pa.table(list(map(_widened, columns, wide.types)), wide)


def _widened(pieces: Sequence[pa.Array], kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Join the pieces of a column, and give the narrowed ones their type back."""
    narrow = [piece.to_numpy() for piece in pieces if piece.type != kind]
    kept = [piece for piece in pieces if piece.type == kind and len(piece)]
    if not narrow:
        return pa.chunked_array(kept, kind)

    def restored(values: list[np.ndarray]) -> pa.Array:
        if pa.types.is_decimal(kind):
            return scaled(np.concatenate(values), kind)
        return pa.array(np.concatenate(values, dtype=np.int64))

    if not kept:
        return restored(narrow)
    return pa.chunked_array(
        piece if piece.type == kind else restored([piece.to_numpy()]) for piece in pieces
    )


@lru_cache(maxsize=1024)
def parsed_schema(serialised: bytes) -> pa.Schema:
    """Parse a schema once, however many blocks have it."""
    return pa.ipc.read_schema(pa.py_buffer(serialised))
