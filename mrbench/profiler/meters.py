"""Readings of a process that runs tasks: its CPU time, its memory, and its engine's counters."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import psutil

from mrbench.storage import parser_pool


class Cpu(NamedTuple):
    """Seconds of CPU time so far."""

    task: float
    background: float  # this slot's share of the threads that send, receive and store blocks


class Spilled(NamedTuple):
    """What it cost to put tables on disk that did not fit in memory."""

    seconds: float = 0.0
    bytes: int = 0


class Meters:
    """The meters of any process. An engine that spills tables extends them."""

    def __init__(self, slots: int = 1, background_threads: Sequence[int] = ()) -> None:
        """`background_threads` identify the threads that move and store blocks."""
        self._slots = slots
        self._slot_of_thread: dict[int, int] = {}
        self._background_clocks = []
        if sys.platform == "linux":
            self._background_clocks = list(map(time.pthread_getcpuclockid, background_threads))
        self.peak_memory()

    def slot(self) -> int:
        """Return the number of the calling thread's slot."""
        if self._slots == 1:
            return 0
        return self._slot_of_thread.setdefault(threading.get_ident(), len(self._slot_of_thread))

    def cpu(self) -> Cpu:
        """Return the CPU time of the calling thread's slot."""
        background = sum(map(time.clock_gettime, self._background_clocks))
        if self._slots == 1:
            return Cpu(time.process_time() - background, background)
        task = time.thread_time() + parser_pool.cpu_seconds()
        return Cpu(task, background / self._slots)

    def peak_memory(self) -> int:
        """Return the most bytes that the process has held since the last call."""
        with suppress(OSError):  # only Linux keeps a peak that can be reset
            status = os.pread(_open_proc_file("status", os.O_RDONLY), 1 << 16, 0)
            os.write(_open_proc_file("clear_refs", os.O_WRONLY), b"5")
            kibibytes = status.partition(b"VmHWM:")[2].split(maxsplit=1)[0]
            return int(kibibytes) * 1024
        return psutil.Process().memory_info().rss

    def spilled(self) -> Spilled:
        """Return what the engine has spilled since the last call."""
        return Spilled()


@cache
def _open_proc_file(name: str, mode: int) -> int:
    """Open a file once: each system call lets the GIL go, and the task must wait to regain it."""
    return os.open(f"/proc/self/{name}", mode)
