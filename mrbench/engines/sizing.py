"""How many map and reduce tasks a query gets, and whether they fit a worker's memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from dask.utils import format_bytes

from mrbench.errors import OutOfSpace
from mrbench.limits import MOST_REDUCERS
from mrbench.plan import Job
from mrbench.plan.probe import INDEX_BYTES
from mrbench.storage.dataset import Dataset, Split

# Of the longest table. Either takes a core over 0.1 s, against 5 ms for Dask to handle a task.
_ROWS_PER_MAP = {"text": 500_000, "parquet": 1_500_000}
_ROWS_PER_REDUCER = 3_000_000
# Q9 is the hungriest. It holds each row as received, joined and partitioned again, and Dask
# starts to spill at 60% of a worker's memory.
_BYTES_PER_ROW = 1_000
# A task needs at least this many times its input, and is comfortable with that many.
_LEAST_COPIES, _AMPLE_COPIES = 2.5, 8
_SIDE_ADVICE = "use --joins shuffle, or give the workers more memory"


def _count(all_rows: float, rows: int, slots: int, memory: float) -> int:
    """A multiple of the slots, so that none idles through a last, partial wave."""
    tasks = all_rows / min(rows, memory / _BYTES_PER_ROW)
    return slots * math.ceil(tasks / slots)


def _side_needs(rows: int, size: int) -> float:
    return size * _LEAST_COPIES + rows * INDEX_BYTES


def largest_table(plan: Job, dataset: Dataset) -> str:
    return max(sorted(plan.tables), key=dataset.size)


def plan_splits(plan: Job, dataset: Dataset, maps: int) -> dict[str, list[Split]]:
    """`maps` splits of the plan's largest table, and fewer of the others in proportion."""
    largest = dataset.size(largest_table(plan, dataset))
    counts = {table: round(maps * dataset.size(table) / largest) for table in plan.tables}
    return {table: dataset.splits(table, max(1, count)) for table, count in counts.items()}


@dataclass(frozen=True)
class MemoryBudget:
    """A slot's memory. Tasks refuse input that would get their worker killed."""

    memory: float = math.inf
    #: The default counts, which fit.
    maps: int = 1
    reduces: int = 1
    #: What all the broadcast sides of a query may take. A worker's slots share them.
    side_memory: float = math.inf

    @classmethod
    def of(cls, dataset: Dataset, slots: int, memory: float, side_memory: float = math.inf) -> Self:
        largest = dataset.tables[max(dataset.tables, key=dataset.size)]
        rows = _ROWS_PER_MAP["parquet" if largest[0].format == "parquet" else "text"]
        maps, reduces = (
            _count(dataset.most_rows, n, slots, memory) for n in (rows, _ROWS_PER_REDUCER)
        )
        return cls(memory, maps, min(reduces, MOST_REDUCERS), side_memory)

    def for_scan(self, split: Split, maps: int, size: int) -> None:
        """`size` is what the task holds so far."""
        if size * _LEAST_COPIES > self.memory:
            advice = f"use --maps {max(self.maps, 2 * maps)} or more"
            if not split.pieces[0].file.splits_anywhere:
                advice += ", and as many row groups or compressed files"
            raise self._refusal(
                f"a map task keeps over {format_bytes(size)} of {split.table}", advice
            )

    def for_reducer(self, job: str, reducers: int | None, rows: int, size: int) -> None:
        """`reducers` is None for a job that has only one."""
        if size * _LEAST_COPIES > self.memory:
            advice = "that job can have no more reducers, so give the workers more memory"
            if reducers and reducers < MOST_REDUCERS:
                enough = math.ceil(reducers * size * _AMPLE_COPIES / self.memory)
                advice = f"use --reduces {min(max(self.reduces, enough), MOST_REDUCERS)} or more"
                advice += ", unless one key has most of those rows"
            raise self._refusal(f"a reducer of job {job} gets {format_bytes(size)}", advice)

    def for_side(self, job: str, rows: int, size: int) -> None:
        if _side_needs(rows, size) > self.memory:
            found = f"job {job}, which is broadcast, has {rows:,} rows and {format_bytes(size)}"
            raise self._refusal(found, _SIDE_ADVICE)

    def for_all_sides(self, sides: Mapping[str, tuple[int, int]]) -> None:
        """`sides` has the rows and the size of each, by its job."""
        rows, size = (sum(column) for column in zip(*sides.values(), strict=True))
        if _side_needs(rows, size) > self.side_memory:
            raise OutOfSpace(
                f"the broadcast sides {', '.join(sorted(sides))} have {rows:,} rows and "
                f"{format_bytes(size)} together, too much to work on in the "
                f"{format_bytes(int(self.side_memory))} that a worker has for this query: "
                f"{_SIDE_ADVICE}"
            )

    def _refusal(self, found: str, advice: str) -> OutOfSpace:
        return OutOfSpace(
            f"{found}, too much to work on in {format_bytes(int(self.memory))}: {advice}"
        )
