"""Reads one map task's share of a table, in the schema's types."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mrbench.plan.expressions import decoded_table
from mrbench.storage.copies import Copies
from mrbench.storage.source import Timer, metered, opened
from mrbench.storage.splits import Removed, Split
from mrbench.storage.table import Piece, TableFile


@dataclass
class Reader:
    """A split's rows, a block at a time, which stays in the CPU's cache while it is worked on."""

    split: Split
    columns: Sequence[str]
    reading: Timer = nullcontext
    coded: bool = False  # whether text may come as dictionaries
    rows: int = 0
    bytes_read: int = 0
    #: Those that this host's own disk gave. None if the storage does not say.
    bytes_local: int | None = 0

    def __iter__(self) -> Iterator[pa.Table]:
        """Yield at least one block, so that the columns are known."""
        definition = self.split.definition
        schema = definition.schema.columns
        removed = self.split.removed
        columns = list(self.columns)
        # The key is read before the first delete too, so a scan costs the same in every version.
        if removed is not None:
            columns = list(dict.fromkeys([schema.names[0], *columns]))
        for file, run in groupby(self.split.pieces, lambda piece: piece.file):
            most = file.rows_per_split or sys.maxsize
            pieces = list(run)
            with self._opened(file, pieces) as source:
                reads = (definition.read(source, piece, columns, self.coded) for piece in pieces)
                for block in chain.from_iterable(reads):
                    if not self.coded:
                        block = decoded_table(block)
                    if removed:
                        block = _without(block, removed, self.reading)
                    block = block[: most - self.rows]
                    self.rows += len(block)
                    yield block.select(self.columns)
                    if self.rows == most:
                        break
            if self.rows == most:
                break
        if not self.rows:
            yield schema.empty_table().select(self.columns)

    @contextmanager
    def _opened(self, file: TableFile, pieces: list[Piece]) -> Iterator[BinaryIO]:
        """Open a file, or this host's copy of it, and count what is read."""
        location = file.location
        if self.split.copies:
            location = replace(location, storage=Copies(file.storage, self.split.copies))
        blocks = [block for piece in pieces for block in piece.blocks or ()]
        with metered(location, self.reading, blocks or None) as source:
            yield cast(BinaryIO, source)
        self.bytes_read += source.bytes_read
        if self.bytes_local is not None and source.local_ranges is not None:
            self.bytes_local += source.bytes_local
        else:
            self.bytes_local = None


def _without(table: pa.Table, removed: Sequence[Removed], reading: Timer) -> pa.Table:
    """Leave out the rows whose first column has a key that was deleted."""
    least, most = pc.min_max(table.column(0)).as_py().values()
    gone = []
    for each in removed:
        if len(table) and each.least <= most and least <= each.most:
            with opened(each, reading) as source:
                gone += pq.ParquetFile(source, pre_buffer=False).read(use_threads=False)[0].chunks
    if not gone:
        return table
    return table.filter(pc.invert(pc.is_in(table.column(0), pa.chunked_array(gone))))
