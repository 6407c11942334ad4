"""Compares and hashes keys by value, whatever their types, alike in every process and host."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan import arithmetic
from mrbench.plan.expressions import decoded
from mrbench.plan.unscaled import unscaled

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HASHED_PLACES = 18  # the most decimals that fit in 64 bits
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def common_key_type(left: pa.Field, right: pa.Field) -> pa.DataType:
    """Find the type in which two columns can be joined, or refuse them."""
    a, b = (_value_type(each.type) for each in (left, right))
    if a == b:
        return a
    if arithmetic.is_exact_number(a) and arithmetic.is_exact_number(b):
        return arithmetic.common_number_type(a, b)
    if a in _TEXT_TYPES and b in _TEXT_TYPES:
        return pa.large_string()
    raise TypeError(f"cannot join {left.name}, which is {a}, to {right.name}, which is {b}")


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def hashed(table: pa.Table, key: Sequence[str]) -> NDArray[np.uint64]:
    """Use the high bits: multiplying carries every bit of the key into those."""
    mixed = _bits(table[key[0]]) * _GOLDEN_RATIO
    for name in key[1:]:
        mixed ^= mixed >> np.uint64(32)
        mixed ^= _bits(table[name])
        mixed *= _GOLDEN_RATIO
    return mixed


def _bits(column: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Give 64 bits for each value. Equal values get equal bits: 2, 2.0 and 2.00 too."""
    column = decoded(column)
    if pa.types.is_decimal(column.type):
        return _decimal_bits(column)
    if pa.types.is_floating(column.type):
        return _float_bits(column)
    if pa.types.is_date32(column.type):
        column = column.cast(pa.int32())
    if pa.types.is_integer(column.type):
        filled = column.fill_null(0) if column.null_count else column
        return np.asarray(filled, dtype=np.int64).view(np.uint64)
    text = column if pa.types.is_binary(column.type) else column.cast(pa.string())
    encoded = pc.dictionary_encode(text.cast(pa.binary()).fill_null(b"").combine_chunks())
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    hashes = pd.util.hash_array(distinct, categorize=False)
    return np.asarray(hashes[np.asarray(encoded.indices)], dtype=np.uint64)


def _float_bits(column: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Hash a whole value as an integer, which pandas makes floats of when one is missing."""
    values = np.nan_to_num(np.asarray(column, dtype=np.float64))
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    bits = values.view(np.int64).copy()
    bits[is_whole] = values[is_whole]
    return bits.view(np.uint64)


def _decimal_bits(column: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Add each value's whole part to its first decimals, so a whole value hashes as an integer."""
    filled = column.fill_null(pa.scalar(0, column.type)) if column.null_count else column
    scale = column.type.scale
    if 0 <= scale <= _HASHED_PLACES and (digits := unscaled(filled)) is not None:
        whole, fraction = np.divmod(digits, 10**scale)
        return np.asarray(whole + fraction * 10 ** (_HASHED_PLACES - scale)).view(np.uint64)
    encoded = pc.dictionary_encode(filled.combine_chunks())
    distinct = np.array([*map(_long_decimal_bits, encoded.dictionary.to_pylist())], np.uint64)
    return distinct.take(np.asarray(encoded.indices))


def _long_decimal_bits(value: Decimal) -> int:
    numerator, denominator = value.as_integer_ratio()
    whole, rest = divmod(numerator, denominator)
    return int(whole + rest * 10**_HASHED_PLACES // denominator) % (1 << 64)
