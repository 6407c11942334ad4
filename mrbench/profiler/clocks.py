"""How far the workers' clocks are from the driver's."""

import time
from collections.abc import Callable, Mapping

#: Calls `now` on these workers, or on all for None, and returns the replies by worker.
ReadClocks = Callable[[list[str] | None], Mapping[str, float]]

_ROUND_TRIPS = 5


def now() -> float:
    """Read this host's wall clock."""
    return time.time()


def clock_errors(read_clocks: ReadClocks) -> dict[str, float]:
    """Return the seconds by which each worker's clock is ahead.

    A clock is trusted unless a round trip proves it wrong.
    """
    asked = now()
    readings = read_clocks(None)
    answered = now()
    return {
        worker: 0.0 if asked <= reading <= answered else _measure_error(read_clocks, worker)
        for worker, reading in readings.items()
    }


def on_monotonic_clock(driver_time: float, error: float) -> float:
    """Convert a time by the driver's wall clock to this process's `perf_counter`."""
    seconds_ago = now() - error - driver_time
    return time.perf_counter() - seconds_ago


def _measure_error(read_clocks: ReadClocks, worker: str) -> float:
    """Measure one clock's error as NTP does: by the quickest trip, which is the most symmetric."""
    trips = []
    for _ in range(_ROUND_TRIPS):
        asked = now()
        for reading in read_clocks([worker]).values():
            seconds = now() - asked
            trips.append((seconds, reading - asked - seconds / 2))
    _, error = min(trips, default=(0.0, 0.0))
    return error
