"""A join in the map, against a side that each worker indexes once."""

import threading
import weakref
from dataclasses import dataclass

import pyarrow as pa

from mrbench.plan.index import Index
from mrbench.plan.operators import Join, Names, Operator, index_of

_indexes: dict[tuple[int, tuple[str, ...]], Index] = {}
_building = threading.Lock()


def _shared_index(side: pa.Table, key: tuple[str, ...]) -> Index:
    """Return a side's index, built once. It is freed with the table, so no later run gains."""
    name = id(side), key
    if name not in _indexes:  # a thread whose index is there must not wait for another's
        with _building:
            if name not in _indexes:
                _indexes[name] = index_of(side, key)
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
        left, right = (side, table) if self.side_is_left else (table, side)
        return self.join.joined(left, right, self.side_is_left, _shared_index)

    def __str__(self) -> str:
        return f"broadcast {self.join}"
