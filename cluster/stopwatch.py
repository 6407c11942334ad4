"""Counts the node-seconds for which nodes are held."""

import time
from typing import Self


class Stopwatch:
    """A timer that runs from `since`, by default now, until `stop` or the end of its block."""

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
