"""What one map task does, on a worker or in this process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from mrbench.engines.sizing import MemoryBudget
from mrbench.plan import Map, Scan
from mrbench.plan.expressions import decoded_table
from mrbench.plan.jobs import TableFunction
from mrbench.plan.tables import concatenated
from mrbench.profiler.journal import Recorder
from mrbench.storage import scan
from mrbench.storage.dataset import Dataset, Split

Sides = Sequence[list[pa.Table]]  # for each mapper: its side input, or none


@dataclass(frozen=True)
class MapWork:
    """Unlike the Map, it brings no earlier jobs along."""

    columns: list[str]
    coded: bool
    mappers: list[TableFunction]
    by_block: int  # how many of the mappers may see a scan a block at a time
    combiner: TableFunction | None
    room: MemoryBudget
    maps: int

    @classmethod
    def of(cls, rows: Map, dataset: Dataset, room: MemoryBudget, maps: int) -> Self:
        columns = []
        if isinstance(rows.source, Scan):
            columns = rows.columns_to_read(dataset.columns(rows.source.name))
        functions, coded = [each.function for each in rows.mappers], bool(rows.first_select)
        return cls(columns, coded, functions, rows.row_by_row, rows.combiner, room, maps)

    def __call__(self, source: Split | pa.Table, sides: Sides, task: Recorder) -> pa.Table:
        if isinstance(source, Split):
            table = self._mapped(
                self._scanned(source, sides, task), sides, slice(self.by_block, None)
            )
        else:
            task.took(source)
            table = self._mapped(source, sides, slice(None))
        if self.combiner:
            with task.doing("combine"):
                table = self.combiner(table)
        task.gave(table)
        return table

    def _scanned(self, split: Split, sides: Sides, task: Recorder) -> pa.Table:
        reader = scan.Reader(split, self.columns, lambda: task.doing("read"), self.coded)
        kept, size = [], 0
        with task.doing("parse"):
            for block in reader:
                with task.doing("map"):
                    kept.append(self._mapped(block, sides, slice(self.by_block)))
                size += kept[-1].get_total_buffer_size()
                self.room.require_scan_fits(split, self.maps, size)
        task.entry.update(rows_in=reader.rows, bytes_in=reader.bytes_read)
        if any(each.schema != kept[0].schema for each in kept):  # only some files have dictionaries
            kept = [*map(decoded_table, kept)]
        return concatenated(kept)

    def _mapped(self, table: pa.Table, sides: Sides, which: slice) -> pa.Table:
        for mapper, side in zip(self.mappers[which], sides[which], strict=True):
            table = mapper(table, *side)
        return table
