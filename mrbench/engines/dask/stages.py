"""Turns a plan into stages: Bags whose partitions hold Arrow tables."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from dask._task_spec import cull, fuse_linear_task_spec, resolve_aliases
from dask.bag.core import Bag
from dask.core import flatten, reverse_dict
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from mrbench.engines.dask import shuffle
from mrbench.engines.dask.sides import require_room
from mrbench.engines.mapping import MapWork
from mrbench.engines.sizing import MemoryBudget
from mrbench.plan import Job, Map
from mrbench.plan.broadcast import gather
from mrbench.plan.jobs import TableFunction
from mrbench.profiler.hotkey import hot_key
from mrbench.profiler.journal import Place, recording
from mrbench.profiler.order import StageSpec
from mrbench.records.format import Phase
from mrbench.storage.dataset import Dataset, Split

_ANY_ROOM = MemoryBudget()
_PRIORITIES = 16  # for each execution: more than it has tables


class Stage(Bag):
    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        # Bag's own optimiser also rebuilds every task, which unmakes the shuffle's barrier.
        wanted = set(flatten(keys))
        fused = fuse_linear_task_spec(cull(dict(graph), wanted), wanted)
        dependents = reverse_dict({key: task.dependencies for key, task in fused.items()})
        tasks = resolve_aliases(fused, wanted, dependents)
        # A fused task has the key of its last link, but not what that link's layer says of it.
        priorities: dict[Any, int] = {}
        pins = shuffle.reducers_workers(tasks)
        for layer in graph.layers.values():
            priorities |= dict.fromkeys(layer, layer.annotations["priority"])
            if "pins" in layer.annotations:
                pins |= layer.annotations["pins"]
                for key in layer:
                    # Dask hands these out as workers come free. Others may all land on one.
                    tasks[key]._data_producer = True
        hints: dict[str, Any] = {"workers": pins.get, "priority": priorities.get}
        return HighLevelGraph({"all": MaterializedLayer(tasks, hints)}, {"all": set()})


@dataclass(frozen=True)
class Graph:
    answer: Stage  # the last job's reduce stage
    links: list[StageSpec]


def build(
    plan: Job,
    dataset: Dataset,
    splits: dict[str, list[Split]],
    reduces: int,
    execution: str,
    workers: Sequence[str],
    room: MemoryBudget = _ANY_ROOM,
    turn: int = 0,
) -> Graph:
    """`execution` is in every key, so no earlier work is reused. Earlier turns go first."""
    builder = _Builder(dataset, splits, reduces, execution, workers, room, -_PRIORITIES * turn)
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
    room: MemoryBudget
    priority: int
    outputs: dict[Job, Stage] = field(default_factory=dict)
    links: list[StageSpec] = field(default_factory=list)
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
            inputs = _refs(parents[-1])
        else:
            inputs = self.dataset.splits(name, 1) if as_side else self.splits[name]
        place = self._link(job, "map", len(inputs), parents, self._input_name(job, name))
        work = MapWork.of(rows, self.dataset, self.room, max(map(len, self.splits.values())))
        side_tables = [_refs(side)[0] if side else List() for side in sides]
        calls = ((_map, place, i, work, each, *side_tables) for i, each in enumerate(inputs))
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
                (shuffle.send, place, spec.id, reducers, (input, i), rows.key, part)
                for i, part in enumerate(_refs(stage))
            )
            sent.append(self._stage(place, sends, [stage]))
            if not isinstance(rows.source, Job):
                self._order_scan(sent[-1], rows.source.name)
        gate = self._link(job, "barrier", 1, sent)
        barrier = spec.barrier(gate, [ref for stage in sent for ref in _refs(stage)])
        place = self._link(job, "receive", reducers, [gate.link])
        fit = self._fit(job)
        calls = ((shuffle.receive, place, spec.id, r, fit, barrier.ref()) for r in range(reducers))
        return self._stage(place, calls, sent, barrier)

    def _fit(self, job: Job) -> Callable[[int, int], None]:
        if job.reducer is gather:
            return partial(require_room, self.room, self.execution, job.name)
        reducers = None if job.fixed_size else self.reduces
        return partial(self.room.require_reducer_fits, job.name, reducers)

    def _order_scan(self, stage: Stage, table: str) -> None:
        """Dask deals the first tasks in any order, so one worker could get two of the largest."""
        behind = sorted(self.splits, key=self.dataset.size, reverse=True).index(table)
        first = dict(zip(stage.__dask_keys__(), [] if behind else self.workers, strict=False))
        hints = {"priority": self.priority - 1 - behind, "pins": first}
        stage.dask.layers[stage.name].annotations = hints

    def _link(
        self, job: Job, phase: Phase, tasks: int, parents: Sequence[Stage | int], input: str = ""
    ) -> Place:
        numbers = tuple(self.link_of[p.name] if isinstance(p, Stage) else p for p in parents)
        key = "" if phase == "map" else ", ".join(job.maps[0].key)
        self.links.append(StageSpec(job.step, job.name, phase, input, key, tasks, numbers))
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
        layer = MaterializedLayer(
            {t.key: t for t in [*tasks, *others]}, {"priority": self.priority}
        )
        graph = HighLevelGraph.from_collections(name, layer, parents)  # type: ignore[arg-type]
        return Stage(graph, name, len(tasks))


def _refs(stage: Stage) -> list[TaskRef]:
    return [TaskRef((stage.name, index)) for index in range(stage.npartitions)]


def _map(
    place: Place, index: int, work: MapWork, source: Split | list[pa.Table], *sides: list[pa.Table]
) -> list[pa.Table]:
    with recording(place, index) as task, task.doing("map"):
        return [work(source if isinstance(source, Split) else source[0], sides, task)]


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
