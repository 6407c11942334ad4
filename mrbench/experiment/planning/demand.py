"""What one query asks of its workers, measured over a small data set and scaled to any other."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mrbench.engines.inprocess import run_layout
from mrbench.engines.layout import Layout, ReduceStage
from mrbench.engines.sizing import MemoryBudget, largest_table, plan_splits
from mrbench.engines.spool import Spool
from mrbench.engines.widths import narrowed
from mrbench.plan import Job
from mrbench.plan.output import WritingJob
from mrbench.profiler import journal
from mrbench.profiler.meters import Meters
from mrbench.storage.dataset import Dataset

_EXECUTION = "calibration"
_PATIENCE_S = 60
_MAPS = 12  # with fewer, a combiner would save more than it does over much data
_REDUCERS = 2  # which tells keyed jobs from those that have one reducer
_FEW_ROWS = 100  # of each split, over which a plan shows what it costs with no data
_SAMPLE_ROWS = 2_048
_FEWEST_KEYS = 100  # a column of integers with more values is taken for a key


@dataclass(frozen=True)
class Shuffled:
    """What one map sends to its job's reducers."""

    rows: float  # for each unit of scale factor
    sample: pa.Table
    _row_bytes: dict[int, float] = field(default_factory=dict)  # by growth

    def row_bytes(self, growth: int) -> float:
        """Return a row's bytes on the network and in scratch, once keys are so much larger."""
        if growth not in self._row_bytes:
            columns = [_grown(column, growth) for column in self.sample.columns]
            grown = pa.table(columns, self.sample.column_names)
            self._row_bytes[growth] = narrowed(grown).nbytes / len(self.sample)
        return self._row_bytes[growth]


@dataclass(frozen=True)
class JobVolume:
    """The data of one job. Rows and bytes are for each unit of scale factor."""

    name: str
    is_broadcast: bool
    #: The steps during which its blocks are in scratch.
    steps: range
    inputs: list[Shuffled]
    #: What its reducers get and give, in memory.
    bytes_in: float
    bytes_out: float
    #: Whether its output waits in scratch for a second reader.
    is_kept: bool

    @property
    def rows(self) -> float:
        return sum(each.rows for each in self.inputs)


@dataclass(frozen=True)
class Demand:
    """One query's needs. Seconds and bytes are for each unit of scale factor."""

    core_seconds: float
    #: The part of that time which the tasks over tables take, and not those of the reducers.
    scan_share: float
    bytes_read: float
    #: What the map tasks over one table give, in memory, over that table's share of the tasks.
    map_bytes: float
    jobs: list[JobVolume]
    steps: int
    #: Its tasks for each of --maps, and for each of --reduces.
    tasks_per_map: float
    tasks_per_reduce: int
    largest_table: str
    #: Whether it calls functions of the user's, which may hold the GIL.
    calls_python: bool
    #: The scale factor at which its keys were seen, or None if they do not grow with the data.
    keys_at: float | None
    #: What its last job writes to files, as large as that is in memory.
    bytes_written: float = 0

    @property
    def broadcast_jobs(self) -> list[JobVolume]:
        return [job for job in self.jobs if job.is_broadcast]

    def tasks(self, maps: int, reduces: int) -> float:
        return self.tasks_per_map * maps + self.tasks_per_reduce * reduces

    def shuffled(self, sf: float) -> list[float]:
        """Return the bytes that each job's maps send."""
        growth = max(1, round(sf / self.keys_at)) if self.keys_at else 1
        return [
            sf * sum(each.rows * each.row_bytes(growth) for each in job.inputs) for job in self.jobs
        ]

    def scratch(self, sf: float, unwritten: float = 0) -> float:
        """Return the most bytes that all the workers have in scratch at one time.

        `unwritten` is the share of a step's blocks that is still on its way when its tasks end,
        which is when the blocks that they read are removed.
        """
        held = np.zeros(self.steps + 2)
        for job, size in zip(self.jobs, self.shuffled(sf), strict=True):
            held[job.steps] += size
            if len(job.steps) > 1:
                held[job.steps[0]] -= unwritten * size
            if job.is_kept:
                held[job.steps[1:]] += sf * job.bytes_out
        return float(held.max())


def measure(plan: Job, small: Dataset, keys_grow: bool, is_users: bool) -> Demand:
    """Run a plan in this process. Its time is the CPU's, so the host's other load hardly counts."""
    almost_empty = small.sample(dict.fromkeys(small.tables, _FEW_ROWS))
    try:
        _execute(plan, almost_empty)  # for the costs of a first time
        *_, fixed_seconds = _execute(plan, almost_empty)
    except Exception:  # a user's function may need more rows; a real fault shows again below
        fixed_seconds = 0
    layout, spool, totals, seconds = _execute(plan, small)
    totals = totals / small.sf

    largest = largest_table(plan, small)
    shares = {
        number: small.size(spec.table) / max(small.size(largest), 1)
        for number, spec in enumerate(layout.specs)
        if spec.table
    }
    scanned = [stage for step in layout.steps for scan, _ in step.scans for stage in scan.maps]
    scans = [stage.id.number for stage in scanned]
    sends = [stage.send.id.number for stage in scanned if stage.send]
    pipelines = [pipeline for step in layout.steps for pipeline in step.pipelines]
    keyed = [job for step in layout.steps for job in step.jobs if not job.fixed_size]
    readers = sum(len(each.maps) for each in pipelines if each.reducers > 1)
    return Demand(
        core_seconds=max(seconds - fixed_seconds, 0) / small.sf,
        scan_share=totals["cpu_s"][scans + sends].sum() / (totals["cpu_s"].sum() or 1),
        bytes_read=totals["bytes_in"][list(shares)].sum(),
        map_bytes=max(
            (totals["bytes_out"][at] / max(shares[at], 1 / _MAPS) for at in scans), default=0
        ),
        jobs=list(_volumes(layout, spool, totals)),
        steps=len(layout.steps),
        tasks_per_map=sum(shares[at] for at in scans),
        tasks_per_reduce=len(keyed) + readers,
        largest_table=largest,
        calls_python=is_users
        and not all(each.has_only_operators for each in [*pipelines, layout.answer]),
        keys_at=small.sf if keys_grow else None,
        bytes_written=totals["bytes_out"].iloc[-1] if isinstance(plan, WritingJob) else 0,
    )


def _execute(plan: Job, dataset: Dataset) -> tuple[Layout, Spool, pd.DataFrame, float]:
    """Return a plan's stages, its shuffled blocks, each stage's volumes, and the CPU's seconds."""
    splits = plan_splits(plan, dataset, _MAPS)
    layout = Layout(plan, dataset, splits, _REDUCERS, MemoryBudget(), _EXECUTION)
    spool = Spool(None, math.inf)
    journal.begin([_EXECUTION], time.perf_counter(), Meters())
    deadline = time.monotonic() + _PATIENCE_S

    def before_task() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"it took over {_PATIENCE_S} s")

    began = time.process_time()
    try:
        run_layout(layout, before_task, spool)
        seconds = time.process_time() - began
    finally:
        tasks = journal.drain([_EXECUTION])[_EXECUTION].entries.to_pandas()
    totals = tasks.groupby("stage")[["rows_out", "bytes_in", "bytes_out", "cpu_s"]].sum()
    return layout, spool, totals.reindex(range(len(layout.specs)), fill_value=0), seconds


def _volumes(layout: Layout, spool: Spool, totals: pd.DataFrame) -> Iterator[JobVolume]:
    """Yield the jobs whose input grows with the data. A keyless one's follows the task counts."""
    readers = [
        (step.number, pipeline.source.step, pipeline.source.job if pipeline.keeps else None)
        for step in layout.steps
        for pipeline in step.pipelines
        if pipeline.source
    ]
    kept = {job for _, _, job in readers}
    for step in layout.steps:
        last = max((at for at, read, _ in readers if read == step.number), default=step.number)
        for job in step.jobs:
            if job.is_broadcast or not job.fixed_size:
                yield JobVolume(
                    name=job.job,
                    is_broadcast=job.is_broadcast,
                    steps=range(step.number, last + 1),
                    inputs=list(_inputs(job, layout, spool, totals)),
                    bytes_in=totals["bytes_in"][job.id.number],
                    bytes_out=totals["bytes_out"][job.id.number],
                    is_kept=job.job in kept,
                )


def _inputs(
    job: ReduceStage, layout: Layout, spool: Spool, totals: pd.DataFrame
) -> Iterator[Shuffled]:
    for send in job.inputs:
        number = send.id.number
        rows = pa.concat_tables(spool.read(number, reducer) for reducer in range(job.reducers))
        if len(rows) and rows.num_columns:
            (mapper,) = layout.specs[number].parents
            spread = np.linspace(0, len(rows) - 1, _SAMPLE_ROWS).astype(int)
            yield Shuffled(totals["rows_out"][mapper], rows.take(spread))


def _grown(column: pa.ChunkedArray, growth: int) -> pa.ChunkedArray:
    """Return a column as it would be in so much more data, in which keys need more bytes."""
    if column.type != pa.int64() or pc.count_distinct(column).as_py() <= _FEWEST_KEYS:
        return column
    return pc.multiply(column, growth)
