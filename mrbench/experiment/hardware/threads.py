"""Times work on several threads that start together and stop at one deadline."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

#: Waits until all the threads are ready, starts the clock, and returns the deadline.
Start = Callable[[], float]
#: Prepares, calls `Start`, works until that deadline by `perf_counter`, and returns the bytes done.
Work = Callable[[Start], int]


class Done(NamedTuple):
    """The bytes that one thread got through, and the seconds from the common start to its end."""

    size: int
    seconds: float


def run_together(works: Sequence[Work], seconds: float) -> list[Done]:
    """Do each piece of work in a new thread, so that none changes the affinity of another."""
    began = 0.0

    def start_clock() -> None:
        nonlocal began
        began = time.perf_counter()

    ready = threading.Barrier(len(works), start_clock)

    def start() -> float:
        ready.wait()
        return began + seconds

    def timed(work: Work) -> Done:
        try:
            size = work(start)
        except BaseException:
            ready.abort()
            raise
        return Done(size, time.perf_counter() - began)

    with ThreadPoolExecutor(len(works)) as threads:
        try:
            futures = [threads.submit(timed, work) for work in works]
        except RuntimeError:  # `ulimit -u` allows no more threads
            ready.abort()
            raise
    for future in futures:
        error = future.exception()
        if error and not isinstance(error, threading.BrokenBarrierError):
            raise error
    return [future.result() for future in futures]


def total_rate(done: Sequence[Done]) -> float:
    """Return the bytes a second of all the threads, until the last one ended."""
    return sum(each.size for each in done) / max(each.seconds for each in done)
