"""The functions that Dask's tasks call, one for each phase. Each records itself in the journal."""

from collections.abc import Sequence

import pyarrow as pa
from distributed import Reschedule

from mrbench.engines.dask.private import scheduler, shuffle
from mrbench.engines.dask.private.shuffle import MapOutput, RequireFit, Sender, ShuffleId
from mrbench.engines.sizing import MemoryBudget
from mrbench.engines.work import MapWork, ReduceWork, blocks_to_send
from mrbench.profiler.journal import StageId, recording
from mrbench.storage.dataset import Split

Partition = list[pa.Table]

# How the shuffle moves a task to another worker, before any attempt has been made.
_MOVED = (Reschedule,)


def map_task(
    stage: StageId, index: int, work: MapWork, source: Split | Partition, *sides: Partition
) -> Partition:
    with recording(stage, index) as task:
        return [work(source if isinstance(source, Split) else source[0], sides, task)]


def send_task(
    stage: StageId,
    shuffle_id: ShuffleId,
    reducers: int,
    sender: Sender,
    key: Sequence[str],
    mapped: Partition,
) -> int:
    """Partition a map task's output, hand it to the shuffle, and return the shuffle's run id."""
    (table,) = mapped
    _, index = sender
    with recording(stage, index, discard_on=_MOVED) as task:
        with task.doing("send"):
            schema, batches = blocks_to_send(table, key, reducers, index, task)
            blocks = {reducer: (rows.serialize(), len(rows)) for reducer, rows in batches.items()}
            task.entry["bytes_out"] = sum(len(block) for block, _ in blocks.values())
            row_size = task.entry["bytes_in"] / max(len(table), 1)
            output = MapOutput(schema.serialize().to_pybytes(), blocks, row_size)
        return shuffle.add_output(shuffle_id, sender, output)


def barrier_task(stage: StageId, shuffle_id: ShuffleId, *run_ids: int) -> int:
    with recording(stage, 0, discard_on=_MOVED):
        return shuffle.wait_for_delivery(shuffle_id, run_ids)


def receive_task(
    stage: StageId, shuffle_id: ShuffleId, reducer: int, require_fit: RequireFit, run_id: int
) -> Partition:
    with recording(stage, reducer, discard_on=_MOVED) as task:
        tables = shuffle.read_input(shuffle_id, run_id, reducer, require_fit)
        task.entry["rows_out"] = sum(len(table) for table in tables)
    return tables


def reduce_task(stage: StageId, index: int, work: ReduceWork, received: Partition) -> Partition:
    with recording(stage, index) as task:
        return [work(received, task)]


def require_side_fits(budget: MemoryBudget, execution: str, job: str, rows: int, size: int) -> None:
    """Refuse a broadcast side that does not fit beside the others, before any worker fetches it."""
    budget.require_side_fits(job, rows, size)
    budget.require_all_sides_fit(scheduler.register_side(execution, job, rows, size))
