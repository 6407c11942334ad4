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
    names = {job.name for job in plan.jobs}

    def side_name(job: Job) -> str:
        name = f"{job.name}_side"
        while name in names:
            name += "_"
        return name

    @cache
    def of_job(job: Job) -> Job:
        if (joined := in_the_map(job)) is None:
            return replace(job, maps=[of_map(rows) for rows in job.maps])
        # Only the joined rows are shuffled, to where the plain join would have left them.
        return Job(job.name, [joined.by(*job.maps[0].key)], pass_on)

    def in_the_map(job: Job) -> Map | None:
        at = next((at for at, rows in enumerate(job.maps) if rows.small), None)
        if at is None or not isinstance(job.reducer, Join):
            return None
        small, large = of_map(job.maps[at]), of_map(job.maps[1 - at])
        side = Job(side_name(job), [small.by(combine=small.combiner)], gather)
        rows = large.apply(large.combiner) if large.combiner else large
        return rows.apply(Probe(job.reducer, side_is_left=at == 0), side).by()

    def of_map(rows: Map) -> Map:
        mappers = tuple(Mapper(m.function, m.side and of_map(m.side)) for m in rows.mappers)
        if not isinstance(job := rows.source, Job):
            return replace(rows, mappers=mappers)
        # A join that is read twice must run once, and a user's function may need keys together.
        plain = rows.row_by_row == len(mappers)
        if readers[job] == 1 and plain and (joined := in_the_map(job)):
            return replace(rows, source=joined.source, mappers=joined.mappers + mappers)
        return replace(rows, source=of_job(job), mappers=mappers)

    return of_job(plan)
