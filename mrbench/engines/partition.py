"""Routes rows to reducers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrbench.engines.widths import narrowed
from mrbench.plan.keys import hashed

_HALF = np.uint64(32)


def partition(
    table: pa.Table, key: Sequence[str], reducers: int
) -> tuple[pa.Schema, dict[int, pa.RecordBatch]]:
    """Return the blocks' schema, and a narrowed block for each reducer that gets any rows."""
    rows = narrowed(table)
    if not len(table):
        return rows.schema, {}
    if reducers == 1:
        return rows.schema, {0: rows}
    # Scale the hash's high half to the count of reducers. Its remainder would use the low bits,
    # which keep the patterns of the keys, such as their being multiples of 8.
    targets = hashed(table, key)
    targets >>= _HALF
    targets *= np.uint64(reducers)
    targets >>= _HALF
    by_target = np.argsort(targets.astype(np.min_scalar_type(reducers - 1)), kind="stable")
    grouped = pc.take(rows, by_target, boundscheck=False)
    blocks = {}
    start = 0
    for reducer, size in enumerate(np.bincount(targets.view(np.int64)).tolist()):
        if size:
            blocks[reducer] = grouped.slice(start, size)
            start += size
    return rows.schema, blocks
