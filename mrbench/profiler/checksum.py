"""A checksum of rows that is the same however they are ordered, cut up or encoded.

It is a wrapping sum, so the checksums of a table's parts add up to the table's. That finds lost,
doubled and changed values at about the speed of memory. It does not find changes that cancel out.
"""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from mrbench.plan.expressions import decoded

# An odd factor loses no bit in wrapping arithmetic.
_ODD = 0x9E3779B97F4A7C15
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def checksum(tables: Iterable[pa.Table]) -> int:
    """Return the checksum of all the tables' rows."""
    return wrapped(sum(len(table) + _of_columns(table.columns) for table in tables))


def wrapped(total: int) -> int:
    """Reduce a sum of checksums to a checksum, which is a signed number of 64 bits."""
    return (total + 2**63) % 2**64 - 2**63


def _of_columns(columns: Iterable[pa.Array | pa.ChunkedArray]) -> int:
    """Weigh each column by its place, so that two cannot swap unnoticed."""
    total = 0
    for column in columns:
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        total = wrapped(total * _ODD + sum(map(_of_array, chunks)))
    return total


def _of_array(values: pa.Array) -> int:
    """Count the values that are not NULL, so that a NULL differs from a zero, and add them up."""
    values = decoded(values)
    if values.null_count:
        values = values.drop_null()  # what lies under a NULL is arbitrary
    return len(values) * _ODD + _sum(values) if len(values) else 0


def _sum(values: pa.Array) -> int:
    kind = values.type
    if types.is_boolean(kind):
        return int(values.true_count)
    if types.is_primitive(kind) or types.is_decimal(kind) or types.is_fixed_size_binary(kind):
        return _sum_of_words(values)
    if types.is_string(kind) or types.is_binary(kind):
        return _sum_of_text(values, np.dtype(np.int32))
    if types.is_large_string(kind) or types.is_large_binary(kind):
        return _sum_of_text(values, np.dtype(np.int64))
    if types.is_struct(kind):
        return _of_columns(values.flatten())
    if types.is_map(kind):
        return _sum(pa.ListArray.from_arrays(values.offsets, values.values))
    if isinstance(values, _LISTS):
        items = values.flatten()
        return len(items) + _ODD * _of_array(items)
    if isinstance(values, pa.ExtensionArray):
        return _sum(values.storage)
    return sum(zlib.crc32(repr(value).encode()) for value in values.to_pylist())


def _sum_of_words(values: pa.Array) -> int:
    """Add up values of a fixed width, as the widest whole numbers that they divide into."""
    width = values.type.byte_width
    word = next(size for size in (8, 4, 2, 1) if width % size == 0)
    data = values.buffers()[1].slice(width * values.offset, width * len(values))
    return _sum_of_buffer(data, word)


def _sum_of_text(values: pa.Array, offset_type: np.dtype[np.integer]) -> int:
    """Add up the bytes and their count. Wider words would depend on where each text starts."""
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, offset_type, values.offset + len(values) + 1)
    start, end = int(offsets[values.offset]), int(offsets[-1])
    if start == end:
        return 0
    return (end - start << 32) + _sum_of_buffer(data.slice(start, end - start), word=1)


def _sum_of_buffer(data: pa.Buffer, word: int) -> int:
    kind = pa.from_numpy_dtype(np.dtype(f"u{word}"))
    words = pa.Array.from_buffers(kind, data.size // word, [None, data])
    return int(pc.sum(words, min_count=0).as_py())
