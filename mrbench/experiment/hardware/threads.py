"""Times work on several threads that start together and work for a fixed time."""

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
    """The bytes that one thread got through, and when."""

    size: int
    began: float
    ended: float


def run_together(works: Sequence[Work], seconds: float) -> list[Done]:
    """Do each piece of work in a new thread, so that none changes the affinity of another."""
    ready = threading.Barrier(len(works))

    def timed(work: Work) -> Done:
        began = 0.0  # each has its own clock, since waking 128 threads takes milliseconds

        def start() -> float:
            nonlocal began
            ready.wait()
            began = time.perf_counter()
            return began + seconds

        try:
            size = work(start)
        except BaseException:
            ready.abort()
            raise
        return Done(size, began, time.perf_counter())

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


def call_after(time_of_day: float, seconds: float, measure: Callable[[], float]) -> float:
    """Measure so many seconds after a time of day, which lets hosts start together.

    A host whose clock is behind waits no longer than those seconds.
    """
    time.sleep(min(max(0, time_of_day + seconds - time.time()), seconds))
    return measure()


def total_rate(done: Sequence[Done]) -> float:
    """Return the bytes a second of all the threads, from the first start to the last end."""
    seconds = max(each.ended for each in done) - min(each.began for each in done)
    return sum(each.size for each in done) / seconds
