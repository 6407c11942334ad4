"""Keeps the sizes of an execution's broadcast sides in the scheduler's metadata.

Each side is gathered on another worker, so only the scheduler can add them up.
"""

from typing import Any

from distributed import Scheduler, get_worker, sync

_SIDES = "mrbench-broadcast-sides"


def register_side(execution: str, job: str, rows: int, size: int) -> dict[str, tuple[int, int]]:
    """Add a side, from within a task, and return the rows and bytes of each side so far, by job."""
    worker = get_worker()

    async def register() -> Any:
        await worker.scheduler.set_metadata(keys=[_SIDES, execution, job], value=(rows, size))
        return await worker.scheduler.get_metadata(keys=[_SIDES, execution])

    sides: dict[str, tuple[int, int]] = sync(worker.loop, register)
    return sides


def forget_sides(executions: list[str], dask_scheduler: Scheduler) -> None:
    for execution in executions:
        dask_scheduler.task_metadata.get(_SIDES, {}).pop(execution, None)
