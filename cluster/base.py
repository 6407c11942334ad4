"""What a run needs from any nodes that it holds, whichever engine runs on them."""

from typing import Any

from mrbench.cluster.stopwatch import Stopwatch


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
