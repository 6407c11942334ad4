"""Compares an answer with its reference."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress, groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from mrbench.checks.ranking import DOUBLE_ERROR, ERROR, RANK
from mrbench.checks.reference import Reference

Row = tuple[Any, ...]
Number = int | float | Decimal

_SHOWN = 3
_LAST_PLACE = 1e-15  # of our averages and quotients, which DuckDB gives as doubles


class _Expected(NamedTuple):
    values: Row
    errors: tuple[float, ...]  # how far rounding may have moved each value


def difference(
    answer: pa.Table, reference: Reference, rounding: float = _LAST_PLACE, drift: float = 1
) -> str | None:
    """None if the answer is right; otherwise what is wrong, with the first rows that differ.

    `rounding` is how far off an average or a quotient that is given as a decimal may be. `drift`
    multiplies the reference's own errors, for an answer that was summed with less care.
    All else must be exact.
    """
    wanted, errors = _values_and_errors(reference, drift)
    if answer.column_names != wanted.column_names:
        return f"columns {answer.column_names}, expected {wanted.column_names}"
    got, expected = _rows(answer), list(map(_Expected, _rows(wanted), errors))
    count = len(expected[: reference.limit])
    matcher = _Matcher([pa.types.is_floating(kind) for kind in wanted.schema.types], rounding)

    pairs: list[tuple[int, Row | None, Row | None]] = []
    ranks = reference.rows[RANK].to_pylist()
    for rank, tie in groupby(zip(ranks, expected, strict=True), key=itemgetter(0)):
        rows = [row for _, row in tie]
        places = range(rank - 1, min(rank - 1 + len(rows), count))
        strays, unused = matcher.match({at: got[at] for at in places if at < len(got)}, rows)
        faults = strays + [at for at in places if at >= len(got)]
        pairs += [
            (at, got[at] if at < len(got) else None, row)
            for at, row in zip(faults, unused, strict=False)
        ]
    pairs += [(at, got[at], None) for at in range(count, len(got))]
    if not pairs:
        return None

    lines = [f"Rows: got {len(got):,}, expected {count:,}, differing {len(pairs):,}"]
    shown = [(f"row {at + 1:,}", ours, theirs) for at, ours, theirs in pairs[:_SHOWN]]
    width = max(9, *(len(label) + 1 for label, _, _ in shown))
    lines.append(f"  {'':{width}}         {' | '.join(answer.column_names)}")
    for label, ours, theirs in shown:
        lines.append(f"  {label:{width}}got      {_text(ours)}")
        lines.append(f"  {'':{width}}expected {_text(theirs)}")
    return "\n".join(lines)


def _values_and_errors(reference: Reference, drift: float) -> tuple[pa.Table, Iterator[Row]]:
    """Separate the answer's own columns from the errors of each row's values."""
    table = reference.rows.drop_columns(RANK)
    names = [ERROR.format(at + 1) for at in range(table.num_columns)]
    bounded = [name for name in names if name in table.column_names]
    values = table.drop_columns(bounded)
    errors = [
        [drift * each for each in table[name].to_pylist()] if name in bounded else repeat(0.0)
        for name in names[: values.num_columns]
    ]
    return values, zip(*errors, strict=False)


@dataclass(frozen=True)
class _Matcher:
    """Pairs our rows with the reference's, whose doubles may be a little off."""

    doubles: list[bool]  # for each column
    rounding: float

    def match(self, got: dict[int, Row], tie: list[_Expected]) -> tuple[list[int], list[Row]]:
        """Pair rows off in any order. Gives the places of ours left over, and theirs left over."""
        unused: defaultdict[Row, list[_Expected]] = defaultdict(list)
        for each in sorted(tie, key=self._expected_size):
            unused[self._exact(each.values)].append(each)
        error = max(sum(each.errors) for each in tie)
        strays = []
        for at, row in got.items():
            candidates = unused[self._exact(row)]
            near = self._near(row, candidates, error)
            twin = next((i for i in near if all(map(self._same, row, *candidates[i]))), None)
            if twin is None:
                strays.append(at)
            else:
                del candidates[twin]
        return strays, [each.values for rows in unused.values() for each in rows]

    def _exact(self, row: Row) -> Row:
        values = (value for value, double in zip(row, self.doubles, strict=True) if not double)
        return tuple(map(_hashable, values))

    def _size(self, row: Row) -> float:
        """Add up a row's doubles, so that rows which may match it can be found by bisection."""
        numbers = (value for value in compress(row, self.doubles) if isinstance(value, Number))
        return sum(size for size in map(abs, map(float, numbers)) if math.isfinite(size))

    def _expected_size(self, row: _Expected) -> float:
        return self._size(row.values)

    def _near(self, row: Row, candidates: list[_Expected], error: float) -> range:
        size = self._size(row)
        reach = 2 * (sum(self.doubles) * (size * DOUBLE_ERROR + self.rounding) + error)
        start = bisect_left(candidates, size - reach, key=self._expected_size)
        return range(start, bisect_right(candidates, size + reach, key=self._expected_size))

    def _same(self, ours: Any, theirs: Any, error: float) -> bool:
        if not (isinstance(theirs, float) and isinstance(ours, Number)):
            return bool(ours == theirs)
        if math.isnan(theirs):
            return math.isnan(ours)
        if isinstance(ours, Decimal):
            error += self.rounding
        return math.isclose(ours, theirs, rel_tol=DOUBLE_ERROR, abs_tol=error)


def _hashable(value: Any) -> Any:
    """Turn the lists and structs that a user's function may give into tuples."""
    if isinstance(value, dict):
        value = list(value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _text(row: Row | None) -> str:
    if row is None:
        return "no row"
    return " | ".join("NULL" if value is None else str(value) for value in row)
