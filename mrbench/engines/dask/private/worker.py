"""What mrbench reads of a Dask worker's internal state."""

import threading
import time
from typing import cast

import pyarrow as pa
from dask.typing import Key
from distributed import Worker
from distributed.comm.addressing import get_address_host

from mrbench.engines.dask.private.cluster_workers import thread_count
from mrbench.profiler.meters import Fetched, Meters, Spilled
from mrbench.records.format import Phase


def memory_limit_of(worker: Worker) -> int:
    """Return a worker's limit in bytes, or 0 if it has none."""
    return worker.memory_manager.memory_limit or 0


def has_tasks_of(group: str, dask_worker: Worker) -> bool:
    """Say whether a worker still runs or holds any task of an execution group."""
    return any(group in str(key) for key in dask_worker.state.tasks)


class DaskMeters(Meters):
    """A worker's meters, with Dask's counters of what it spills and fetches."""

    def __init__(self, worker: Worker) -> None:
        """Make them on the worker's event loop, whose thread moves the blocks."""
        super().__init__(thread_count(worker), background_thread=threading.get_ident())
        self._worker = worker
        self._last_key: dict[int, Key] = {}  # by thread
        self._inputs_seen: set[Key] = set()
        self._total_spilled = Spilled()
        self.spilled()

    def spilled(self) -> Spilled:
        totals = dict(getattr(self._worker.data, "cumulative_metrics", {}))
        seconds = sum(value for (_, unit), value in totals.items() if unit == "seconds")
        size = int(totals.get(("disk-write", "bytes"), 0))
        before = self._total_spilled
        self._total_spilled = Spilled(seconds, size)
        return Spilled(seconds - before.seconds, size - before.bytes)

    def fetched(self, phase: Phase) -> Fetched:
        thread = threading.get_ident()
        key = self._worker.active_threads.get(thread, "")
        begins_dask_task = self._last_key.get(thread) != key
        self._last_key[thread] = key
        # Dask fuses several of our tasks into one. Only a map that begins it has tables fetched.
        task = self._worker.state.tasks.get(key)
        if phase != "map" or not begins_dask_task or task is None:
            return Fetched()
        now = time.time() + self._worker.scheduler_delay
        transfers = [
            (now - each["start"], now - each["stop"])
            for each in task.startstops
            if each["action"] == "transfer"
        ]
        # A worker fetches a broadcast side once, so only the first task that reads it counts it.
        new_inputs = {each.key for each in list(task.dependencies)} - self._inputs_seen
        self._inputs_seen |= new_inputs
        total, from_other_hosts = self._bytes_fetched(new_inputs) if new_inputs else (0, 0)
        return Fetched(total, from_other_hosts, transfers)

    def _bytes_fetched(self, inputs: set[Key]) -> tuple[int, int]:
        """Return the bytes of the inputs that came from other workers, and from other hosts."""
        worker = self._worker
        log = list(worker.transfer_incoming_log)  # a copy, since the event loop adds to it
        sources = {key: each["who"] for each in log for key in inputs & each["keys"].keys()}
        total = from_other_hosts = 0
        for key, source in sources.items():
            size = sum(table.nbytes for table in cast(list[pa.Table], worker.data[key]))
            total += size
            if get_address_host(source) != get_address_host(worker.address):
                from_other_hosts += size
        return total, from_other_hosts
