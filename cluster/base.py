"""What a run needs from any nodes that it holds, whichever engine runs on them."""

import time
from typing import Any, Self


class Stopwatch:
    """Counts node-seconds from `since`, by default now, until `stop` or the end of its block."""

    def __init__(self, nodes: float, since: float | None = None) -> None:
        self.nodes = nodes
        self.since = time.time() if since is None else since
        self.until: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> float:
        """Stop unless it has stopped already, and return the time at which it did."""
        if self.until is None:
            self.until = time.time()
        return self.until

    def node_seconds(self) -> float:
        return self.nodes * max(0.0, (self.until or time.time()) - self.since)


class Cluster:
    """A fixed number of nodes."""

    deadline: float | None = None  # when their walltime ends, in seconds since 1970
    is_ours = True  # false for a cluster that was already up

    def __init__(self, kind: str, nodes: int) -> None:
        self.kind = kind
        self.nodes = nodes
        #: Whoever starts the cluster adds one for what it holds, and stops it after the release.
        self.stopwatches: list[Stopwatch] = []

    def node_seconds(self) -> float:
        """Return the node-seconds charged to it so far; once it has closed, the final figure.

        No second is counted by two clusters of a run.
        """
        return sum(each.node_seconds() for each in self.stopwatches)

    def describe(self) -> dict[str, Any]:
        """Return what it is, for the record of a measurement."""
        return {"kind": self.kind}
