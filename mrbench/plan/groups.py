"""Groups rows and aggregates them: in NumPy if all are integers, at up to twice Arrow's speed."""

import math
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.plan.comparisons import only_if
from mrbench.plan.index import RowNumbers
from mrbench.plan.masks import Mask, as_conditions, as_mask
from mrbench.plan.tables import taken
from mrbench.plan.unscaled import Whole, contiguous, integers

#: The columns that one of Arrow's aggregate functions takes, and its name.
Kernel: TypeAlias = tuple[list[str], str]

_LARGE_GROUP = 8  # rows. For smaller groups, a running total is faster than a sum of each


def aggregated(table: pa.Table, key: tuple[str, ...], kernels: list[Kernel]) -> pa.Table:
    """Return a row for each key: its columns, then one for each kernel, under any names.

    A sum of integers may wrap. A column's chunks must share one dictionary.
    """
    keys = table.select(key)
    are_plain = all(_is_integer_key(each) for each in keys.columns) and all(
        kernel.startswith("count") or pa.types.is_signed_integer(table.field(names[0]).type)
        for names, kernel in kernels
    )
    groups = None
    if key and len(table) and are_plain:
        groups = _Groups.of([_as_integers(each) for each in keys.columns])
    if groups is None:
        return table.group_by(list(key), use_threads=False).aggregate(kernels)
    grouped = taken(keys, groups.order.take(groups.starts))
    for names, kernel in kernels:
        values = groups.aggregate(kernel, table[names[0]]) if names else groups.sizes()
        grouped = grouped.append_column(kernel, values)
    return grouped


def _is_integer_key(column: pa.ChunkedArray) -> bool:
    kind = column.type.index_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_signed_integer(kind) or kind == pa.date32()) and not column.null_count


def _as_integers(key: pa.ChunkedArray) -> Whole:
    whole = contiguous(key)
    return integers(whole.indices if pa.types.is_dictionary(key.type) else whole)


@dataclass(frozen=True)
class _Groups:
    """Rows in order of their keys. NumPy's way without sorting, `ufunc.at`, holds the GIL."""

    order: RowNumbers
    starts: RowNumbers  # each group's first place in that order

    @classmethod
    def of(cls, keys: list[Whole]) -> Self | None:
        """Group rows by these columns, or return None if their values lie too far apart."""
        row_bits = len(keys[0]).bit_length()
        lows = [int(each.min()) for each in keys]
        spans = [int(each.max()) - low + 1 for each, low in zip(keys, lows, strict=True)]
        if math.prod(spans) << row_bits >= 2**63:
            return None
        codes = np.subtract(keys[0], lows[0], dtype=np.int64)
        for each, low, span in zip(keys[1:], lows[1:], spans[1:], strict=True):
            codes *= span
            codes += np.subtract(each, low, dtype=np.int64)
        # Sorting codes and rows packed together is several times as fast as `argsort`.
        codes <<= row_bits
        codes |= np.arange(len(codes))
        if math.prod(spans) << row_bits < 2**31:
            codes = codes.astype(np.int32)
        codes.sort()
        order = np.bitwise_and(codes, 2**row_bits - 1, dtype=np.intp)
        codes >>= row_bits
        return cls(order, np.flatnonzero(np.append(True, codes[1:] != codes[:-1])))

    def sizes(self) -> pa.Array:
        return pa.array(np.diff(self.starts, append=len(self.order)))

    def aggregate(self, kernel: str, column: pa.ChunkedArray) -> pa.Array:
        """Return each group's "count", "sum", "min" or "max" of the values that are not NULL."""
        is_valid = as_mask(column.is_valid()).take(self.order) if column.null_count else None
        if kernel == "count":
            return self.sizes() if is_valid is None else pa.array(self._sums(is_valid))
        values = integers(contiguous(column)).take(self.order)
        if is_valid is not None:
            limits = np.iinfo(values.dtype)
            neutral = {"sum": 0, "min": limits.max, "max": limits.min}[kernel]
            # This puts it in place of each NULL, five times as fast as `np.where`.
            values ^= neutral
            values *= is_valid
            values ^= neutral
        if kernel == "sum":
            results = pa.array(self._sums(values))
        else:
            extreme = np.minimum if kernel == "min" else np.maximum
            results = pa.array(extreme.reduceat(values, self.starts))
        if is_valid is None:
            return results
        return only_if(results, as_conditions(self._sums(is_valid) > 0))

    def _sums(self, ordered: Whole | Mask) -> NDArray[np.int64]:
        if len(self.starts) * _LARGE_GROUP < len(ordered):
            return np.add.reduceat(ordered, self.starts, dtype=np.int64)
        totals = np.zeros(len(ordered) + 1, np.int64)
        np.cumsum(ordered.astype(np.int64, copy=False), out=totals[1:])
        return np.diff(totals.take(self.starts), append=totals[-1])
