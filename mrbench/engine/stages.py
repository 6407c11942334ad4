"""Turns a plan into stages: Bags whose partitions hold Arrow tables."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from dask._task_spec import cull, fuse_linear_task_spec, resolve_aliases
from dask.bag.core import Bag
from dask.core import flatten, reverse_dict
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from mrbench.data import scan
from mrbench.data.dataset import Dataset, Split
from mrbench.engine import shuffle
from mrbench.plan import Job, Map
from mrbench.plan.jobs import TableFunction
from mrbench.profiler.hotkey import hot_key
from mrbench.profiler.journal import Place, recording
from mrbench.profiler.order import Link
from mrbench.records.format import Phase


class Stage(Bag):
    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        # Bag's own optimiser also rebuilds every task, which unmakes the shuffle's barrier.
        wanted = set(flatten(keys))
        fused = fuse_linear_task_spec(cull(dict(graph), wanted), wanted)
        dependents = reverse_dict({key: task.dependencies for key, task in fused.items()})
        tasks = resolve_aliases(fused, wanted, dependents)
        # A fused task has the key of its last link, but not what that link's layer says of it.
        scans: dict[Any, int] = {}
        pins = shuffle.reducers_workers(tasks)
        for layer in graph.layers.values():
            if "pins" in (layer.annotations or {}):
                scans |= dict.fromkeys(layer, layer.annotations["priority"])
                pins |= layer.annotations["pins"]
        for key in scans:
            # Dask hands these out as workers come free. Others may all land on one at the start.
            tasks[key]._data_producer = True
        hints: dict[str, Any] = {
            "workers": pins.get,
            "priority": scans.get,
        }
        return HighLevelGraph({"all": MaterializedLayer(tasks, hints)}, {"all": set()})


@dataclass(frozen=True)
class Graph:
    answer: Stage  # the last job's reduce stage
    links: list[Link]


def build(
    plan: Job,
    dataset: Dataset,
    splits: dict[str, list[Split]],
    reduces: int,
    execution: str,
    workers: Sequence[str],
) -> Graph:
    """`execution` is in every key, so no earlier work is reused."""
    builder = _Builder(dataset, splits, reduces, execution, workers)
    for job in plan.jobs:
        builder.add(job)
    return Graph(builder.outputs[plan], builder.links)


@dataclass
class _Builder:
    dataset: Dataset
    splits: dict[str, list[Split]]
    reduces: int
    execution: str
    workers: Sequence[str]
    outputs: dict[Job, Stage] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    link_of: dict[str, int] = field(default_factory=dict)  # by the name of a stage

    def add(self, job: Job) -> None:
        shuffled = self._shuffle(job, [self._map(job, rows) for rows in job.maps])
        keys = [rows.key for rows in job.maps]
        place = self._link(job, "reduce", shuffled.npartitions, [shuffled])
        calls = ((_reduce, place, i, job.reducer, keys, r) for i, r in enumerate(_refs(shuffled)))
        self.outputs[job] = self._stage(place, calls, [shuffled])

    def _map(self, job: Job, rows: Map, as_side: bool = False) -> Stage:
        name = rows.source.name
        sides = [self._map(job, m.side, as_side=True) if m.side else None for m in rows.mappers]
        parents = [side for side in sides if side]
        inputs: Sequence[Split | TaskRef]
        if isinstance(rows.source, Job):
            parents.append(self.outputs[rows.source])
            inputs, columns = _refs(parents[-1]), []
        else:
            inputs = self.dataset.splits(name, 1) if as_side else self.splits[name]
            columns = rows.columns
        place = self._link(job, "map", len(inputs), parents, self._input_name(job, name))
        work = _MapWork(place, columns, [m.function for m in rows.mappers], rows.combiner)
        side_tables = [_refs(side)[0] if side else List() for side in sides]
        calls = ((work, i, each, *side_tables) for i, each in enumerate(inputs))
        return self._stage(place, calls, parents)

    def _input_name(self, job: Job, source: str) -> str:
        """A job that reads one source twice records the second as `nation (2)`."""
        taken = {link.input for link in self.links if link.job == job.name}
        names = (source if reads == 1 else f"{source} ({reads})" for reads in itertools.count(1))
        return next(name for name in names if name not in taken)

    def _shuffle(self, job: Job, mapped: list[Stage]) -> Stage:
        reducers = job.reducers(self.reduces)
        spec = shuffle.Shuffle.numbered(
            self.execution, len(self.outputs), len(mapped), reducers, self.workers
        )
        sent = []
        for input, (rows, stage) in enumerate(zip(job.maps, mapped, strict=True)):
            origin = self.links[self.link_of[stage.name]].input
            place = self._link(job, "send", stage.npartitions, [stage], origin)
            sends = (
                (shuffle.send, place, spec, (input, i), rows.key, part)
                for i, part in enumerate(_refs(stage))
            )
            sent.append(self._stage(place, sends, [stage]))
            if not isinstance(rows.source, Job):
                self._order_scan(sent[-1], rows.source.name)
        gate = self._link(job, "barrier", 1, sent)
        barrier = spec.barrier(gate, [ref for stage in sent for ref in _refs(stage)])
        place = self._link(job, "receive", reducers, [gate.link])
        calls = ((shuffle.receive, place, spec, r, barrier.ref()) for r in range(reducers))
        return self._stage(place, calls, sent, barrier)

    def _order_scan(self, stage: Stage, table: str) -> None:
        """Dask deals the first tasks in any order, so one worker could get two of the largest."""
        behind = sorted(self.splits, key=self.dataset.size, reverse=True).index(table)
        first = dict(zip(stage.__dask_keys__(), [] if behind else self.workers, strict=False))
        stage.dask.layers[stage.name].annotations = {"priority": -1 - behind, "pins": first}

    def _link(
        self, job: Job, phase: Phase, tasks: int, parents: Sequence[Stage | int], input: str = ""
    ) -> Place:
        numbers = tuple(self.link_of[p.name] if isinstance(p, Stage) else p for p in parents)
        key = "" if phase == "map" else ", ".join(job.maps[0].key)
        self.links.append(Link(job.step, job.name, phase, input, key, tasks, numbers))
        return Place(self.execution, len(self.links) - 1, phase)

    def _stage(
        self,
        place: Place,
        calls: Iterable[tuple[Any, ...]],
        parents: list[Stage],
        *others: Task,
    ) -> Stage:
        link = self.links[place.link]
        name = f"{link.phase}-{link.input or link.job}-{place.link}-{self.execution}"
        self.link_of[name] = place.link
        tasks = [Task((name, at), *call) for at, call in enumerate(calls)]
        layer = {task.key: task for task in [*tasks, *others]}
        graph = HighLevelGraph.from_collections(name, layer, parents)  # type: ignore[arg-type]
        return Stage(graph, name, len(tasks))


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
        with recording(self.place, index) as task, task.doing("map"):
            if isinstance(source, Split):
                with task.doing("parse"):
                    scanned = scan.read(source, self.columns, lambda: task.doing("read"))
                table = scanned.table
                task.entry.update(rows_in=len(table), bytes_in=scanned.bytes_read)
                del scanned  # or the whole input would outlive the first filter
            else:
                (table,) = source
                task.took(table)
            for mapper, side in zip(self.mappers, sides, strict=True):
                table = mapper(table, *side)
            if self.combiner:
                with task.doing("combine"):
                    table = self.combiner(table)
            task.gave(table)
        return [table]


def _reduce(
    place: Place,
    index: int,
    reducer: TableFunction,
    keys: list[tuple[str, ...]],
    tables: list[pa.Table],
) -> list[pa.Table]:
    with recording(place, index) as task, task.doing("reduce"):
        table = reducer(*tables)
        task.took(*tables)
        task.gave(table)
        task.entry.update(hot_key(tables, keys))
    return [table]
