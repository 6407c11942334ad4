"""What one task does to map or to reduce, on any engine."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa

from mrbench.engines.sizing import MemoryBudget
from mrbench.plan import Map, Scan
from mrbench.plan.aggregates import Combine
from mrbench.plan.expressions import decoded_table
from mrbench.plan.jobs import TableFunction
from mrbench.plan.operators import Operator
from mrbench.plan.output import WRITERS, part_name
from mrbench.plan.ranges import RANGE, Partition
from mrbench.plan.tables import concatenated
from mrbench.profiler.journal import Recorder
from mrbench.storage import scan
from mrbench.storage.dataset import Dataset
from mrbench.storage.location import Location
from mrbench.storage.splits import Split

Sides = Sequence[list[pa.Table]]  # for each mapper: its side input, or none

_SAMPLE_ROWS = 1_024


@dataclass(frozen=True)
class MapWork:
    """All that a map's tasks need. Unlike the Map, it brings no earlier jobs along."""

    columns: list[str]
    takes_dictionaries: bool  # whether the first mapper can work on dictionary-encoded text
    mappers: list[TableFunction]
    block_mappers: int  # how many of the first mappers may see a scan a block at a time
    combiner: TableFunction | None
    budget: MemoryBudget
    maps: int
    checksums: bool = False
    #: For a sample that need not read all: how many stretches of each split, of how many bytes.
    stretches: tuple[int, int] | None = None

    @classmethod
    def of(
        cls, rows: Map, dataset: Dataset, budget: MemoryBudget, maps: int, checksums: bool = False
    ) -> Self:
        columns = []
        if isinstance(rows.source, Scan):
            columns = rows.columns_to_read(dataset.columns(rows.source.name))
        return cls(
            columns=columns,
            takes_dictionaries=bool(rows.first_select),
            mappers=[each.function for each in rows.mappers],
            block_mappers=rows.row_wise_mappers,
            combiner=rows.combiner,
            budget=budget,
            maps=maps,
            checksums=checksums,
        )

    def __call__(self, source: Split | pa.Table, sides: Sides, task: Recorder) -> pa.Table:
        """Map and combine a split of a table, or one reducer's output of an earlier job."""
        with task.doing("map"):
            if isinstance(source, Split):
                split = source.stretches(*self.stretches) if self.stretches else source
                table = self._scan(split, sides, task)
            else:
                task.count_input(source)
                table = self._combine(self._apply(source, sides, slice(None), task), task)
            task.count_output(table)
            if self.checksums:
                task.record_checksum(table)
        return table

    def _scan(self, split: Split, sides: Sides, task: Recorder) -> pa.Table:
        """Read, map and combine a split, holding only what the block mappers leave of it."""
        reader = scan.Reader(
            split, self.columns, lambda: task.doing("read"), self.takes_dictionaries
        )
        kept: list[pa.Table] = []
        combined: list[pa.Table] = []
        size = combined_size = 0
        has_few_groups = None
        with task.doing("parse"):
            for block in reader:
                with task.doing("map"):
                    kept.append(self._apply(block, sides, slice(self.block_mappers), task))
                    size += kept[-1].get_total_buffer_size()
                    if has_few_groups is None:
                        has_few_groups = self._has_few_groups(kept[-1])
                    is_due = has_few_groups or not self.budget.fits(size)
                    if is_due and self._can_combine_in_parts:
                        combined.append(self._combine(_joined(kept), task))
                        kept.clear()
                        combined_size += combined[-1].get_total_buffer_size()
                        size = combined_size
                self.budget.require_scan_fits(split, self.maps, size)
        task.count_scanned(reader.rows, reader.bytes_read, reader.bytes_local)
        if kept:
            table = _joined(kept)
            kept.clear()  # so that a mapper's input is freed once it has been mapped
            table = self._apply(table, sides, slice(self.block_mappers, None), task)
            combined.append(self._combine(table, task))
        if has_few_groups and isinstance(self.combiner, Combine):
            with task.doing("combine"):
                return self.combiner.merged(concatenated(combined))
        return concatenated(combined)

    def _has_few_groups(self, block: pa.Table) -> bool:
        """Guess from a sample whether it pays to combine each block while it is in the cache."""
        if not (isinstance(self.combiner, Combine) and self._can_combine_in_parts):
            return False
        if len(block) < 16 * _SAMPLE_ROWS:
            return False
        keys = block.select(self.combiner.key).slice(0, _SAMPLE_ROWS)
        return len(Combine(self.combiner.key, {})(keys)) <= _SAMPLE_ROWS // 16

    @property
    def _can_combine_in_parts(self) -> bool:
        """Whether no function of the user's, which is promised a task's whole table, is in it."""
        return self.block_mappers == len(self.mappers) and isinstance(self.combiner, Operator)

    def _combine(self, table: pa.Table, task: Recorder) -> pa.Table:
        if not self.combiner:
            return table
        with task.doing("combine"):
            return self.combiner(table)

    def _apply(self, table: pa.Table, sides: Sides, which: slice, task: Recorder) -> pa.Table:
        for mapper, side in zip(self.mappers[which], sides[which], strict=True):
            with task.doing("partition") if isinstance(mapper, Partition) else nullcontext():
                table = mapper(table, *side)
        return table


def _joined(blocks: list[pa.Table]) -> pa.Table:
    if any(each.schema != blocks[0].schema for each in blocks):  # only some files have dictionaries
        blocks = [decoded_table(each) for each in blocks]
    return concatenated(blocks)


@dataclass(frozen=True)
class ReduceWork:
    """All that a job's reduce tasks need. Unlike the Job, it brings no earlier jobs along."""

    reducer: TableFunction
    keys: list[tuple[str, ...]]  # of each map
    checksums: bool = False

    def __call__(self, tables: Sequence[pa.Table], task: Recorder) -> pa.Table:
        """Reduce one partition, given a table from each of the job's maps."""
        with task.doing("reduce"):
            if self.checksums:
                task.record_checksum(*tables)
            output = self.reducer(*tables)
            task.count_input(*tables)
            task.count_output(output)
            if self.keys != [(RANGE,)]:  # all the rows of a range have its number
                task.sample_keys(tables, self.keys)
        return output


@dataclass(frozen=True)
class WriteWork:
    """Where and how the reducers of a plan's last job write their rows."""

    folder: Location
    format: str

    def __call__(self, table: pa.Table, reducer: int, task: Recorder) -> None:
        """Write a reducer's file, which appears once it is on disk. A retry replaces it whole."""
        storage, path = self.folder.storage, self.folder.path / part_name(reducer)
        with task.doing("write"), storage.writing(path):
            storage.write(path, partial(WRITERS[self.format], table))
