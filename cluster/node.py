"""What we know of one node of a batch cluster."""

import time
from dataclasses import dataclass, field

from mrbench.cluster.base import Stopwatch
from mrbench.cluster.jobs import NOT_LISTED_YET
from mrbench.cluster.schedulers import JobState

_REJOIN_S = 120


@dataclass(eq=False)
class Node:
    """A node's job or step, from its submission on."""

    name: str
    #: Times its job: as the queue does if it says, and else from when it was last seen waiting.
    running: Stopwatch = field(default_factory=lambda: Stopwatch(1))
    #: The seconds that it ran before it was last sent back to wait.
    earlier_s: float = 0
    #: Since when it has been running without all of its workers.
    incomplete_since: float | None = None
    state: JobState | None = None  # at the last poll while it lacked workers
    last_answer: float = 0  # when the queue last gave a state
    has_worked: bool = False
    _startup_s: float = 0  # how long its workers took to join at first

    def node_seconds(self) -> float:
        """Return the seconds for which its job has run so far."""
        return self.earlier_s + self.running.node_seconds()

    def mark_joined(self) -> None:
        """Note that all its workers have joined, so that it must be running."""
        if not self.has_worked:
            self._startup_s = time.time() - self.running.since
        self.has_worked = True
        self.incomplete_since = None
        self.running.until = None

    def patience(self, startup_timeout: float) -> float:
        """Return how long it may run without all of its workers.

        Once its own start has been timed, the other nodes need not idle for the whole timeout.
        """
        if not self.has_worked:
            return startup_timeout
        return min(startup_timeout, max(_REJOIN_S, 2 * self._startup_s))

    def update_running_time(self, state: JobState | None) -> None:
        """Correct its running time by what the queue has just said."""
        if state is None or state == NOT_LISTED_YET:
            return
        # Slurm resets its count as soon as it requeues a job, while that is still ending.
        is_requeued = state.phase == "ending" and state.elapsed == 0
        if is_requeued or (state.phase == "waiting" and not state.elapsed):
            if self.has_worked:
                self.earlier_s = self.node_seconds()
            self.running = Stopwatch(1)
        elif state.elapsed is not None:
            self.running = Stopwatch(1, since=time.time() - state.elapsed)
        if state.phase == "running":
            self.running.until = None
        else:
            self.running.stop()
