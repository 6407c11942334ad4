"""Measures, on a node, the speed of its cores: the bytes a second that they hash with SHA-512.

Time is by the wall clock, so a core that is throttled, or busy with something else, is slow.
"""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import fmean, median_high
from typing import NamedTuple

from mrbench.experiment.hardware.threads import Start, run_together, total_rate

# A call holds the GIL for microseconds and hashes for milliseconds, so 128 threads do not queue.
_BLOCK = 4 << 20
_DOUBTFUL = 0.75  # of the usual speed in its pass, below which a CPU is tried again
_CPUS = Path("/sys/devices/system/cpu")

#: The CPUs that work at the same time. None stands for one that the kernel chooses.
Pass = Sequence[int | None]


class CorePlan(NamedTuple):
    """Which CPUs a node tries together."""

    #: These have each CPU once, and never two hardware threads of one core together.
    passes: list[Pass]
    #: A CPU for each thread that the job runs at once.
    everything: Pass

    @property
    def steps(self) -> int:
        """The number of windows of time that `measure_cores` takes at most."""
        has_own_pass = self.everything not in self.passes
        return len(self.passes) + has_own_pass + 2 * (len(self.everything) > 1)


class CoreSpeeds(NamedTuple):
    """Bytes a second of one thread."""

    alone: float
    #: The mean, while all the job's threads work.
    together: float
    #: By CPU number. Threads that were not pinned have negative numbers.
    by_cpu: dict[int, float]


def plan_cores(cpus: Sequence[int], threads: int, topology: Path = _CPUS) -> CorePlan:
    """Plan for a job that may use these CPUs, with no more than so many threads at once."""
    by_core = defaultdict(list)
    for cpu in sorted(cpus):
        by_core[_siblings(cpu, topology)].append(cpu)
    # A job with a small share of the CPUs that it may use has none of its own. Pinned to each in
    # turn, it would take other jobs' work for slow cores.
    if not cpus or 2 * threads < len(by_core):
        return CorePlan([[None] * threads], [None] * threads)
    layers = [[cpu for cpu in each if cpu is not None] for each in zip_longest(*by_core.values())]
    passes: list[Pass] = [
        layer[first : first + threads]
        for layer in layers
        for first in range(0, len(layer), threads)
    ]
    return CorePlan(passes, [cpu for layer in layers for cpu in layer][:threads])


def _siblings(cpu: int, topology: Path) -> str:
    """Return what is equal for the hardware threads of one core."""
    try:
        return (topology / f"cpu{cpu}/topology/thread_siblings_list").read_text().strip()
    except OSError:
        return str(cpu)


def measure_cores(plan: CorePlan, seconds: float) -> CoreSpeeds:
    """Take the speeds, working so many seconds for each of the plan's steps."""
    block = os.urandom(4096) * (_BLOCK // 4096)

    def speeds(cpus: Pass) -> list[float]:
        done = run_together([partial(_hash, block, cpu) for cpu in cpus], seconds)
        return [total_rate([each]) for each in done]

    found = [speeds(cpus) for cpus in plan.passes]
    by_cpu = {
        -1 - place if cpu is None else cpu: speed
        for cpus, of_pass in zip(plan.passes, found, strict=True)
        for place, (cpu, speed) in enumerate(zip(cpus, of_pass, strict=True))
    }
    fastest = max(by_cpu, key=by_cpu.__getitem__)
    if len(plan.everything) == 1:
        return CoreSpeeds(by_cpu[fastest], by_cpu[fastest], by_cpu)
    together = found[0] if plan.everything == plan.passes[0] else speeds(plan.everything)
    (alone,) = speeds([fastest if fastest >= 0 else None])
    if again := _to_try_again(plan, by_cpu):
        for cpu, speed in zip(again, speeds(again), strict=True):
            by_cpu[cpu] = max(by_cpu[cpu], speed)
    return CoreSpeeds(alone, fmean(together), by_cpu)


def _to_try_again(plan: CorePlan, by_cpu: dict[int, float]) -> list[int]:
    """Return the slower half of the slowest CPU's pass, if that CPU is far behind the others.

    While all CPUs work, a busy process such as Dask's scheduler halves the speed of a healthy one.
    With half of them idle it moves away, and the clock does not rise as it would for one CPU alone.
    """
    slowest = min(by_cpu, key=by_cpu.__getitem__)
    own = [cpu for cpus in plan.passes if slowest in cpus for cpu in cpus if cpu is not None]
    if not own or by_cpu[slowest] >= _DOUBTFUL * median_high(by_cpu[cpu] for cpu in own):
        return []
    return sorted(own, key=by_cpu.__getitem__)[: len(own) // 2]


def _hash(block: bytes, cpu: int | None, start: Start) -> int:
    if cpu is not None:
        os.sched_setaffinity(0, [cpu])  # of this thread alone
    deadline = start()
    size = 0
    while not size or time.perf_counter() < deadline:
        hashlib.sha512(block)
        size += len(block)
    return size
