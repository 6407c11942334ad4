"""Floats as SQL has them: NaN equals itself and is above all else, and -0.0 equals 0.0.

Arrow compares floats by IEEE 754, but groups and joins them by their bits.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.datatypes import Values

_ALL_BUT_THE_SIGN = 2**63 - 1


def is_float(values: Values) -> bool:
    return bool(pa.types.is_floating(values.type))


def to_float(values: Values, kind: pa.DataType) -> Values:
    """Convert numbers to the nearest floats of this type."""
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # Arrow's direct cast may miss the nearest float
    return values.cast(kind, safe=False)


def canonical(values: Values) -> Values:
    """Give equal floats equal bits. Values of other types stay as they are."""
    if not is_float(values):
        return values
    zero = pa.scalar(0.0, values.type)
    return pc.if_else(pc.is_nan(values), pa.scalar(math.nan, values.type), pc.add(values, zero))


def compare(kernel: str, a: Values, b: Values) -> Values:
    """Apply one of Arrow's comparisons to floats, with NaN as the greatest."""
    are_nan = [pc.is_nan(a), pc.is_nan(b)]
    return pc.if_else(
        pc.or_(*are_nan), pc.call_function(kernel, are_nan), pc.call_function(kernel, [a, b])
    )


def ranks(values: Values) -> pa.Array:
    """Map a column of floats to integers that are in the same order."""
    doubles = np.asarray(canonical(values.cast(pa.float64()).fill_null(0.0)))
    return pa.array(_flip_negatives(doubles.view(np.int64)), mask=np.asarray(values.is_null()))


def from_ranks(values: Values, kind: pa.DataType) -> pa.Array:
    """Undo `ranks`."""
    doubles = _flip_negatives(np.asarray(values.fill_null(0))).view(np.float64)
    return pa.array(doubles, mask=np.asarray(values.is_null())).cast(kind)


def _flip_negatives(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Reverse the order of the negative numbers, since a float's bits hold a sign and a size."""
    return np.where(bits < 0, bits ^ _ALL_BUT_THE_SIGN, bits)
