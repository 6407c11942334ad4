"""Each worker's record of its own tasks, which the driver collects after the clock stops.

Dask's task stream would lose what fused tasks did, and all but its last 100,000 records.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mrbench.records.format import Phase

_entries: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)


@dataclass(frozen=True)
class Place:
    """Where in an execution a task belongs."""

    execution: str
    step: int
    job: str
    input: str = ""


@dataclass
class Counts:
    rows_in: int = 0
    bytes_in: int = 0
    rows_out: int = 0
    bytes_out: int = 0
    read_s: float = 0.0

    def took(self, *tables: pa.Table) -> None:
        self.rows_in, self.bytes_in = sum(map(len, tables)), sum(t.nbytes for t in tables)

    def gave(self, *tables: pa.Table) -> None:
        self.rows_out, self.bytes_out = sum(map(len, tables)), sum(t.nbytes for t in tables)


@contextmanager
def recording(place: Place, phase: Phase, index: int) -> Iterator[Counts]:
    """Time a task. One that raises, as a rescheduled one does, leaves no entry."""
    counts, start, clock = Counts(), time.time(), time.perf_counter()
    yield counts
    timing = {"start": start, "seconds": time.perf_counter() - clock}
    where = {"step": place.step, "job": place.job, "input": place.input, "phase": phase}
    _entries[place.execution].append(where | {"index": index} | timing | vars(counts))


def drain(execution: str) -> list[dict[str, Any]]:
    return _entries.pop(execution, [])
