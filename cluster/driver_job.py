"""The batch job that mrbench itself runs in, whose time belongs to the run's node-hours."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from mrbench.cluster.allocation import Allocation, submitted_at
from mrbench.cluster.base import Cluster, Stopwatch
from mrbench.cluster.site import Site

C = TypeVar("C", bound=Cluster)


@dataclass
class DriverJob:
    """A job whose time is shared out among a run's clusters, with no gap and no overlap."""

    count_nodes: Callable[[], float]
    counted_until: float

    @classmethod
    def current(cls, site: Site | None, allocation: Allocation | None) -> Self | None:
        """Return the job that this process runs in, or None.

        A job from `submit` counts from its start. A user's own may have done other work first.
        """
        submitted = submitted_at()
        if allocation:
            since = max(allocation.started, _run_began())
            if submitted:
                since = allocation.started or submitted
            return cls(lambda: len(allocation.hosts()), since)
        if site and submitted:  # it has one core of a node
            return cls(lambda: 1 / site.cores, submitted)
        return None

    @contextmanager
    def counted_in(self, started: AbstractContextManager[C]) -> Iterator[C]:
        """Add to a cluster the job's time from the end of the one before until its own end."""
        stopwatch = Stopwatch(self.count_nodes(), self.counted_until)
        try:
            with started as cluster:
                cluster.stopwatches.append(stopwatch)
                yield cluster
        finally:
            self.counted_until = stopwatch.stop()


def _run_began() -> float:
    """Return the start of the `mrbench` command, or the present for a call from another program."""
    program = Path(sys.argv[0]).parts
    if program[-1:] != ("mrbench",) and program[-2:] != ("mrbench", "__main__.py"):
        return time.time()
    # `logging` notes when it was loaded, which is before the slow imports. The age of the process
    # would not do: after a shell's `exec`, it includes the shell's earlier commands.
    return time.time() - logging.makeLogRecord({}).relativeCreated / 1000
