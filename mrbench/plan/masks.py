"""Conditions between Arrow's bits and NumPy's bytes, ten times as fast as Arrow converts them."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.plan.unscaled import contiguous

Mask: TypeAlias = NDArray[np.bool_]


def as_mask(conditions: pa.Array | pa.ChunkedArray) -> Mask:
    """Say where a column of conditions is true, and so neither false nor NULL."""
    if not len(conditions):
        return np.zeros(0, bool)
    bits = contiguous(conditions.fill_null(False) if conditions.null_count else conditions)
    packed = np.frombuffer(bits.buffers()[1], np.uint8)
    end = bits.offset + len(bits)
    return np.unpackbits(packed, count=end, bitorder="little")[bits.offset :].view(bool)


def as_conditions(mask: Mask) -> pa.Array:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits], null_count=0)
