"""Polars parses on a pool of threads that a worker's tasks share. This gives each task its part.

One call spreads over the whole pool, and Polars has no way to keep it on the calling thread.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class _Charged(threading.local):
    seconds = 0.0


class _Callers:
    """The threads that wait for the pool, and the CPU time that it has used for each one's call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds: dict[int, float] = {}
        self._python_cpu: dict[int, float] = {}
        self._process_cpu = 0.0

    def enter(self) -> None:
        with self._lock:
            self._share_out()
            self._seconds[threading.get_ident()] = 0.0

    def leave(self) -> float:
        with self._lock:
            self._share_out()
            return self._seconds.pop(threading.get_ident())

    def _share_out(self) -> None:
        """Divide among the callers what threads other than Python's have used since last time."""
        python = _cpu_of_python_threads()
        process = time.process_time()
        in_python = sum(cpu - self._python_cpu.get(id, 0) for id, cpu in python.items())
        in_pool = max(0, process - self._process_cpu - in_python)
        self._python_cpu, self._process_cpu = python, process
        for caller in self._seconds:
            self._seconds[caller] += in_pool / len(self._seconds)


_callers = _Callers()
_charged = _Charged()
_worker_threads: int | None = None


def keep_to(threads: int) -> None:
    """Set the cores that this worker was given, where the pool may be of another size."""
    global _worker_threads
    _worker_threads = threads


def cpu_seconds() -> float:
    """Return the CPU time that the pool has used so far for the calling thread."""
    return _charged.seconds


@contextmanager
def using(threads: int) -> Iterator[None]:
    """Charge the calling thread for a call to a pool of so many threads, and keep to our cores.

    While some tasks keep the whole pool busy, the others compute. On a machine with cores to
    spare, the worker would so use more than it was given, and the caller then waits that out.
    """
    if sys.platform != "linux":
        yield
        return
    began, process_cpu, own_cpu = time.perf_counter(), time.process_time(), time.thread_time()
    _callers.enter()
    try:
        yield
    finally:
        in_pool = _callers.leave()
        _charged.seconds += in_pool
    on_one_core = in_pool + time.thread_time() - own_cpu
    on_the_workers_cores = (time.process_time() - process_cpu) / (_worker_threads or threads)
    early = min(on_one_core, on_the_workers_cores) - (time.perf_counter() - began)
    if threads > 1 and early > 0:
        time.sleep(early)


def _cpu_of_python_threads() -> dict[int, float]:
    seconds = {}
    for id in filter(None, (thread.native_id for thread in threading.enumerate())):
        # Linux's number for a thread's clock. pthread_getcpuclockid may crash if it has just ended.
        with suppress(OSError):
            seconds[id] = time.clock_gettime(~id << 3 | 6)
    return seconds
