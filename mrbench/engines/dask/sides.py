"""Adds up the broadcast sides of an execution, all of which each worker will have to hold.

Each side is gathered on another worker, so the sum is kept in the scheduler's metadata. A side
that does not fit is refused there, before any worker fetches it.
"""

from typing import Any

from distributed import Scheduler, get_worker
from distributed.utils import sync

from mrbench.engines.sizing import MemoryBudget

_SIDES = "mrbench-broadcast-sides"


def require_room(room: MemoryBudget, execution: str, job: str, rows: int, size: int) -> None:
    """Raises OutOfSpace unless this side fits beside those of the execution that came before it."""
    worker = get_worker()

    async def register() -> Any:
        await worker.scheduler.set_metadata(keys=[_SIDES, execution, job], value=(rows, size))
        return await worker.scheduler.get_metadata(keys=[_SIDES, execution])

    room.require_side_fits(job, rows, size)
    room.require_all_sides_fit(sync(worker.loop, register))


def forget(executions: list[str], dask_scheduler: Scheduler) -> None:
    for execution in executions:
        dask_scheduler.task_metadata.get(_SIDES, {}).pop(execution, None)
