"""Routes rows to reducers, by a hash that every process and host computes alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_REDUCERS = 1 << 16  # reducer numbers fit 16 bits, which NumPy sorts in linear time

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def partition(table: pa.Table, key: Sequence[str], reducers: int) -> dict[int, pa.Table]:
    """The rows of each reducer that gets any."""
    if reducers == 1 or not len(table):
        return {0: table} if len(table) else {}
    targets = _targets(table, key, reducers)
    grouped = table.take(np.argsort(targets, kind="stable"))
    sizes = np.bincount(targets)
    starts = np.cumsum(sizes) - sizes
    return {int(r): grouped.slice(starts[r], sizes[r]) for r in np.flatnonzero(sizes)}


def _targets(table: pa.Table, key: Sequence[str], reducers: int) -> NDArray[np.uint16]:
    # TPC-H's keys have patterns: `orderkey % 32` would fill 8 reducers of 32. Multiplying
    # carries every bit of the key into the high half, which is then scaled to the reducers.
    mixed = _bits(table[key[0]]) * _GOLDEN_RATIO
    for name in key[1:]:
        mixed ^= mixed >> _HALF
        mixed ^= _bits(table[name])
        mixed *= _GOLDEN_RATIO
    mixed >>= _HALF
    mixed *= np.uint64(reducers)
    mixed >>= _HALF
    return mixed.astype(np.uint16)


def _bits(column: pa.ChunkedArray) -> NDArray[np.uint64]:
    """64 bits for each value, equal wherever the values are."""
    if pa.types.is_date32(column.type):
        column = column.cast(pa.int32())
    if pa.types.is_integer(column.type):
        return np.asarray(column.fill_null(0), dtype=np.int64).view(np.uint64)
    encoded = pc.dictionary_encode(column.cast(pa.string()).fill_null("").combine_chunks())
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    hashes = pd.util.hash_array(distinct, categorize=False)
    return np.asarray(hashes[np.asarray(encoded.indices)], dtype=np.uint64)
