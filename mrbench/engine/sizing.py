"""How many map and reduce tasks a query gets."""

import math

from mrbench.data.dataset import Dataset, Split
from mrbench.engine.partition import MAX_REDUCERS
from mrbench.plan import Job
from mrbench.schema import LINEITEMS_PER_SF

_ROWS_PER_MAP = 500_000  # of lineitem: 64 MB of text
_ROWS_PER_REDUCER = 1_500_000
# Q9 is the hungriest. It holds each row as received, joined and partitioned again, and Dask
# starts to spill at 60% of a worker's memory.
_BYTES_PER_ROW = 1_000


def default_maps(sf: float, slots: int) -> int:
    return _whole_waves(sf * LINEITEMS_PER_SF / _ROWS_PER_MAP, slots)


def default_reduces(sf: float, slots: int, memory_per_slot: float) -> int:
    rows = min(_ROWS_PER_REDUCER, memory_per_slot / _BYTES_PER_ROW)
    return min(MAX_REDUCERS, _whole_waves(sf * LINEITEMS_PER_SF / rows, slots))


def _whole_waves(tasks: float, slots: int) -> int:
    """A multiple of the slots, so that none idles through a last, partial wave."""
    return slots * math.ceil(tasks / slots)


def largest_table(plan: Job, dataset: Dataset) -> str:
    return max(sorted(plan.tables), key=dataset.size)


def plan_splits(plan: Job, dataset: Dataset, maps: int) -> dict[str, list[Split]]:
    """`maps` splits of the plan's largest table, and fewer of the others in proportion."""
    largest = dataset.size(largest_table(plan, dataset))
    counts = {table: round(maps * dataset.size(table) / largest) for table in plan.tables}
    return {table: dataset.splits(table, max(1, count)) for table, count in counts.items()}
