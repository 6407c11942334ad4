"""Turns a plan into stages: Bags whose partitions hold Arrow tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from dask._task_spec import cull, fuse_linear_task_spec, resolve_aliases
from dask.bag.core import Bag
from dask.core import flatten, reverse_dict
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from mrbench.data import scan
from mrbench.data.dataset import Dataset, Split
from mrbench.engine import shuffle
from mrbench.engine.journal import Place, recording
from mrbench.plan import Job, Map
from mrbench.plan.jobs import TableFunction


class Stage(Bag):
    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        # Bag's own optimiser also rebuilds every task, which unmakes the shuffle's barrier.
        wanted = set(flatten(keys))
        fused = fuse_linear_task_spec(cull(dict(graph), wanted), wanted)
        dependents = reverse_dict({key: task.dependencies for key, task in fused.items()})
        return resolve_aliases(fused, wanted, dependents)


def build(
    plan: Job, dataset: Dataset, splits: dict[str, list[Split]], reduces: int, execution: str
) -> Stage:
    """The last job's reduce stage. `execution` is in every key, so no earlier work is reused."""
    builder = _Builder(dataset, splits, reduces, execution)
    for job in plan.jobs:
        builder.add(job)
    return builder.outputs[plan]


@dataclass
class _Builder:
    dataset: Dataset
    splits: dict[str, list[Split]]
    reduces: int
    execution: str
    outputs: dict[Job, Stage] = field(default_factory=dict)
    places: set[Place] = field(default_factory=set)
    stages: int = 0

    def add(self, job: Job) -> None:
        place = Place(self.execution, job.step, job.name)
        mapped = [self._map(place, rows) for rows in job.maps]
        shuffled = self._shuffle(place, job, mapped)
        calls = ((_reduce, place, i, job.reducer, part) for i, part in enumerate(_refs(shuffled)))
        self.outputs[job] = self._stage(f"reduce-{job.name}", calls, [shuffled])

    def _map(self, job: Place, rows: Map, as_side: bool = False) -> Stage:
        place, name = self._place(job, rows.source.name), rows.source.name
        sides = [self._map(job, m.side, as_side=True) if m.side else None for m in rows.mappers]
        parents = [side for side in sides if side]
        inputs: Sequence[Split | TaskRef]
        if isinstance(rows.source, Job):
            parents.append(self.outputs[rows.source])
            inputs, columns = _refs(parents[-1]), []
        else:
            inputs = self.dataset.splits(name, 1) if as_side else self.splits[name]
            columns = rows.columns
        work = _MapWork(place, columns, [m.function for m in rows.mappers], rows.combiner)
        side_tables = [_refs(side)[0] if side else List() for side in sides]
        calls = ((work, i, each, *side_tables) for i, each in enumerate(inputs))
        return self._stage(f"map-{name}", calls, parents)

    def _place(self, job: Place, input: str) -> Place:
        """A job that reads one source twice records the second as `nation (2)`."""
        place, reads = replace(job, input=input), 1
        while place in self.places:
            reads += 1
            place = replace(job, input=f"{input} ({reads})")
        self.places.add(place)
        return place

    def _shuffle(self, place: Place, job: Job, mapped: list[Stage]) -> Stage:
        spec = shuffle.Shuffle.named(self._name("p2p"), len(mapped), job.reducers(self.reduces))
        sent = []
        for input, (rows, stage) in enumerate(zip(job.maps, mapped, strict=True)):
            origin = replace(place, input=f"{input}:{rows.source.name}")
            sends = (
                (shuffle.send, origin, spec, (input, i), rows.key, part)
                for i, part in enumerate(_refs(stage))
            )
            sent.append(self._stage(f"send-{rows.source.name}", sends, [stage]))
        barrier = spec.barrier(place, [ref for stage in sent for ref in _refs(stage)])
        calls = ((shuffle.receive, place, spec, r, barrier.ref()) for r in range(spec.reducers))
        return self._stage(f"receive-{job.name}", calls, sent, barrier)

    def _stage(
        self, label: str, calls: Iterable[tuple[Any, ...]], parents: list[Stage], *others: Task
    ) -> Stage:
        name = self._name(label)
        tasks = [Task((name, index), *call) for index, call in enumerate(calls)]
        layer = {task.key: task for task in [*tasks, *others]}
        graph = HighLevelGraph.from_collections(name, layer, parents)  # type: ignore[arg-type]
        return Stage(graph, name, len(tasks))

    def _name(self, label: str) -> str:
        self.stages += 1
        return f"{label}-{self.stages}-{self.execution}"


def _refs(stage: Stage) -> list[TaskRef]:
    return [TaskRef((stage.name, index)) for index in range(stage.npartitions)]


@dataclass(frozen=True)
class _MapWork:
    """What each task of a map does. Unlike the Map, it brings no earlier jobs along."""

    place: Place
    columns: list[str]
    mappers: list[TableFunction]
    combiner: TableFunction | None

    def __call__(
        self, index: int, source: Split | list[pa.Table], *sides: list[pa.Table]
    ) -> list[pa.Table]:
        with recording(self.place, "map", index) as counts:
            if isinstance(source, Split):
                scanned = scan.read(source, self.columns)
                table, counts.rows_in = scanned.table, len(scanned.table)
                counts.bytes_in, counts.read_s = scanned.bytes_read, scanned.read_s
            else:
                (table,) = source
                counts.took(table)
            for mapper, side in zip(self.mappers, sides, strict=True):
                table = mapper(table, *side)
            table = self.combiner(table) if self.combiner else table
            counts.gave(table)
        return [table]


def _reduce(
    place: Place, index: int, reducer: TableFunction, tables: list[pa.Table]
) -> list[pa.Table]:
    with recording(place, "reduce", index) as counts:
        table = reducer(*tables)
        counts.took(*tables)
        counts.gave(table)
    return [table]
