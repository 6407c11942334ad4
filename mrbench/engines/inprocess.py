"""Runs a plan in the calling thread, with the same splits and partitions as on workers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import pyarrow as pa

from mrbench.engines.mapping import MapWork
from mrbench.engines.partition import partition
from mrbench.engines.sizing import MemoryBudget, plan_splits
from mrbench.engines.widths import narrowed, widened
from mrbench.plan import Job, Map
from mrbench.profiler.journal import Recorder
from mrbench.storage.dataset import Dataset, Split

T = TypeVar("T")
U = TypeVar("U")


class InProcessEngine:
    def map(self, function: Callable[[T], U], items: Sequence[T], title: str) -> list[U]:
        return [function(item) for item in items]

    def compute(self, plan: Job, dataset: Dataset) -> pa.Table:
        return run_in_process(plan, dataset)


def run_in_process(plan: Job, dataset: Dataset, maps: int = 1, reduces: int = 1) -> pa.Table:
    splits = plan_splits(plan, dataset, maps)
    outputs: dict[Job, list[pa.Table]] = {}

    def mapped(rows: Map, as_side: bool = False) -> list[pa.Table]:
        sides = [mapped(each.side, as_side=True) if each.side else [] for each in rows.mappers]
        name, work = rows.source.name, MapWork.of(rows, dataset, MemoryBudget(), maps)
        sources: Sequence[Split | pa.Table]
        if isinstance(rows.source, Job):
            sources = outputs[rows.source]
        else:
            sources = dataset.splits(name, 1) if as_side else splits[name]
        return [work(each, sides, Recorder(None, {})) for each in sources]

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
