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

from mrbench.data import parquet, text
from mrbench.data.canonical import Fault, canonical
from mrbench.data.dataset import Removed, Split
from mrbench.errors import DataError
from mrbench.plan.expressions import decoded
from mrbench.schema import INPUTS

#: Entered while waiting for the file system, as against parsing.
Timer = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Scanned:
    table: pa.Table
    bytes_read: int


def read(
    split: Split,
    columns: Sequence[str],
    reading: Timer = nullcontext,
    coded: bool = False,
    fit: Callable[[int], None] = lambda size: None,
) -> Scanned:
    """`coded` allows dictionaries of text. `fit` hears of the size so far, and may refuse it."""
    if split.removed is not None:
        # Also before the first delete, so that a scan costs the same in every version.
        key = INPUTS[split.table].names[0]
        found = read(
            Split(split.table, split.pieces),
            [*{key: 0, **dict.fromkeys(columns)}],
            reading,
            coded,
            fit,
        )
        return Scanned(
            _without(found.table, split.removed, reading).select(columns), found.bytes_read
        )
    blocks, size, bytes_read = [], 0, 0
    for piece in split.pieces:
        file = piece.file
        with opened(file.path, reading) as source:
            for block in (text if file.dialect else parquet).read(source, piece, columns, coded):
                blocks.append(canonical(block, file, columns))
                fit(size := size + blocks[-1].get_total_buffer_size())
        bytes_read += source.bytes_read
    schema = pa.schema(INPUTS[split.table].field(name) for name in columns)
    if not coded or any(block.schema != blocks[0].schema for block in blocks):
        blocks = [pa.table([*map(decoded, block.columns)], schema) for block in blocks]
    return Scanned(pa.concat_tables(blocks or [schema.empty_table()]), bytes_read)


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
