"""Reads one map task's share of a table, in the schema's types."""

import io
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mrbench.errors import DataError
from mrbench.plan.expressions import decoded_table
from mrbench.queries.tpch.schema import INPUTS
from mrbench.storage import parquet, text
from mrbench.storage.canonical import canonical
from mrbench.storage.dataset import Removed, Split
from mrbench.storage.spellings import Fault

#: Entered while waiting for the file system, as against parsing.
Timer = Callable[[], AbstractContextManager[object]]


@dataclass
class Reader:
    """Gives a split a block at a time, which stays in the CPU's cache while it is worked on."""

    split: Split
    columns: Sequence[str]
    reading: Timer = nullcontext
    coded: bool = False  # whether text may come as dictionaries
    rows: int = 0
    bytes_read: int = 0

    def __iter__(self) -> Iterator[pa.Table]:
        """At least one block, so that the columns are known."""
        schema, removed = INPUTS[self.split.table], self.split.removed
        # The key is read before the first delete too, so a scan costs the same in every version.
        key = schema.names[:1] * (removed is not None)
        columns = [*dict.fromkeys([*key, *self.columns])]
        for piece in self.split.pieces:
            file = piece.file
            with opened(file.path, self.reading) as source:
                for found in (text if file.dialect else parquet).read(
                    source, piece, columns, self.coded
                ):
                    block = canonical(found, file, columns)
                    if not self.coded:
                        block = decoded_table(block)
                    if removed:
                        block = _without(block, removed, self.reading)
                    self.rows += len(block)
                    yield block.select(self.columns)
            self.bytes_read += source.bytes_read
        if not self.rows:
            yield schema.empty_table().select(self.columns)


def _without(table: pa.Table, removed: Sequence[Removed], reading: Timer) -> pa.Table:
    """The table's first column has the keys."""
    least, most = pc.min_max(table.column(0)).as_py().values()
    gone = []
    for each in removed:
        if len(table) and each.least <= most and least <= each.most:
            with opened(each.path, reading) as source:
                gone += pq.ParquetFile(source, pre_buffer=False).read(use_threads=False)[0].chunks
    return (
        table.filter(pc.invert(pc.is_in(table.column(0), pa.chunked_array(gone))))
        if gone
        else table
    )


class _MeteredFile(io.BufferedReader):
    def __init__(self, path: Path, reading: Timer) -> None:
        self.bytes_read, self._reading = 0, reading
        with reading():  # a shared file system may take long to open one
            super().__init__(io.FileIO(path))

    def read(self, size: int | None = -1, /) -> bytes:
        with self._reading():
            data = super().read(size)
        self.bytes_read += len(data)
        return data

    def readline(self, size: int | None = -1, /) -> bytes:
        with self._reading():
            return super().readline(size)


@contextmanager
def opened(path: Path, reading: Timer = nullcontext) -> Iterator[_MeteredFile]:
    """What goes wrong while it is open is reported with its name."""
    try:
        with _MeteredFile(path, reading) as source:
            yield source
    except OSError as error:
        raise DataError(f"cannot read {path} on {socket.gethostname()}: {error.strerror}") from None
    except Fault as fault:
        raise DataError(f"{path}: {fault}") from None
