"""Readings of a worker process: its CPU time, its memory, and Dask's own counters."""

import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import NamedTuple, cast

import psutil
import pyarrow as pa
from dask.typing import Key
from distributed import Worker
from distributed.comm.addressing import get_address_host

_LINUX = sys.platform == "linux"


class Cpu(NamedTuple):
    task: float
    background: float  # this slot's share of the thread that sends, receives and stores blocks


class Spilled(NamedTuple):
    seconds: float
    bytes: int


class Fetched(NamedTuple):
    bytes: int
    from_other_hosts: int


@cache
def _opened(name: str, mode: int) -> int:
    """Once: every system call gives the interpreter away, and the task must wait to regain it."""
    return os.open(f"/proc/self/{name}", mode)


class Meters:
    def __init__(self, worker: Worker) -> None:
        """Made on the worker's event loop."""
        self._worker, self._threads = worker, worker.state.nthreads
        self._loop_clock = time.pthread_getcpuclockid(threading.get_ident()) if _LINUX else None
        self._spilled = Spilled(0.0, 0)
        self._inputs_seen: set[Key] = set()
        self.spilled()
        self.peak_memory()

    def cpu(self) -> Cpu:
        loop = time.clock_gettime(self._loop_clock) if self._loop_clock else 0.0
        # Polars parses on a thread of its own, which is a task's only where there is one task.
        task = time.process_time() - loop if self._threads == 1 else time.thread_time()
        return Cpu(task, loop / self._threads)

    def peak_memory(self) -> int:
        """The most that the process has held since the last call."""
        with suppress(OSError):  # only Linux keeps a peak that can be reset
            status = os.pread(_opened("status", os.O_RDONLY), 1 << 16, 0)
            os.write(_opened("clear_refs", os.O_WRONLY), b"5")
            return int(status.partition(b"VmHWM:")[2].split(maxsplit=1)[0]) << 10
        return psutil.Process().memory_info().rss

    def spilled(self) -> Spilled:
        """What Dask has spent on tables that did not fit in memory, since the last call."""
        totals = dict(getattr(self._worker.data, "cumulative_metrics", {}))
        seconds = sum(value for (_, unit), value in totals.items() if unit == "seconds")
        before, self._spilled = (
            self._spilled,
            Spilled(seconds, int(totals.get(("disk-write", "bytes"), 0))),
        )
        return Spilled(seconds - before.seconds, self._spilled.bytes - before.bytes)

    def task_key(self) -> Key:
        return self._worker.active_threads.get(threading.get_ident(), "")

    def fetches(self) -> list[tuple[float, float]]:
        """How long ago each transfer of the running task's inputs began and ended."""
        task = self._worker.state.tasks.get(self.task_key())
        now = time.time() + self._worker.scheduler_delay
        transfers = (s for s in (task.startstops if task else []) if s["action"] == "transfer")
        return [(now - each["start"], now - each["stop"]) for each in transfers]

    def fetched(self) -> Fetched:
        """Sizes the running task's inputs that came from other workers.

        A worker fetches a broadcast side once, so only the first task that reads it counts it.
        """
        worker = self._worker
        task = worker.state.tasks.get(self.task_key())
        inputs = {each.key for each in list(task.dependencies)} if task else set()
        inputs -= self._inputs_seen
        if not inputs:
            return Fetched(0, 0)
        self._inputs_seen |= inputs
        transfers = list(worker.transfer_incoming_log)  # a copy, since the event loop adds to it
        sources = {key: each["who"] for each in transfers for key in inputs & each["keys"].keys()}
        total = crossed = 0
        for key, source in sources.items():
            size = sum(table.nbytes for table in cast(list[pa.Table], worker.data[key]))
            total += size
            if get_address_host(source) != get_address_host(worker.address):
                crossed += size
        return Fetched(total, crossed)
