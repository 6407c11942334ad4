"""Turns a plan's stages into Bags, with a partition for each worker in each step.

So the scheduler's work follows the number of workers, and not that of the map and reduce tasks,
which the partitions hold.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from dask.task_spec import List, TaskRef

from mrbench.engines.dask import tasks
from mrbench.engines.dask.placement import reducers_on, scan_batches
from mrbench.engines.dask.private.graph import PinnedBag, pickled
from mrbench.engines.dask.private.scheduler import ANYWHERE, Queues, next_batch
from mrbench.engines.dask.private.shuffle import Shuffle
from mrbench.engines.layout import Layout, Pipeline, Step
from mrbench.storage.splits import Splits


class Graph:
    """The Bags of one execution. Its name is in every key, so that Dask reuses no earlier work."""

    def __init__(
        self,
        layout: Layout,
        workers: Sequence[str],
        threads: int,
        turn: int = 0,
        pin_barriers: bool = True,
        hosts: Mapping[str, str] | None = None,
    ) -> None:
        """The tasks of executions with earlier turns go first. `hosts` has each worker's."""
        self._layout = layout
        self._threads = threads
        self._priority = -turn
        # Executions that overlap begin on different workers.
        first = turn % len(workers)
        self._workers = [*workers[first:], *workers[:first]]
        self._hosts = {worker: (hosts or {}).get(worker, ANYWHERE) for worker in self._workers}
        self._barriers_beside = self._workers[0] if pin_barriers else None
        self._barriers: dict[int, TaskRef] = {}  # by step
        self._last_step: list[PinnedBag] = []
        #: By step: the batches of scans that no worker has from the start.
        self.backlogs: dict[int, Queues] = {}
        for step in layout.steps:
            self._add_step(step)
        #: Its partitions are lists of the last job's tables, in the order of its reducers.
        self.answer = self._answer_bag()

    def _add_step(self, step: Step) -> None:
        sides = self._sides_bag(step) if step.sides else None
        bag = self._step_bag(step, sides)
        reducers = sum(job.reducers for job in step.jobs)
        shuffle = Shuffle.of_step(self._layout.execution, step.number, reducers, self._workers)
        barrier = shuffle.barrier_task(partial(tasks.barrier, step.barriers), bag.refs())
        self._barriers[step.number] = barrier.ref()
        self._last_step = [bag.with_barrier(barrier, self._barriers_beside, self._priority)]

    def _sides_bag(self, step: Step) -> PinnedBag:
        """Make the side inputs on the first worker, which has the reducer of each keyless job."""
        work = pickled((self._layout.budget, step.sides))
        run_ids = self._run_ids([pipeline for pipeline, _ in step.sides])
        calls = {self._workers[0]: (tasks.make_sides, work, run_ids)}
        return self._bag(f"sides-{step.number}", calls, self._last_step)

    def _step_bag(self, step: Step, sides: PinnedBag | None) -> PinnedBag:
        count = len(self._workers)
        readers = list(step.readers.values())
        queues = self._queues(step)
        batches = [next_batch(queues, host) for host in self._hosts.values()]
        if any(queues.values()):
            self.backlogs[step.number] = queues
        work = tasks.StepWork(
            execution=self._layout.execution,
            number=step.number,
            budget=self._layout.budget,
            readers=readers,
            scans=[pipeline for pipeline, _ in step.scans],
            workers=count,
            scan_size=sum(map(self._layout.table_size, step.scans)),
            has_backlog=step.number in self.backlogs,
            sides_key=sides.refs()[0].key if sides else None,
        )
        shared = pickled(work), self._run_ids(readers), sides.refs()[0] if sides else None
        calls = {}
        for at, (worker, batch) in enumerate(zip(self._workers, batches, strict=True)):
            if batch or any(self._reducers_on(at, reader) for reader in readers):
                calls[worker] = (tasks.run_step, at, self._hosts[worker], batch, *shared)
        parents = [*self._last_step, sides] if sides else self._last_step
        return self._bag(f"step-{step.number}", calls, parents)

    def _queues(self, step: Step) -> Queues:
        """Cut the step's scans into batches, apart for each host that holds its own splits."""
        workers = Counter(self._hosts.values())
        shares: defaultdict[str, list[tuple[int, range]]] = defaultdict(list)
        for scan, (_, splits) in enumerate(step.scans):
            homes = splits.homes if isinstance(splits, Splits) else {}
            for host, run in (homes or {ANYWHERE: range(len(splits))}).items():
                # A host that has just been lost disturbs the execution, which must still end.
                shares[host if host in workers else ANYWHERE].append((scan, run))
        workers[ANYWHERE] = len(self._workers)
        return {
            host: deque(self._batches(step, runs, workers[host])) for host, runs in shares.items()
        }

    def _batches(self, step: Step, runs: list[tuple[int, range]], workers: int) -> Iterator[bytes]:
        """Lay runs of the scans' splits end to end, and cut them into batches for some workers."""
        scans = [step.scans[scan] for scan, _ in runs]
        split_sizes = [self._layout.table_size(scan) / len(scan[1]) for scan in scans]
        sizes = np.repeat(split_sizes, [len(run) for _, run in runs])
        for tasks_of_batch in scan_batches(sizes, workers, self._threads, len(self._workers)):
            batch: tasks.Batch = []
            offset = 0
            for (scan, run), (_, splits) in zip(runs, scans, strict=True):
                start = max(tasks_of_batch.start - offset, 0)
                stop = max(tasks_of_batch.stop - offset, 0)
                if own := run[start:stop]:
                    batch.append((scan, own.start, splits[own.start : own.stop]))
                offset += len(run)
            yield pickled(batch)

    def _answer_bag(self) -> PinnedBag:
        answer = self._layout.answer
        shared = pickled((self._layout.budget, answer)), self._run_ids([answer])
        shares = {worker: self._reducers_on(at, answer) for at, worker in enumerate(self._workers)}
        in_order = sorted(shares.items(), key=lambda share: share[1].start)
        calls = {worker: (tasks.reduce_answer, own, *shared) for worker, own in in_order if own}
        return self._bag("answer", calls, self._last_step)

    def _reducers_on(self, worker: int, pipeline: Pipeline) -> range:
        assert pipeline.source
        return reducers_on(worker, pipeline.source.inputs[0], len(self._workers))

    def _run_ids(self, pipelines: list[Pipeline]) -> List:
        """Refer to the last barrier, and to those of the shuffles that the pipelines read."""
        steps = {pipeline.source.step for pipeline in pipelines if pipeline.source}
        steps.update(list(self._barriers)[-1:])
        return List(*(self._barriers[step] for step in steps))

    def _bag(
        self, name: str, calls: Mapping[str, tuple[object, ...]], parents: list[PinnedBag]
    ) -> PinnedBag:
        return PinnedBag.of(f"{name}-{self._layout.execution}", calls, parents, self._priority)
