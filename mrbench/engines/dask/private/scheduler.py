"""What mrbench asks of Dask's scheduler beside running its graphs.

Dask takes a task for one thread's work, so it would not hold back batches of scans that each fill
a worker. They wait here instead, and workers claim them in turn.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import cast

from distributed import Scheduler, get_worker, sync

#: Batches of scans, by the host that is to run them. Any host may take those under ANYWHERE.
Queues = dict[str, deque[bytes]]
ANYWHERE = ""


@dataclass
class _Backlog:
    queues: Queues
    #: Which batch each claim got, so that a partition that Dask repeats gets the same ones.
    claims: dict[tuple[int, int], bytes | None] = field(default_factory=dict)


_backlogs: dict[str, dict[int, _Backlog]] = {}  # on the scheduler, by execution and step


def next_batch(queues: Queues, host: str) -> bytes | None:
    """Take the next of a host's own batches, or else of those for any host."""
    queue = queues.get(host) or queues.get(ANYWHERE)
    return queue.popleft() if queue else None


def offer_batches(execution: str, batches: dict[int, Queues], dask_scheduler: Scheduler) -> None:
    """Keep an execution's batches, by step, until they are claimed."""
    dask_scheduler.handlers["mrbench_claim"] = _hand_out
    _backlogs[execution] = {step: _Backlog(own) for step, own in batches.items()}


def claim_batch(execution: str, step: int, host: str, claim: tuple[int, int]) -> bytes | None:
    """Return the next batch, if any is left. `claim` is the partition, and its earlier claims."""
    worker = get_worker()

    async def ask() -> bytes | None:
        reply = await worker.scheduler.mrbench_claim(
            execution=execution, step=step, host=host, claim=claim
        )
        return cast(bytes | None, reply)

    return sync(worker.loop, ask)


def forget_batches(executions: list[str]) -> None:
    for execution in executions:
        _backlogs.pop(execution, None)


def _hand_out(execution: str, step: int, host: str, claim: tuple[int, int]) -> bytes | None:
    backlog = _backlogs[execution][step]
    if claim not in backlog.claims:
        backlog.claims[claim] = next_batch(backlog.queues, host)
    return backlog.claims[claim]


def worker_statuses(dask_scheduler: Scheduler) -> dict[str, str]:
    """Return each worker's status, at a fraction of the cost of `Client.scheduler_info`."""
    return {address: each.status.name for address, each in dask_scheduler.workers.items()}


def can_pin_to_hosts(dask_scheduler: Scheduler) -> bool:
    """Say whether a host's address means the host. It means a worker if one has it for a name."""
    return dask_scheduler.aliases.keys().isdisjoint(dask_scheduler.host_info)
