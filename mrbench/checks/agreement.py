"""Compares two of our own answers to one query, where there is no reference for either."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from mrbench.checks.compare import difference, same_value
from mrbench.checks.ordering import OrderTerm
from mrbench.checks.ranking import FLOAT_ERROR, RANK
from mrbench.checks.reference import Reference

_LAST_PLACE = 2.24e-16  # of a double: each row may move each of the two sums by half of that

Errors = dict[int, list[float]]  # by a column's place: how far each row's value may move


def disagreement(
    answer: pa.Table, earlier: pa.Table, small: Reference, rows: float, growth: float
) -> str | None:
    """Return None if both answers can be right, or else how they differ.

    `small` is the query's reference over a small set, which has its order, its limit and its
    rounded floats. The data has `growth` times as many rows, and `rows` in its longest table.
    """
    if len(answer) != len(earlier):
        return f"Rows: got {len(answer):,}, expected {len(earlier):,}"
    errors = _errors(earlier, small, rows, growth)
    order = _deciding_terms(small.order, errors)
    ranks = _ranks(earlier, order, errors)
    # Any of the rows that tie at a limit may fill the last places, so only their keys must agree.
    whole_rows = ranks[-1] - 1 if len(earlier) == small.limit and ranks else len(earlier)
    expected = earlier
    for place, column in errors.items():
        expected = expected.append_column(FLOAT_ERROR.format(place + 1), pa.array(column, "double"))
    expected = expected.append_column(RANK, pa.array(ranks, pa.int64()))
    if mismatch := difference(
        answer[:whole_rows], Reference(expected[:whole_rows], None, small.order)
    ):
        return mismatch
    for term in order:
        got, wanted = (each.column(term.place).to_pylist() for each in (answer, earlier))
        for at in range(whole_rows, len(earlier)):
            error = errors[term.place][at] if term.place in errors else 0.0
            if not same_value(got[at], wanted[at], error):
                name = earlier.column_names[term.place]
                return f"Row {at + 1:,} has {name} {got[at]}, expected {wanted[at]}"
    return None


def _errors(answer: pa.Table, small: Reference, rows: float, growth: float) -> Errors:
    """Estimate how far the order of the additions can move each rounded float."""
    errors = {}
    for place, column in enumerate(answer.columns):
        name = FLOAT_ERROR.format(place + 1)
        if pa.types.is_floating(column.type) and name in small.rows.column_names:
            sizes = np.abs(np.nan_to_num(np.asarray(column, np.float64), posinf=0, neginf=0))
            # Values that cancel out leave a sum that says nothing of how large they were.
            cancelled = growth * max(small.rows[name].to_pylist(), default=0.0)
            errors[place] = (_LAST_PLACE * rows * sizes + cancelled).tolist()
    return errors


def _deciding_terms(order: Sequence[OrderTerm], errors: Errors) -> Sequence[OrderTerm]:
    """Return the terms up to the first rounded float, after which rounding decides."""
    rounded = [at for at, term in enumerate(order) if term.place in errors]
    return order[: rounded[0] + 1] if rounded else order


def _ranks(answer: pa.Table, order: Sequence[OrderTerm], errors: Errors) -> list[int]:
    """Number the rows from 1, giving each the rank of the one before if they may tie."""
    ties = [True] * (len(answer) - 1)
    for term in order:
        values = answer.column(term.place).to_pylist()
        reach = errors.get(term.place, [0.0] * len(values))
        for at, (before, after) in enumerate(pairwise(values)):
            ties[at] &= same_value(before, after, reach[at] + reach[at + 1])
    ranks = [1] if len(answer) else []
    for is_tie in ties:
        ranks.append(ranks[-1] if is_tie else len(ranks) + 1)
    return ranks
