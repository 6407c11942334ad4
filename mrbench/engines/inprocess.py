"""The in-process engine: the same tasks as on workers, one after another in the calling thread."""

import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import pyarrow as pa

from mrbench.cgroups import usable_memory
from mrbench.engines import host_setup, standstill
from mrbench.engines.base import Engine, ExecutionGroup, Limits, Outcome, WorkerLost
from mrbench.engines.layout import JobStages, Layout, MapStage
from mrbench.engines.sizing import MemoryBudget, plan_splits
from mrbench.engines.timing import Timer, timed
from mrbench.engines.widths import widened
from mrbench.engines.work import blocks_to_send
from mrbench.plan import Job
from mrbench.profiler import journal
from mrbench.profiler.journal import Recorder, StageId
from mrbench.profiler.meters import Meters
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset, Split

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

WORKER = "in-process"

Blocks = list[list[pa.RecordBatch]]  # what one map has sent to each reducer


def run_in_process(plan: Job, dataset: Dataset, maps: int = 1, reduces: int = 1) -> pa.Table:
    """Return a plan's answer, with no limits and no records. Exceptions keep their tracebacks."""
    splits = plan_splits(plan, dataset, maps)
    layout = Layout(plan, dataset, splits, reduces, MemoryBudget(), execution="unrecorded")
    return _TaskRunner(layout, before_task=lambda: None).run()


class InProcessEngine(Engine):
    """This process as one worker with one slot. Breakpoints in a plan's functions work."""

    name = "inprocess"

    def __init__(self) -> None:
        self.local_directory = tempfile.gettempdir()
        self.workers = {WORKER: host_setup.describe_worker(self, 1, usable_memory())}

    def wait_for_workers(self) -> None:
        pass

    def execution_group(self, count: int, limits: Limits) -> ExecutionGroup:
        return InProcessExecutionGroup(count, limits)

    def compute(self, plan: Job, dataset: Dataset, title: str = "") -> pa.Table:
        """Return a plan's answer. An exception in the plan reaches the caller as it is."""
        return run_in_process(plan, dataset)

    def map(self, function: Callable[[T], U], items: Sequence[T], title: str) -> list[U]:
        return [function(item) for item in items]

    def call(self, worker: str, function: Callable[..., U], *arguments: object) -> U:
        if worker not in self.workers:
            raise WorkerLost
        return function(*arguments)

    def on_each_host(self, function: Callable[..., U], argument: object) -> list[U]:
        return [function(argument)]

    def on_each_worker(self, function: Callable[..., object], argument: object) -> None:
        function(argument)

    def with_resources(self, function: Callable[Concatenate[Resources, P], U]) -> Callable[P, U]:
        memory = self.workers[WORKER]["memory"]
        return partial(function, Resources(1, memory, Path(self.local_directory)))

    def setup(self, dataset: Dataset) -> dict[str, Any]:
        # A stored environment has a place for Dask's settings, none of which matter here.
        return {
            "scheduler": {"cpu": host_setup.cpu_model(), "dask": {}},
            "host_setups": [
                host_setup.of_worker(host_setup.first_files(dataset), self) | {"dask": {}}
            ],
        }


class InProcessExecutionGroup(ExecutionGroup):
    """Executions that take the one slot in turn. None can overtake, and no task is cut short."""

    def __init__(self, count: int, limits: Limits) -> None:
        super().__init__(count, limits)
        self._slot = threading.Lock()

    def __enter__(self) -> Self:
        self._zero = time.perf_counter()
        journal.begin(self._names, self._zero, Meters())
        standstill.start_watching(self._id)
        return self

    def __exit__(self, *_: object) -> None:
        longest_standstill = standstill.stop_watching(self._id)
        journals = journal.drain(self._names)
        for name, outcome in self._outcomes.items():
            outcome.records.journals = {WORKER: journals[name]}
            outcome.standstill = longest_standstill
            outcome.workers = {WORKER} if outcome.ended else None

    def execute(
        self, plan: Job, dataset: Dataset, maps: int, reduces: int, urgent: bool = False
    ) -> Outcome:
        _, name, outcome = self._next_execution()
        records = outcome.records
        with timed(outcome, self._limits, self._zero) as timer, suppress(_Abandoned):
            splits = plan_splits(plan, dataset, maps)
            records.planned = timer.elapsed()
            limits = self._limits
            layout = Layout(plan, dataset, splits, reduces, limits.memory, name, limits.checksums)
            records.stages = layout.specs
            records.submitted = timer.elapsed()
            with self._slot:
                answer = _TaskRunner(layout, lambda: self._require_still_wanted(timer)).run()
            timer.require_time_left()
            records.done = timer.elapsed()
            outcome.answer = answer
        return outcome

    def _require_still_wanted(self, timer: Timer) -> None:
        if self.abandoned.is_set():
            raise _Abandoned
        timer.require_time_left()


class _Abandoned(Exception):
    pass


class _TaskRunner:
    """One execution's tasks, run in order. The shuffle's blocks stay in memory."""

    def __init__(self, layout: Layout, before_task: Callable[[], None]) -> None:
        self._layout = layout
        self._before_task = before_task
        self._outputs: dict[Job, list[pa.Table]] = {}
        self._broadcast_sides: dict[str, tuple[int, int]] = {}  # rows and bytes, by job

    def run(self) -> pa.Table:
        for job, stages in self._layout.jobs.items():
            self._outputs[job] = self._run_job(stages)
        return pa.concat_tables(self._outputs[self._layout.plan])

    def _run_job(self, stages: JobStages) -> list[pa.Table]:
        sent = [self._send(stages, input) for input in range(len(stages.maps))]
        with self._task(stages.barrier, 0):
            pass  # every block is there as soon as it is sent
        outputs = []
        for reducer in range(stages.reducers):
            with self._task(stages.receive, reducer) as task, task.doing("partition"):
                tables = [widened(blocks[reducer]) for blocks in sent]
                self._require_fit(stages, tables)
                task.entry["rows_out"] = sum(len(table) for table in tables)
            with self._task(stages.reduce, reducer) as task:
                outputs.append(stages.work(tables, task))
        return outputs

    def _map(self, stage: MapStage) -> list[pa.Table]:
        sides = [self._map(side) if side else [] for side in stage.sides]
        sources: Sequence[Split | pa.Table]
        sources = self._outputs[stage.source] if isinstance(stage.source, Job) else stage.source
        tables = []
        for index, source in enumerate(sources):
            with self._task(stage.id, index) as task:
                tables.append(stage.work(source, sides, task))
        return tables

    def _send(self, stages: JobStages, input: int) -> Blocks:
        key = stages.job.maps[input].key
        sent: Blocks = [[] for _ in range(stages.reducers)]
        for index, table in enumerate(self._map(stages.maps[input])):
            with self._task(stages.sends[input], index) as task, task.doing("send"):
                _, blocks = blocks_to_send(table, key, stages.reducers, index, task)
                task.entry["bytes_out"] = sum(block.nbytes for block in blocks.values())
                for reducer, block in blocks.items():
                    sent[reducer].append(block)
        return sent

    def _require_fit(self, stages: JobStages, tables: list[pa.Table]) -> None:
        budget = self._layout.budget
        job = stages.job
        rows = sum(len(table) for table in tables)
        size = sum(table.nbytes for table in tables)
        if stages.is_broadcast:
            self._broadcast_sides[job.name] = rows, size
            budget.require_side_fits(job.name, rows, size)
            budget.require_all_sides_fit(self._broadcast_sides)
        else:
            reducers = None if job.fixed_size else stages.reducers
            budget.require_reducer_fits(job.name, reducers, rows, size)

    def _task(self, stage: StageId, index: int) -> AbstractContextManager[Recorder]:
        self._before_task()
        return journal.recording(stage, index)
