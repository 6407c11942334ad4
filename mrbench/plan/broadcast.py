"""Rewrites a plan so that each join with a side marked small is done in the map."""

from collections import Counter
from dataclasses import replace
from functools import cache

import pyarrow as pa

from mrbench.plan.jobs import Job, Map
from mrbench.plan.operators import Join
from mrbench.plan.probe import Probe


def gather(rows: pa.Table) -> pa.Table:
    """Make one table of a small side, as its reducer, for the engine to copy to every worker."""
    return rows.combine_chunks()


def pass_on(rows: pa.Table) -> pa.Table:
    """Return the rows unchanged, as the reducer of a join that its map has done."""
    return rows


def broadcast(plan: Job) -> Job:
    """Return the plan with broadcast joins, each as the start of the map that reads its result."""
    readers = Counter(parent for job in plan.jobs for parent in job.parents)
    names = {job.name for job in plan.jobs}

    def side_name(job: Job) -> str:
        name = f"{job.name}_side"
        while name in names:
            name += "_"
        return name

    @cache
    def rewrite_job(job: Job) -> Job:
        joined = join_in_map(job)
        if joined is None:
            return replace(job, maps=[rewrite_map(rows) for rows in job.maps])
        # Only the joined rows are shuffled, to where the plain join would have left them.
        return replace(job, maps=[joined.by(*job.maps[0].key)], reducer=pass_on)

    def join_in_map(job: Job) -> Map | None:
        """Return a map that does the job's join, or None unless it has a small side."""
        at = next((at for at, rows in enumerate(job.maps) if rows.small), None)
        if at is None or not isinstance(job.reducer, Join):
            return None
        small = rewrite_map(job.maps[at])
        large = rewrite_map(job.maps[1 - at])
        side = Job(side_name(job), [small.by(combine=small.combiner)], gather)
        rows = large.apply(large.combiner) if large.combiner else large
        return rows.apply(Probe(job.reducer, side_is_left=at == 0), side).by()

    def rewrite_map(rows: Map) -> Map:
        mappers = tuple(
            replace(each, side=each.side and rewrite_map(each.side)) for each in rows.mappers
        )
        job = rows.source
        if not isinstance(job, Job):
            return replace(rows, mappers=mappers)
        # A join that is read twice must run once, and a user's function may need keys together.
        may_merge = readers[job] == 1 and rows.row_wise_mappers == len(mappers)
        joined = join_in_map(job) if may_merge else None
        if joined:
            return replace(rows, source=joined.source, mappers=joined.mappers + mappers)
        return replace(rows, source=rewrite_job(job), mappers=mappers)

    for job in plan.jobs:  # in order, since many iterations would pass Python's recursion limit
        rewrite_job(job)
    return rewrite_job(plan)
