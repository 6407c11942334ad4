"""Notices what spoils a time or stalls a run without any worker leaving."""

import gc
import resource
import sys
import threading
import time

from distributed import Client

from mrbench.errors import MrbenchError

_PAUSED_S = 60
_TICK_S = 0.5
_OVERSLEEP = 3  # on a busy core, a sleep may last this many times as long as was asked


class WorkerWatch:
    """Who the workers are, asked again and again during one wait."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._unpaused = time.monotonic()

    def call(self) -> set[str]:
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        # Our own workers never pause, but those of a cluster that was already up may, for ever.
        paused = [address for address, each in workers.items() if each["status"] == "paused"]
        if not paused:
            self._unpaused = time.monotonic()
        elif time.monotonic() - self._unpaused > _PAUSED_S:
            raise MrbenchError(f"Dask has paused the worker at {paused[0]}: it needs more memory")
        return set(workers)


class _Pulse(threading.Thread):
    """A thread that measures how long its whole process stood still, as a suspended job does.

    It also wakes late when another thread keeps the GIL, which is a real stall and must count.
    But then it wakes at every switch interval to ask for the GIL, and when suspended it does not.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.over, self.longest = threading.Event(), 0.0

    def run(self) -> None:
        while not self.over.is_set():
            began, switches = time.monotonic(), _voluntary_switches()
            self.over.wait(_TICK_S)
            seconds = time.monotonic() - began
            wake_ups = _voluntary_switches() - switches
            waiting_for_gil = wake_ups * sys.getswitchinterval() * _OVERSLEEP
            self.longest = max(self.longest, seconds - waiting_for_gil)


def _voluntary_switches() -> int:
    """Counts the times that this thread has gone to sleep; outside Linux, that any thread has."""
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


_pulses: dict[str, _Pulse] = {}


def start_pulse(sitting: str) -> None:
    # A full collection over all that the libraries hold would add 0.1 s to one query in 25.
    gc.freeze()
    _pulses[sitting] = _Pulse()
    _pulses[sitting].start()


def stop_pulse(sitting: str) -> float:
    """The longest that this process stood still since `start_pulse`."""
    gc.unfreeze()
    pulse = _pulses.pop(sitting, None)
    if pulse is None:
        return 0.0
    pulse.over.set()
    pulse.join()
    return pulse.longest
