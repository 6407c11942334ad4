"""Runs a plan in the calling thread, with the same splits and partitions as on workers."""

import pyarrow as pa

from mrbench.data import scan
from mrbench.data.dataset import Dataset
from mrbench.engine.partition import partition
from mrbench.engine.sizing import plan_splits
from mrbench.engine.widths import narrowed, widened
from mrbench.plan import Job, Map


def run_in_process(plan: Job, dataset: Dataset, maps: int = 1, reduces: int = 1) -> pa.Table:
    splits = plan_splits(plan, dataset, maps)
    outputs: dict[Job, list[pa.Table]] = {}

    def mapped(rows: Map, as_side: bool = False) -> list[pa.Table]:
        if isinstance(rows.source, Job):
            tables = outputs[rows.source]
        else:
            name = rows.source.name
            shares = dataset.splits(name, 1) if as_side else splits[name]
            tables = [
                scan.read(split, rows.columns, coded=bool(rows.first_select)).table
                for split in shares
            ]
        for mapper in rows.mappers:
            side = mapped(mapper.side, as_side=True) if mapper.side else []
            tables = [mapper.function(table, *side) for table in tables]
        return list(map(rows.combiner, tables)) if rows.combiner else tables

    for job in plan.jobs:
        sides = [_shuffle(mapped(rows), rows.key, job.reducers(reduces)) for rows in job.maps]
        outputs[job] = [job.reducer(*inputs) for inputs in zip(*sides, strict=True)]
    return pa.concat_tables(outputs[plan])


def _shuffle(tables: list[pa.Table], key: tuple[str, ...], reducers: int) -> list[pa.Table]:
    blocks = [[narrowed(tables[0].slice(0, 0))] for _ in range(reducers)]
    for table in tables:
        for reducer, block in partition(table, key, reducers)[1].items():
            blocks[reducer].append(block)
    return [widened(each) for each in blocks]
