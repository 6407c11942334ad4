"""Decimal columns as whole numbers of their last place, which NumPy handles far faster."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Whole = NDArray[np.signedinteger[Any]]


def unscaled(values: pa.Array | pa.ChunkedArray) -> Whole | None:
    """Return 1.50 as 150, or None unless it is a decimal128 column of 64 bits without NULLs."""
    if not pa.types.is_decimal128(values.type) or values.null_count or not len(values):
        return None
    values = contiguous(values)
    words = np.frombuffer(values.buffers()[1], np.int64, 2 * len(values), 16 * values.offset)
    low = np.ascontiguousarray(words[::2])
    fits = values.type.precision <= 18 or np.array_equal(words[1::2], low >> 63)
    return low if fits else None


def integers(values: pa.Array) -> Whole:
    """View signed integers, or dates' days, without a copy. A NULL's place holds any number."""
    kind = np.dtype(f"i{values.type.byte_width}")
    return np.frombuffer(values.buffers()[1], kind, len(values), kind.itemsize * values.offset)


def contiguous(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one array, copying it only if it has several chunks."""
    if isinstance(values, pa.Array):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def magnitude(values: Whole) -> int:
    """Return the largest absolute value."""
    return max(-int(values.min()), int(values.max()))


def scaled(values: Whole, kind: pa.Decimal128Type) -> pa.Array:
    """Return 150 as 1.50."""
    buffer = pa.allocate_buffer(16 * len(values))
    words = np.frombuffer(buffer, np.int64)
    words[::2] = values
    words[1::2] = values >> (8 * values.itemsize - 1)  # the high word repeats the sign
    return pa.Array.from_buffers(kind, len(values), [None, buffer], null_count=0)
