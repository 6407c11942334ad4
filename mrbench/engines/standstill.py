"""Notices that a process was suspended, which spoils a time although no worker leaves."""

import gc
import resource
import sys
import threading
import time

_TICK_S = 0.5
_OVERSLEEP = 3  # on a busy core, a sleep may last this many times as long as was asked


class _StandstillWatch(threading.Thread):
    """A thread that measures how long its whole process stood still, as a suspended job does.

    It also wakes late when another thread keeps the GIL, which is a real stall and must count.
    But then it wakes at every switch interval to ask for the GIL, and when suspended it does not.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self.longest = 0.0

    def run(self) -> None:
        while not self.stopping.is_set():
            began = time.monotonic()
            switches_before = _voluntary_switches()
            self.stopping.wait(_TICK_S)
            seconds = time.monotonic() - began
            wake_ups = _voluntary_switches() - switches_before
            self.longest = max(self.longest, _seconds_suspended(seconds, wake_ups))


def _seconds_suspended(seconds: float, wake_ups: int) -> float:
    """Return the part of a sleep that waiting for the GIL does not explain."""
    return seconds - wake_ups * sys.getswitchinterval() * _OVERSLEEP


def _voluntary_switches() -> int:
    """Count the times that this thread has gone to sleep; outside Linux, that any thread has."""
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


_watches: dict[str, _StandstillWatch] = {}  # by execution group


def start_watching(group: str) -> None:
    """Watch this process on behalf of an execution group, and keep garbage collections short."""
    # A full collection over all that the libraries hold would add 0.1 s to one query in 25.
    gc.freeze()
    _watches[group] = _StandstillWatch()
    _watches[group].start()


def stop_watching(group: str) -> float:
    """Return the longest that this process has stood still since `start_watching`, in seconds."""
    gc.unfreeze()
    watch = _watches.pop(group, None)
    if watch is None:
        return 0.0
    watch.stopping.set()
    watch.join()
    return watch.longest
