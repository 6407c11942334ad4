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
    """A narrowed block for each reducer that gets any rows, and the blocks' schema."""
    rows = narrowed(table)
    if reducers == 1 or not len(table):
        return rows.schema, {0: rows} if len(table) else {}
    # Not the remainder, since TPC-H's keys have patterns: `orderkey % 32` fills 8 reducers of 32.
    scaled = hashed(table, key)
    scaled >>= _HALF
    scaled *= np.uint64(reducers)
    scaled >>= _HALF
    targets = scaled.astype(np.min_scalar_type(reducers - 1))
    grouped = pc.take(rows, np.argsort(targets, kind="stable"), boundscheck=False)
    sizes = np.bincount(scaled.view(np.int64))
    spans = enumerate(zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True))
    return rows.schema, {r: grouped.slice(start, size) for r, (start, size) in spans if size}
