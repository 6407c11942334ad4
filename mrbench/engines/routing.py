"""Routes rows to reducers, with no Python object for each pair of a map task and a reducer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.engines.widths import CACHED_ROWS, narrowed
from mrbench.plan.keys import hashed
from mrbench.plan.ranges import RANGE

Numbers = NDArray[np.int64]

_HALF = np.uint64(32)


@dataclass(slots=True)
class Routed:
    """Narrowed rows in blocks that lie end to end. Each block goes to one reducer."""

    rows: pa.RecordBatch
    reducers: Numbers  # of each block
    lengths: Numbers  # of each block, in rows
    row_size: float  # in memory, once widened

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put rows of one schema end to end."""
        if len(parts) == 1:
            return parts[0]
        rows = pa.concat_batches([each.rows for each in parts])
        reducers = np.concatenate([each.reducers for each in parts])
        lengths = np.concatenate([each.lengths for each in parts])
        size = sum(len(each.rows) * each.row_size for each in parts)
        return cls(rows, reducers, lengths, size / max(len(rows), 1))

    def emptied(self) -> "Routed":
        """Return no rows, of the same schema."""
        # An empty slice would keep the rows in memory, and Arrow would serialise all their text.
        schema = self.rows.schema
        rows = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema)
        return Routed(rows, self.reducers[:0], self.lengths[:0], 0)

    def merged(self) -> "Routed":
        """Return the same rows in one block for each reducer."""
        if (np.diff(self.reducers) > 0).all():
            return self
        order = np.argsort(self.reducers, kind="stable")
        lengths = self.lengths[order]
        # Each row moves as far as the end of its block does.
        moves = np.cumsum(self.lengths)[order] - np.cumsum(lengths)
        positions = np.repeat(moves, lengths)
        positions += np.arange(len(positions))
        reducers, firsts = np.unique(self.reducers[order], return_index=True)
        rows = pc.take(self.rows, positions, boundscheck=False)
        return Routed(rows, reducers, np.add.reduceat(lengths, firsts), self.row_size)

    def cut(self, bounds: Numbers) -> Iterator[tuple[int, "Routed"]]:
        """Yield the number and the rows of each range of reducers that has any.

        The blocks must be in the order of their reducers, as those of one map task are.
        """
        block_bounds = self.reducers.searchsorted(bounds)
        row_bounds = np.append(0, np.cumsum(self.lengths))[block_bounds].tolist()
        for number, (first, stop) in enumerate(pairwise(block_bounds.tolist())):
            if first < stop:
                rows = self.rows[row_bounds[number] : row_bounds[number + 1]]
                blocks = self.reducers[first:stop], self.lengths[first:stop]
                yield number, Routed(rows, *blocks, self.row_size)

    def blocks(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield each block's reducer and rows."""
        start = 0
        for reducer, length in zip(self.reducers.tolist(), self.lengths.tolist(), strict=True):
            yield reducer, self.rows.slice(start, length)
            start += length


def route(table: pa.Table, key: Sequence[str], reducers: int, size: int = 0) -> Routed:
    """Return a table, which takes `size` bytes, as a block for each reducer that gets any rows."""
    rows = narrowed(table)
    if reducers == 1 or not len(table):
        lengths = np.array([len(table)])
    else:
        targets = _targets(table, key, reducers)
        by_target = np.argsort(targets, kind="stable")
        rows = pc.take(rows, by_target, boundscheck=False)
        every_reducer = np.arange(reducers, dtype=targets.dtype)
        lengths = np.diff(targets.searchsorted(every_reducer, "right", by_target), prepend=0)
    with_rows = np.flatnonzero(lengths)
    return Routed(rows, with_rows, lengths[with_rows], size / max(len(table), 1))


def _targets(table: pa.Table, key: Sequence[str], reducers: int) -> NDArray[np.unsignedinteger]:
    """Return each row's reducer, in a type so narrow that it is sorted in linear time."""
    targets = np.empty(len(table), np.min_scalar_type(reducers - 1))
    if tuple(key) == (RANGE,):
        targets[:] = table[RANGE].to_numpy()
        return targets
    keys = table.select(list(dict.fromkeys(key)))
    for start in range(0, len(table), CACHED_ROWS):
        # Scale the hash's high half to the count of reducers. Its remainder would use the low bits,
        # which keep the patterns of the keys, such as their being multiples of 8.
        hashes = hashed(keys.slice(start, CACHED_ROWS), key)
        hashes >>= _HALF
        hashes *= np.uint64(reducers)
        hashes >>= _HALF
        targets[start : start + CACHED_ROWS] = hashes
    return targets
