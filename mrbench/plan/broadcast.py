"""The same plan, with each join that has a side marked small done in the map."""

from collections import Counter
from dataclasses import replace
from functools import cache

import pyarrow as pa

from mrbench.plan.jobs import Job, Map, Mapper
from mrbench.plan.operators import Join
from mrbench.plan.probe import Probe


def gather(rows: pa.Table) -> pa.Table:
    """The reducer that makes one table of a small side, for Dask to copy to every worker."""
    return rows.combine_chunks()


def pass_on(rows: pa.Table) -> pa.Table:
    return rows


def broadcast(plan: Job) -> Job:
    """A join's map becomes the start of the map that reads it."""
    readers = Counter(parent for job in plan.jobs for parent in job.parents)

    @cache
    def of_job(job: Job) -> Job | Map:
        maps = [of_map(rows) for rows in job.maps]
        at = next((at for at, rows in enumerate(maps) if rows.small), None)
        if at is None or not isinstance(job.reducer, Join):
            return replace(job, maps=maps)
        small, large = maps[at], maps[1 - at]
        side = Job(f"{job.name}_side", [small.by(combine=small.combiner)], gather)
        rows = large.apply(large.combiner) if large.combiner else large
        joined = rows.apply(Probe(job.reducer, side_is_left=at == 0), side).by()
        if readers[job] == 1:
            return joined
        # A job of its own, so that it runs once. Only the joined rows are shuffled.
        return Job(job.name, [joined.by(*job.reducer.left_key)], pass_on)

    def of_map(rows: Map) -> Map:
        mappers = tuple(Mapper(m.function, m.side and of_map(m.side)) for m in rows.mappers)
        source = of_job(rows.source) if isinstance(rows.source, Job) else rows.source
        if isinstance(source, Map):
            return replace(rows, source=source.source, mappers=source.mappers + mappers)
        return replace(rows, source=source, mappers=mappers)

    last = of_job(plan)
    assert isinstance(last, Job)  # it has no reader
    return last
