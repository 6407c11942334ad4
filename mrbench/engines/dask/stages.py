"""Turns a plan's stages into Bags, in which M + R + 1 tasks shuffle M x R blocks.

All the maps of a job share one shuffle, so a join's two sides meet on the same worker.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from dask.task_spec import List, Task, TaskRef

from mrbench.engines.dask import tasks
from mrbench.engines.dask.private.graph import Stage
from mrbench.engines.dask.private.shuffle import RequireFit, Shuffle
from mrbench.engines.layout import JobStages, Layout, MapStage
from mrbench.plan import Job, Scan
from mrbench.profiler.journal import StageId
from mrbench.storage.dataset import Split

Call = tuple[Any, ...]  # a function and its arguments

# Each execution has a range of priorities: one for each table that it scans, and one for the rest.
_PRIORITIES = 16


def build(layout: Layout, workers: Sequence[str], turn: int = 0) -> Stage:
    """Return the Bag of the plan's answer. The tasks of executions with earlier turns go first.

    The execution's name is in every key, so that Dask reuses no earlier work.
    """
    builder = _Builder(layout, workers, priority=-_PRIORITIES * turn)
    for stages in layout.jobs.values():
        builder.add_job(stages)
    return builder.outputs[layout.plan]


class _Builder:
    def __init__(self, layout: Layout, workers: Sequence[str], priority: int) -> None:
        self._layout = layout
        self._workers = workers
        self._priority = priority
        self.outputs: dict[Job, Stage] = {}
        self._largest_first = sorted(layout.splits, key=layout.dataset.size, reverse=True)

    def add_job(self, stages: JobStages) -> None:
        """Add the Bag of a job's output, after those of the jobs that it reads."""
        shuffle = Shuffle.numbered(
            execution=self._layout.execution,
            number=len(self.outputs),
            inputs=len(stages.maps),
            reducers=stages.reducers,
            workers=self._workers,
        )
        sent = [self._send(stages, shuffle, input) for input in range(len(stages.maps))]
        received = self._receive(stages, shuffle, sent)
        calls = (
            (tasks.reduce_task, stages.reduce, index, stages.work, partition)
            for index, partition in enumerate(received.refs())
        )
        self.outputs[stages.job] = self._stage(stages.reduce, calls, [received], self._priority)

    def _map(self, stage: MapStage) -> Stage:
        sides = [self._map(side) if side else None for side in stage.sides]
        parents = [side for side in sides if side]
        sources: Sequence[Split | TaskRef]
        if isinstance(stage.source, Job):
            parents.append(self.outputs[stage.source])
            sources = self.outputs[stage.source].refs()
        else:
            sources = stage.source
        side_tables = [side.refs()[0] if side else List() for side in sides]
        calls = (
            (tasks.map_task, stage.id, index, stage.work, source, *side_tables)
            for index, source in enumerate(sources)
        )
        return self._stage(stage.id, calls, parents, self._priority)

    def _send(self, stages: JobStages, shuffle: Shuffle, input: int) -> Stage:
        rows = stages.job.maps[input]
        stage = stages.sends[input]
        mapped = self._map(stages.maps[input])
        calls = (
            (tasks.send_task, stage, shuffle.id, stages.reducers, (input, at), rows.key, partition)
            for at, partition in enumerate(mapped.refs())
        )
        if not isinstance(rows.source, Scan):
            return self._stage(stage, calls, [mapped], self._priority)
        # Scans come after all other work, the largest table first. Dask deals its first tasks in
        # any order, so one worker could get two of them unless each is given its own.
        rank = self._largest_first.index(rows.source.name)
        scan_workers = self._workers if rank == 0 else []
        return self._stage(stage, calls, [mapped], self._priority - 1 - rank, scan_workers)

    def _receive(self, stages: JobStages, shuffle: Shuffle, sent: list[Stage]) -> Stage:
        senders = [ref for stage in sent for ref in stage.refs()]
        barrier = shuffle.barrier_task(partial(tasks.barrier_task, stages.barrier), senders)
        require_fit = self._memory_check(stages)
        calls = (
            (tasks.receive_task, stages.receive, shuffle.id, reducer, require_fit, barrier.ref())
            for reducer in range(stages.reducers)
        )
        return self._stage(stages.receive, calls, sent, self._priority, barrier=barrier)

    def _memory_check(self, stages: JobStages) -> RequireFit:
        budget = self._layout.budget
        job = stages.job
        if stages.is_broadcast:
            return partial(tasks.require_side_fits, budget, self._layout.execution, job.name)
        reducers = None if job.fixed_size else stages.reducers
        return partial(budget.require_reducer_fits, job.name, reducers)

    def _stage(
        self,
        stage: StageId,
        calls: Iterable[Call],
        parents: list[Stage],
        priority: int,
        scan_workers: Sequence[str] | None = None,
        barrier: Task | None = None,
    ) -> Stage:
        spec = self._layout.specs[stage.number]
        name = f"{spec.phase}-{spec.input or spec.job}-{stage.number}-{stage.execution}"
        own = [Task((name, index), *call) for index, call in enumerate(calls)]
        return Stage.of(name, own, parents, priority, scan_workers, barrier)
