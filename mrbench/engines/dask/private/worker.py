"""What mrbench uses of a Dask worker's internals: its threads, its state and its counters."""

import asyncio
import contextvars
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from distributed import Reschedule, Worker, get_worker
from distributed.comm.addressing import get_address_host
from distributed.utils import set_thread_state, thread_state  # type: ignore[attr-defined]

from mrbench.engines.dask.private.cluster_workers import thread_count
from mrbench.profiler.journal import Transfer
from mrbench.profiler.meters import Meters, Spilled

#: Writes and removes the spools' files, which would hold up the worker's event loop.
SCRATCH_THREAD = ThreadPoolExecutor(1, "mrbench-scratch")


async def idle_scratch_thread() -> int:
    """Return the scratch thread's identifier, once it has removed earlier executions' files."""
    return await asyncio.wrap_future(SCRATCH_THREAD.submit(threading.get_ident))


def memory_limit_of(worker: Worker) -> int:
    """Return a worker's limit in bytes, or 0 if it has none."""
    return worker.memory_manager.memory_limit or 0


def has_tasks_of(group: str, dask_worker: Worker) -> bool:
    """Say whether a worker still runs or holds any task of an execution group."""
    return any(group in str(key) for key in dask_worker.state.tasks)


def require_not_cancelled() -> None:
    """End the calling thread's Dask task if it is no longer wanted, which Dask itself cannot do."""
    if get_worker().state.tasks[thread_state.key].state != "executing":
        raise Reschedule


def transfer_of(key: Hashable) -> Transfer | None:
    """Return how a value came to this worker, unless it was made here."""
    worker = get_worker()
    # Dask logs by the scheduler's wall clock.
    offset = time.perf_counter() - time.time() - worker.scheduler_delay
    for each in reversed(list(worker.transfer_incoming_log)):  # the event loop adds to it
        if key in each["keys"]:
            other_host = get_address_host(each["who"]) != get_address_host(worker.address)
            return Transfer(other_host, each["start"] + offset, each["stop"] + offset)
    return None


def run_on_all_threads(calls: Iterator[Callable[[], None]], most: float = math.inf) -> None:
    """Make the calls, from within a Dask task, on as many of the worker's threads as are free.

    They are the threads of Dask's own pool, so no more tasks run than the worker has slots.
    """
    worker = get_worker()
    state = dict(vars(thread_state))
    turn = threading.Lock()
    failed = threading.Event()

    def make_calls() -> None:
        try:
            while not failed.is_set():
                with turn:
                    call = next(calls, None)
                if call is None:
                    return
                call()
        except BaseException:
            failed.set()
            raise

    def join_in() -> None:
        with set_thread_state(**state):  # for `get_worker`
            make_calls()

    others = [
        worker.executor.submit(contextvars.copy_context().run, join_in)
        for _ in range(int(min(most, thread_count(worker))) - 1)
    ]
    try:
        make_calls()
    finally:
        # Waiting for one that has no thread yet could be for ever.
        begun = [each for each in others if not each.cancel()]
        wait(begun)
    for each in begun:
        each.result()


class DaskMeters(Meters):
    """A worker's meters, with Dask's counters of what it spills."""

    def __init__(self, worker: Worker, scratch_thread: int) -> None:
        """Make them on the worker's event loop, whose thread moves the blocks."""
        super().__init__(thread_count(worker), [threading.get_ident(), scratch_thread])
        self._worker = worker
        self._total_spilled = Spilled()
        self.spilled()

    def spilled(self) -> Spilled:
        totals = dict(getattr(self._worker.data, "cumulative_metrics", {}))
        seconds = sum(value for (_, unit), value in totals.items() if unit == "seconds")
        size = int(totals.get(("disk-write", "bytes"), 0))
        before = self._total_spilled
        self._total_spilled = Spilled(seconds, size)
        return Spilled(seconds - before.seconds, size - before.bytes)
