"""Compares an answer with its reference."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from mrbench.validation.ranking import RANK
from mrbench.validation.reference import Reference

Row = tuple[Any, ...]

_SHOWN = 3
# DuckDB gives averages and quotients as doubles. These allow for its rounding and no more.
_RELATIVE, _ABSOLUTE = 1e-14, 1e-15


def difference(answer: pa.Table, reference: Reference, rounding: float = _ABSOLUTE) -> str | None:
    """None if the answer is right; otherwise what is wrong, with the first rows that differ.

    `rounding` is how far off an average or a quotient may be. All else must be exact.
    """
    wanted = reference.rows.drop_columns(RANK)
    if answer.column_names != wanted.column_names:
        return f"columns {answer.column_names}, expected {wanted.column_names}"
    got, expected = _rows(answer), _rows(wanted)
    count = len(expected[: reference.limit])
    doubles = [pa.types.is_floating(kind) for kind in wanted.schema.types]

    pairs: list[tuple[int, Row | None, Row | None]] = []
    ranks = reference.rows[RANK].to_pylist()
    for rank, tie in groupby(zip(ranks, expected, strict=True), key=itemgetter(0)):
        rows = [row for _, row in tie]
        places = range(rank - 1, min(rank - 1 + len(rows), count))
        strays, unused = _match(
            {at: got[at] for at in places if at < len(got)}, rows, doubles, rounding
        )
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


def _match(
    got: dict[int, Row], tie: list[Row], doubles: Sequence[bool], rounding: float
) -> tuple[list[int], list[Row]]:
    """Pair rows off in any order. Gives the places of ours left over, and theirs left over."""

    def exact(row: Row) -> Row:
        return tuple(value for value, double in zip(row, doubles, strict=True) if not double)

    unused, same = defaultdict(list), partial(_same, rounding)
    for row in tie:
        unused[exact(row)].append(row)
    strays = []
    for at, row in got.items():
        candidates = unused[exact(row)]
        twin = next((each for each in candidates if all(map(same, row, each))), None)
        if twin is None:
            strays.append(at)
        else:
            candidates.remove(twin)
    return strays, [row for rows in unused.values() for row in rows]


def _same(rounding: float, ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, float) and ours is not None:
        return math.isclose(ours, theirs, rel_tol=_RELATIVE, abs_tol=rounding)
    return bool(ours == theirs)


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _text(row: Row | None) -> str:
    if row is None:
        return "no row"
    return " | ".join("NULL" if value is None else str(value) for value in row)
