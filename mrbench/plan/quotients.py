"""Rewrites a plan so that each quotient is rounded only where it must be.

A select or a group rounds the quotients that it gives, since they may be the answer. If a later
step multiplies or sums them, that magnifies the rounding. So this works back from the answer to
find the columns that must be rounded: the answer's, keys, and those that a user's function sees.
"""

from collections import defaultdict
from dataclasses import replace

from mrbench.plan.aggregates import Grouping, Merge
from mrbench.plan.jobs import Job, Map, Mapper, TableFunction
from mrbench.plan.operators import Attach, Explode, Join, Rounded, Select
from mrbench.plan.sorting import Sort, Then


def round_late(plan: Job) -> Job:
    """Return the plan with each select and group told which of its columns to round."""
    rounded: defaultdict[Job, Rounded] = defaultdict(frozenset, {plan: None})

    def rewrite_map(rows: Map, after: Rounded) -> Map:
        after = _union(after, frozenset(rows.key))
        combiner = rows.combiner and _with_rounding(rows.combiner, after)
        if rows.combiner:
            after = _rounded_inputs(rows.combiner, after)
        mappers: list[Mapper] = []
        for mapper in reversed(rows.mappers):
            function = _with_rounding(mapper.function, after)
            after = _rounded_inputs(mapper.function, after)
            mappers.insert(0, Mapper(function, mapper.side and rewrite_map(mapper.side, after)))
        if isinstance(rows.source, Job):
            rounded[rows.source] = _union(rounded[rows.source], after)
        return replace(rows, mappers=tuple(mappers), combiner=combiner)

    # A job may have several readers, so it is changed only after all of them.
    changed = {}
    for job in reversed(plan.jobs):
        maps = [rewrite_map(rows, _rounded_inputs(job.reducer, rounded[job])) for rows in job.maps]
        changed[job] = replace(job, maps=maps, reducer=_with_rounding(job.reducer, rounded[job]))
    for job in plan.jobs:
        maps = [rows.reading(changed) for rows in changed[job].maps]
        changed[job] = replace(changed[job], maps=maps)
    return changed[plan]


def _rounded_inputs(function: TableFunction, after: Rounded) -> Rounded:
    """Say which columns of its inputs must be rounded, if these of its output must be."""
    match function:
        case Select():
            return frozenset()
        case Grouping():
            return frozenset(function.key)
        case Join():
            return _union(after, frozenset(function.left_key + function.right_key))
        case Attach() | Explode() | Sort():
            return after
        case Then():
            return _rounded_inputs(function.reducer, after)
    return None


def _with_rounding(function: TableFunction, columns: Rounded) -> TableFunction:
    """Return the function, set to round these columns if it is one that rounds."""
    if isinstance(function, Then):
        return replace(function, reducer=_with_rounding(function.reducer, columns))
    return replace(function, rounded=columns) if isinstance(function, Select | Merge) else function


def _union(a: Rounded, b: Rounded) -> Rounded:
    return None if a is None or b is None else a | b
