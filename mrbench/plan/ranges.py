"""Sorts on R reducers: splitters from a sample cut the order into a range for each of them.

Rows are compared whole, and equal ones by a random number. So the ranges are even however skewed
or repeated the keys are, and end to end they have the order that one reducer would give.
"""

import math
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.expressions import decoded_table
from mrbench.plan.jobs import Job, Map
from mrbench.plan.operators import Names, Operator, Select
from mrbench.plan.sorting import Sort
from mrbench.plan.tables import taken

#: The column that numbers each row's reducer. As a map's key, it is not hashed.
RANGE = "mrbench_range"
_LOT = "mrbench_lot"  # breaks ties between equal rows
_WEIGHT = "mrbench_weight"  # how many rows a sampled one stands for

# Sampled rows. If the tasks have like numbers of rows, a reducer's share is then about a tenth
# off, and the chance that it is twice the mean is below 1e-14.
_ROWS_PER_RANGE = 100
_LEAST_ROWS = 10_000
# Up to this total, each task samples enough for all ranges, in case a skewed job gave it most rows.
_AMPLE_ROWS = 250_000


def by_ranges(job: Job) -> Job:
    """Spread an `order` without a limit over R reducers. Any other job stays as it is."""
    sort, rows = job.reducer, job.maps[0]
    if not isinstance(sort, Sort) or sort.limit is not None or not sort.terms:
        return job
    if isinstance(rows.source, Job) and rows.source.fixed_size:  # one task has all the rows anyway
        return job
    if _must_be_spread(rows):
        spread = Job(job.unused_name("rows"), [rows.apply(DrawLots()).by(_LOT)], DropLots())
        rows = spread.as_map()
    splitters = Job(job.unused_name("splitters"), [rows.by(combine=Sample(sort))], Splitters(sort))
    ranged = rows.apply(Partition(sort), splitters).by(RANGE)
    return replace(job, maps=[ranged], reducer=SortRange(sort))


def _must_be_spread(rows: Map) -> bool:
    """Say whether rows must be shuffled at random before they can be sampled, and mapped again.

    A user's function is to be called once. A filter may leave a scan's rows in a few of its tasks,
    each of which adds only its share to the sample.
    """
    functions = [each.function for each in rows.mappers]
    if isinstance(rows.source, Job):
        return not all(isinstance(each, Operator) for each in functions)
    return not all(isinstance(each, Select) and each.where is None for each in functions)


@dataclass(frozen=True)
class DrawLots(Operator):
    """A mapper that gives each row a random key."""

    def output_names(self, *inputs: Names) -> Names:
        return None if inputs[0] is None else [*inputs[0], _LOT]

    def __call__(self, table: pa.Table) -> pa.Table:
        return _with_lots(table)

    def __str__(self) -> str:
        return "give each row a random key"


@dataclass(frozen=True)
class DropLots(Operator):
    """A reducer that takes the random key away again."""

    def output_names(self, *inputs: Names) -> Names:
        return inputs[0] and inputs[0][:-1]

    def __call__(self, table: pa.Table) -> pa.Table:
        return table.drop_columns(_LOT)

    def __str__(self) -> str:
        return "drop the random key"


@dataclass(frozen=True)
class Sample(Operator):
    """A combiner that draws rows at random. The engine fills in the task counts."""

    sort: Sort
    tasks: int = 1
    reducers: int = 1

    def output_names(self, *inputs: Names) -> Names:
        names = self.sort.output_names(*inputs)
        return None if names is None else [*names, _LOT, _WEIGHT]

    def __call__(self, table: pa.Table) -> pa.Table:
        enough = max(_LEAST_ROWS, _ROWS_PER_RANGE * self.reducers)
        in_all = max(enough, min(_ROWS_PER_RANGE * self.reducers * self.tasks, _AMPLE_ROWS))
        count = min(len(table), math.ceil(in_all / self.tasks))
        # The same rows in every repeat, but not the same places in every task's sorted run.
        random = np.random.default_rng(zlib.crc32(str(table[:1]).encode()))
        rows = np.sort(random.choice(len(table), count, replace=False))
        sample = _with_lots(decoded_table(taken(table, rows)))
        return sample.append_column(_WEIGHT, [np.full(count, len(table) / max(count, 1))])

    def __str__(self) -> str:
        return "draw a sample"


@dataclass(frozen=True)
class Splitters(Operator):
    """A reducer that picks from a sample the last row of each range but the last."""

    sort: Sort
    reducers: int = 1

    def output_names(self, *inputs: Names) -> Names:
        return inputs[0] and inputs[0][:-1]

    def __call__(self, sample: pa.Table) -> pa.Table:
        rows = sample.drop_columns(_WEIGHT)
        order = self.sort.row_order(rows)
        if not len(order):
            return rows
        rows_so_far = np.cumsum(sample[_WEIGHT].to_numpy()[order])
        ends = rows_so_far[-1] * np.arange(1, self.reducers) / self.reducers
        return taken(rows, order[rows_so_far.searchsorted(ends)]).combine_chunks()

    def __str__(self) -> str:
        return f"{self.sort}; keep R - 1 evenly spaced rows"


@dataclass(frozen=True)
class Partition(Operator):
    """A mapper that numbers each row's range, given the splitters as its side input."""

    sort: Sort

    def output_names(self, *inputs: Names) -> Names:
        return inputs[0] and [*inputs[0], RANGE]

    def __call__(self, table: pa.Table, splitters: pa.Table) -> pa.Table:
        table = decoded_table(table)
        ranges = np.zeros(len(table), np.uint16)
        if len(table) and len(splitters):
            ranges[:], is_open = self._by_first_term(table, splitters)
            if len(undecided := np.flatnonzero(is_open)):
                ranges[undecided] = self._by_whole_rows(taken(table, undecided), splitters)
        return table.append_column(RANGE, [ranges])

    def _by_first_term(
        self, table: pa.Table, splitters: pa.Table
    ) -> tuple[NDArray[np.integer] | int, NDArray[np.bool_]]:
        """Return each row's range by a binary search, and whether that leaves it undecided."""
        values, descends = self.sort.first_values(table)
        bounds, _ = self.sort.first_values(splitters)
        bounds = bounds[::-1] if descends else bounds
        if bounds.null_count or bounds.type != values.type or not _is_searchable(values.type):
            return 0, np.ones(len(table), bool)
        below = pc.search_sorted(bounds, values).fill_null(0).to_numpy()
        next_bounds = bounds.take(np.minimum(below, len(bounds) - 1))
        is_open = np.asarray(pc.equal(values, next_bounds).fill_null(True))
        return len(bounds) - below if descends else below, is_open

    def _by_whole_rows(self, table: pa.Table, splitters: pa.Table) -> NDArray[np.intp]:
        """Sort the rows among the splitters, and count the splitters before each."""
        order = self.sort.row_order(pa.concat_tables([_with_lots(table), splitters]))
        is_splitter = order >= len(table)
        ranges = np.empty(len(table), np.intp)
        ranges[order[~is_splitter]] = np.cumsum(is_splitter)[~is_splitter]
        return ranges

    def __str__(self) -> str:
        return "find each row's range among the splitters"


@dataclass(frozen=True)
class SortRange(Operator):
    """A reducer that sorts the rows of its range."""

    sort: Sort

    def output_names(self, *inputs: Names) -> Names:
        return inputs[0] and inputs[0][:-1]

    def __call__(self, table: pa.Table) -> pa.Table:
        return self.sort(table.drop_columns(RANGE))

    def __str__(self) -> str:
        return str(self.sort)


def _is_searchable(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_temporal(kind) or kind == pa.string())


def _with_lots(table: pa.Table) -> pa.Table:
    """Add a random number to each row. With a seed, tasks of equal rows would draw equal ones."""
    return table.append_column(_LOT, [np.random.default_rng().random(len(table))])
