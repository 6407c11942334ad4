"""Compares an answer with its reference."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from mrbench.validation.ranking import DOUBLE_ERROR, RANK, TOLERANCE
from mrbench.validation.reference import Reference

Row = tuple[Any, ...]
Number = int | float | Decimal

_SHOWN = 3
_LAST_PLACE = 1e-15  # of our averages and quotients, which DuckDB gives as doubles


def difference(answer: pa.Table, reference: Reference, rounding: float = _LAST_PLACE) -> str | None:
    """None if the answer is right; otherwise what is wrong, with the first rows that differ.

    `rounding` is how far off an average or a quotient may be. All else must be exact.
    """
    wanted, tolerance = reference.rows.drop_columns(RANK), 0.0
    if TOLERANCE in wanted.column_names:
        tolerance = max(wanted[TOLERANCE][:1].to_pylist(), default=0.0)
        wanted = wanted.drop_columns(TOLERANCE)
    if answer.column_names != wanted.column_names:
        return f"columns {answer.column_names}, expected {wanted.column_names}"
    got, expected = _rows(answer), _rows(wanted)
    count = len(expected[: reference.limit])
    doubles = [pa.types.is_floating(kind) for kind in wanted.schema.types]
    matcher = _Matcher(doubles, max(DOUBLE_ERROR, tolerance), max(rounding, tolerance))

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
    lines.append(f"  {'':18}{' | '.join(answer.column_names)}")
    for at, ours, theirs in pairs[:_SHOWN]:
        lines.append(f"  {f'row {at + 1}':9}got      {_text(ours)}")
        lines.append(f"  {'':9}expected {_text(theirs)}")
    return "\n".join(lines)


@dataclass(frozen=True)
class _Matcher:
    """Pairs our rows with the reference's, whose doubles may be a little off."""

    doubles: list[bool]  # for each column
    relative: float
    absolute: float

    def match(self, got: dict[int, Row], tie: list[Row]) -> tuple[list[int], list[Row]]:
        """Pair rows off in any order. Gives the places of ours left over, and theirs left over."""
        unused: defaultdict[Row, list[Row]] = defaultdict(list)
        for row in sorted(tie, key=self._size):
            unused[self._exact(row)].append(row)
        strays = []
        for at, row in got.items():
            candidates = unused[self._exact(row)]
            near = self._near(row, candidates)
            twin = next((i for i in near if all(map(self._same, row, candidates[i]))), None)
            if twin is None:
                strays.append(at)
            else:
                del candidates[twin]
        return strays, [row for rows in unused.values() for row in rows]

    def _exact(self, row: Row) -> Row:
        values = (value for value, double in zip(row, self.doubles, strict=True) if not double)
        return tuple(map(_hashable, values))

    def _size(self, row: Row) -> float:
        """Add up a row's doubles, so that rows which may match it can be found by bisection."""
        numbers = (value for value in compress(row, self.doubles) if isinstance(value, Number))
        return sum(size for size in map(abs, map(float, numbers)) if math.isfinite(size))

    def _near(self, row: Row, candidates: list[Row]) -> range:
        size = self._size(row)
        reach = 2 * sum(self.doubles) * (size * self.relative + self.absolute)
        start = bisect_left(candidates, size - reach, key=self._size)
        return range(start, bisect_right(candidates, size + reach, key=self._size))

    def _same(self, ours: Any, theirs: Any) -> bool:
        if not (isinstance(theirs, float) and isinstance(ours, Number)):
            return bool(ours == theirs)
        if math.isnan(theirs):
            return math.isnan(ours)
        return math.isclose(ours, theirs, rel_tol=self.relative, abs_tol=self.absolute)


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
