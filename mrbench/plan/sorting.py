"""Orders rows as SQL's ORDER BY does."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan import floats
from mrbench.plan.arithmetic import is_quotient, round_quotient
from mrbench.plan.comparisons import require_comparable
from mrbench.plan.datatypes import Values, is_list
from mrbench.plan.index import RowNumbers
from mrbench.plan.operators import Names, Operator, require_columns
from mrbench.plan.tables import table_of, taken

_SORT_TERM = re.compile(
    r"\s*(?P<column>.*?)(\s+(?P<direction>asc|desc))?(\s+nulls\s+(?P<nulls>first|last))?\s*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Sort(Operator):
    """An operator that orders by terms such as "revenue desc", and keeps the first `limit` rows.

    NULLs come last in either direction, as in DuckDB, unless a term ends in "nulls first".
    """

    terms: tuple[str, ...]
    limit: int | None = None

    def output_names(self, *inputs: Names) -> Names:
        require_columns((_sort_key(term)[0] for term in self.terms), inputs[0])
        return inputs[0]

    def __call__(self, table: pa.Table) -> pa.Table:
        if not table.num_columns:
            return table_of({}, len(table) if self.limit is None else min(len(table), self.limit))
        return taken(table, self.row_order(table)[: self.limit])

    def row_order(self, table: pa.Table) -> RowNumbers:
        """Return the numbers of all the rows, in order."""
        name, direction, _ = _sort_key(self.terms[0]) if self.terms else ("", "", "")
        if direction == "ascending" and _has_prefixes(table[name]):
            return self._order_by_prefixes(table, _prefixes(table[name]))
        return self._order_by_all_columns(table)

    def first_values(self, table: pa.Table) -> tuple[Values, bool]:
        """Return values that never contradict the first term's order, and whether that descends."""
        name, direction, _ = _sort_key(self.terms[0])
        column = table[name]
        if _has_prefixes(column):
            return pa.array(_prefixes(column)), direction == "descending"
        return _sortable(round_quotient(column)), direction == "descending"

    def _order_by_prefixes(self, table: pa.Table, codes: NDArray[np.uint64]) -> RowNumbers:
        """Sort most of each prefix with its row's number, and compare whole rows where they tie."""
        row_bits = np.uint64(len(table).bit_length())
        codes >>= row_bits
        codes <<= row_bits
        codes |= np.arange(len(table), dtype=np.uint64)
        codes.sort()
        order = (codes & (np.uint64(1) << row_bits) - np.uint64(1)).astype(np.intp)
        codes >>= row_bits
        ties_with_next = np.flatnonzero(codes[1:] == codes[:-1])
        if len(ties_with_next):
            is_tied = np.zeros(len(table), bool)
            is_tied[ties_with_next] = is_tied[ties_with_next + 1] = True
            tied = order[is_tied]
            order[is_tied] = tied[self._order_by_all_columns(taken(table, tied))]
        return order

    def _order_by_all_columns(self, table: pa.Table) -> RowNumbers:
        columns: list[Values] = []
        orders: list[tuple[str, str]] = []
        for name, direction, nulls in map(_sort_key, self.terms):
            require_comparable(table.field(name))
            # Equal quotients may differ in their last digits.
            columns.append(_sortable(round_quotient(table[name])))
            orders.append((direction, nulls))
        # The other columns break ties, so the order in which rows arrive never shows.
        named = {_sort_key(term)[0] for term in self.terms}
        others = [name for name in table.column_names if name not in named]
        unrounded = [name for name in sorted(named) if is_quotient(table[name])]
        for name in others + unrounded:
            columns.append(_sortable(table[name]))
            orders.append(("ascending", "at_end"))
        compared = pa.table({str(at): values for at, values in enumerate(columns)})
        keys = [(str(at), *order) for at, order in enumerate(orders)]
        return np.asarray(pc.sort_indices(compared, keys), dtype=np.intp)

    def __str__(self) -> str:
        limit = "" if self.limit is None else f", first {self.limit}"
        return f"order by {', '.join(self.terms)}{limit}"


def _has_prefixes(column: pa.ChunkedArray) -> bool:
    """Say whether a column has bytes of a fixed length, as the sort workload's records are."""
    is_bytes = pa.types.is_fixed_size_binary(column.type) and column.type.byte_width >= 8
    return is_bytes and len(column) > 0 and not column.null_count


def _prefixes(column: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Return each value's first 8 bytes, as a number that sorts as they do."""
    width = column.type.byte_width
    views = [
        np.ndarray(len(chunk), ">u8", chunk.buffers()[1], width * chunk.offset, (width,))
        for chunk in column.chunks
        if len(chunk)
    ]
    return np.concatenate(views, dtype=np.uint64)


def _sortable(values: pa.ChunkedArray) -> Values:
    """Return values that Arrow can sort, and that it sorts as SQL would these."""
    if floats.is_float(values):
        return floats.ranks(values)
    if not is_list(values.type):
        return values
    # A list only breaks ties, for which any fixed order will do.
    if pa.types.is_nested(values.type.value_type):
        return pc.list_value_length(values)
    return pc.binary_join(values.cast(pa.list_(pa.string())), "\0")


@cache
def _sort_key(term: str) -> tuple[str, str, str]:
    """Turn a term of SQL's ORDER BY into Arrow's column, direction and place for NULLs."""
    parts = _SORT_TERM.fullmatch(term)
    assert parts  # any text is a column's name
    direction = "descending" if str(parts["direction"]).lower() == "desc" else "ascending"
    nulls = "at_start" if str(parts["nulls"]).lower() == "first" else "at_end"
    return parts["column"], direction, nulls


@dataclass(frozen=True)
class Then:
    """A reducer, ours or a user's, whose output is then sorted."""

    reducer: Callable[..., pa.Table]
    sort: Sort

    def __call__(self, *tables: pa.Table) -> pa.Table:
        return self.sort(self.reducer(*tables))

    def __str__(self) -> str:
        return f"{getattr(self.reducer, '__name__', self.reducer)}; {self.sort}"
