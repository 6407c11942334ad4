"""Groups rows and aggregates them: in NumPy if all are integers, at twice the speed of Arrow."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.plan.index import RowNumbers
from mrbench.plan.masks import as_mask
from mrbench.plan.tables import taken
from mrbench.plan.unscaled import Whole, contiguous, integers

#: The columns that one of Arrow's aggregate functions takes, and its name.
Kernel: TypeAlias = tuple[list[str], str]

_FEW_KEYS = 1 << 12  # so many possible keys can each have a place, and need no sorting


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
    grouped = taken(keys, groups.representatives)
    for names, kernel in kernels:
        values = groups.aggregate(kernel, table[names[0]]) if names else pa.array(groups.sizes)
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
    numbers: RowNumbers  # for each row, its group's
    representatives: RowNumbers  # for each group, one of its rows

    @classmethod
    def of(cls, keys: list[Whole]) -> Self | None:
        """Group rows by these columns, or return None if their values lie too far apart."""
        rows = np.arange(len(keys[0]))
        row_bits = len(rows).bit_length()
        lows = [int(each.min()) for each in keys]
        spans = [int(each.max()) - low + 1 for each, low in zip(keys, lows, strict=True)]
        possible_keys = math.prod(spans)
        if possible_keys << row_bits >= 2**63:
            return None
        codes = np.subtract(keys[0], lows[0], dtype=np.int64)
        for each, low, span in zip(keys[1:], lows[1:], spans[1:], strict=True):
            codes *= span
            codes += np.subtract(each, low, dtype=np.int64)
        if possible_keys <= _FEW_KEYS:
            holders = np.full(possible_keys, -1)
            holders[codes] = rows
            return cls((np.cumsum(holders >= 0) - 1).take(codes), holders[holders >= 0])
        # Sorting codes and rows packed together is several times as fast as `argsort`.
        codes <<= row_bits
        codes |= rows
        codes.sort()
        np.bitwise_and(codes, 2**row_bits - 1, out=rows)
        codes >>= row_bits
        starts_group = np.append(False, codes[1:] != codes[:-1])
        codes[rows] = np.cumsum(starts_group)
        starts_group[0] = True
        return cls(codes, rows.take(np.flatnonzero(starts_group)))

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        return self._counts(self.numbers)

    def _counts(self, numbers: RowNumbers) -> NDArray[np.int64]:
        counts = np.zeros(len(self.representatives), np.int64)
        np.add.at(counts, numbers, 1)
        return counts

    def aggregate(self, kernel: str, column: pa.ChunkedArray) -> pa.Array:
        """Return each group's "count", "sum", "min" or "max" of the values that are not NULL."""
        valid = np.flatnonzero(as_mask(column.is_valid())) if column.null_count else None
        numbers = self.numbers if valid is None else self.numbers.take(valid)
        if kernel == "count":
            return pa.array(self.sizes if valid is None else self._counts(numbers))
        values = integers(contiguous(column))
        if valid is not None:
            values = values.take(valid)
        if kernel == "sum":
            results = np.zeros(len(self.representatives), np.int64)
            np.add.at(results, numbers, values.astype(np.int64, copy=False))
        else:
            limits = np.iinfo(values.dtype)
            function, start = (
                (np.minimum, limits.max) if kernel == "min" else (np.maximum, limits.min)
            )
            results = np.full(len(self.representatives), start, values.dtype)
            function.at(results, numbers, values)
        if valid is None:
            return pa.array(results)
        is_empty = np.ones(len(results), bool)
        is_empty[numbers] = False
        return pa.array(results, mask=is_empty)
