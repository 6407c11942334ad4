"""A hash of rows' keys that every process and host computes alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def hashed(table: pa.Table, key: Sequence[str]) -> NDArray[np.uint64]:
    """Use the high bits: multiplying carries every bit of the key into those."""
    mixed = _bits(table[key[0]]) * _GOLDEN_RATIO
    for name in key[1:]:
        mixed ^= mixed >> np.uint64(32)
        mixed ^= _bits(table[name])
        mixed *= _GOLDEN_RATIO
    return mixed


def _bits(column: pa.ChunkedArray) -> NDArray[np.uint64]:
    """64 bits for each value, equal wherever the values are."""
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
