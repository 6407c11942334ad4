"""A join in the map, against a side that each worker indexes once.

Arrow's join would build its hash table anew in every task.
"""

import threading
import weakref
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.keys import hashed
from mrbench.plan.operators import Join

Rows = NDArray[np.intp]

#: The most that an index takes for each row, while it is built.
INDEX_BYTES = 96


class _Index:
    """A table's rows in buckets, by the top bits of their keys' hashes."""

    def __init__(self, table: pa.Table, key: tuple[str, ...]) -> None:
        bits = min(max(18, (4 * len(table)).bit_length()), 32)
        self._shift = np.uint64(64 - bits)
        buckets = self._buckets(table, key)
        # Sorting buckets and rows packed together is several times as fast as `argsort`.
        self._rows = np.sort(buckets << 31 | np.arange(len(table))) & (1 << 31) - 1
        self._starts = np.zeros((1 << bits) + 1, np.min_scalar_type(len(table)))
        np.add.at(self._starts[1:], buckets, self._starts.dtype.type(1))
        self._filled = self._starts[1:] > 0
        np.cumsum(self._starts, out=self._starts)

    def candidates(self, table: pa.Table, key: tuple[str, ...]) -> tuple[Rows, Rows]:
        """Pairs of a row of that table and an indexed row. They include all with equal keys."""
        buckets = self._buckets(table, key)
        rows = np.flatnonzero(self._filled.take(buckets))
        buckets = buckets.take(rows)
        starts = self._starts.take(buckets).astype(np.intp)
        counts = self._starts.take(buckets + 1) - starts
        places = np.repeat(starts - np.cumsum(counts) + counts, counts)
        return np.repeat(rows, counts), self._rows.take(places + np.arange(len(places)))

    def _buckets(self, table: pa.Table, key: tuple[str, ...]) -> Rows:
        hashes = hashed(table, key)
        hashes >>= self._shift
        return hashes.view(np.intp)


_indexes: dict[tuple[int, tuple[str, ...]], _Index] = {}
_building = threading.Lock()


def _index_of(side: pa.Table, key: tuple[str, ...]) -> _Index:
    """It goes with the table, so no later execution gains from it."""
    with _building:
        if (name := (id(side), key)) not in _indexes:
            _indexes[name] = _Index(side, key)
            weakref.finalize(side, _indexes.pop, name)
        return _indexes[name]


@dataclass(frozen=True)
class Probe:
    """Gives the rows that `join` would."""

    join: Join
    side_is_left: bool

    def __call__(self, table: pa.Table, side: pa.Table) -> pa.Table:
        join = self.join
        if self.side_is_left:
            left, right = side, table
            rights, lefts = _matches(right, join.right_key, left, join.left_key)
        else:
            left, right = table, side
            lefts, rights = _matches(left, join.left_key, right, join.right_key)
        added = right.drop_columns(list(join.right_key))
        if join.kind == "inner":
            return _beside(left.take(lefts), added.take(rights))
        matched = np.zeros(len(left), bool)
        matched[lefts] = True
        if join.kind == "outer":
            alone = np.flatnonzero(~matched)
            padded = pa.chunked_array([rights, pa.nulls(len(alone), pa.int64())])
            return _beside(left.take(np.append(lefts, alone)), added.take(padded))
        return left.filter(matched if join.kind == "semi" else ~matched)

    def __str__(self) -> str:
        return f"broadcast {self.join}"


def _matches(
    table: pa.Table, key: tuple[str, ...], side: pa.Table, side_key: tuple[str, ...]
) -> tuple[Rows, Rows]:
    kinds = [
        [each.schema.field(name).type for name in names]
        for each, names in [(table, key), (side, side_key)]
    ]
    if kinds[0] != kinds[1]:  # as Arrow's join does; 1.5 and 1.50 would hash apart
        raise TypeError(f"cannot join keys of types {kinds[0]} and {kinds[1]}")
    ours, theirs = _index_of(side, side_key).candidates(table, key)
    pairs = zip(table.select(key).take(ours), side.select(side_key).take(theirs), strict=True)
    equal = reduce(pc.and_, (pc.equal(*pair) for pair in pairs))
    kept = np.flatnonzero(equal.fill_null(False).to_numpy())
    return ours.take(kept), theirs.take(kept)


def _beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])
