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

from mrbench.plan.comparisons import common_key_type, compare
from mrbench.plan.expressions import decoded_table
from mrbench.plan.keys import hashed
from mrbench.plan.operators import Join, Names, Operator

RowNumbers = NDArray[np.intp]

#: The most that an index takes for each row, while it is built.
INDEX_BYTES = 96
_ROW_BITS = 31


class _Index:
    """A table's rows in buckets, by the top bits of their keys' hashes."""

    def __init__(self, table: pa.Table, key: tuple[str, ...], distinct: bool) -> None:
        """Index the table. With `distinct`, keep each key once, however many rows have it."""
        columns = list(dict.fromkeys(key))  # one may be compared with two of the other table's
        table = table.select(columns)
        if distinct:
            table = table.group_by(columns, use_threads=False).aggregate([]).combine_chunks()
        self.keys = table.select(key)
        bits = min(max(18, (4 * len(table)).bit_length()), 32)
        self._shift = np.uint64(64 - bits)
        rows = np.flatnonzero(reduce(pc.and_, (each.is_valid() for each in table.columns)))
        buckets = self._buckets(table, key)[rows]
        # Sorting buckets and rows packed together is several times as fast as `argsort`.
        self._rows = np.sort((buckets << _ROW_BITS) | rows) & (2**_ROW_BITS - 1)
        self._starts = np.zeros((1 << bits) + 1, np.min_scalar_type(len(table)))
        np.add.at(self._starts[1:], buckets, self._starts.dtype.type(1))
        self._filled = self._starts[1:] > 0
        np.cumsum(self._starts, out=self._starts)

    def candidates(self, table: pa.Table, key: tuple[str, ...]) -> tuple[RowNumbers, RowNumbers]:
        """Pair that table's rows with the indexed rows in their buckets, where any match is."""
        buckets = self._buckets(table, key)
        rows = np.flatnonzero(self._filled.take(buckets))
        buckets = buckets.take(rows)
        starts = self._starts.take(buckets).astype(np.intp)
        counts = self._starts.take(buckets + 1) - starts
        places = np.repeat(starts - np.cumsum(counts) + counts, counts)
        return np.repeat(rows, counts), self._rows.take(places + np.arange(len(places)))

    def _buckets(self, table: pa.Table, key: tuple[str, ...]) -> RowNumbers:
        hashes = hashed(table, key)
        hashes >>= self._shift
        return hashes.view(np.intp)


_indexes: dict[tuple[int, tuple[str, ...], bool], _Index] = {}
_building = threading.Lock()


def _index_of(side: pa.Table, key: tuple[str, ...], distinct: bool) -> _Index:
    """Return a side's index, built once. It is freed with the table, so no later run gains."""
    name = id(side), key, distinct
    with _building:
        if name not in _indexes:
            _indexes[name] = _Index(side, key, distinct)
            weakref.finalize(side, _indexes.pop, name)
        return _indexes[name]


@dataclass(frozen=True)
class Probe(Operator):
    """A join of a map's table to a broadcast side, with the result that `join` has in a reducer."""

    join: Join
    side_is_left: bool

    def output_names(self, *inputs: Names) -> Names:
        return self.join.output_names(*(inputs[::-1] if self.side_is_left else inputs))

    def __call__(self, table: pa.Table, side: pa.Table) -> pa.Table:
        self.output_names(table.column_names, side.column_names)  # refuses a repeated name
        join = self.join
        table = decoded_table(table)  # as the shuffle would have
        if self.side_is_left:
            left, right = side, table
            index = _index_of(side, join.left_key, distinct=False)
            right_rows, left_rows = _matches(table, join.right_key, index)
        else:
            left, right = table, side
            index = _index_of(side, join.right_key, distinct=join.kind in ("semi", "anti"))
            left_rows, right_rows = _matches(table, join.left_key, index)
        added = right.drop_columns(list(set(join.right_key)))
        if join.kind == "inner":
            return _beside(left.take(left_rows), added.take(right_rows))
        matched = np.zeros(len(left), bool)
        matched[left_rows] = True
        if join.kind == "outer":
            unmatched = np.flatnonzero(~matched)
            padded = pa.chunked_array([right_rows, pa.nulls(len(unmatched), pa.int64())])
            return _beside(left.take(np.append(left_rows, unmatched)), added.take(padded))
        return left.filter(matched if join.kind == "semi" else ~matched)

    def __str__(self) -> str:
        return f"broadcast {self.join}"


def _matches(table: pa.Table, key: tuple[str, ...], index: _Index) -> tuple[RowNumbers, RowNumbers]:
    """Return the pairs of a row of the table and an indexed row whose keys are equal."""
    keys = table.select(key)
    kinds = list(map(common_key_type, keys.schema, index.keys.schema))
    rows, indexed_rows = index.candidates(table, key)
    equal = []
    for ours, theirs, kind in zip(keys.columns, index.keys.columns, kinds, strict=True):
        if pa.types.is_floating(kind):
            # Cast whole columns, to refuse an integer that no float equals as the shuffle does.
            ours, theirs = ours.cast(kind), theirs.cast(kind)
        equal.append(
            compare("equal", ours.take(rows).cast(kind), theirs.take(indexed_rows).cast(kind))
        )
    kept = np.flatnonzero(reduce(pc.and_, equal).fill_null(False).to_numpy())
    return rows.take(kept), indexed_rows.take(kept)


def _beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])
