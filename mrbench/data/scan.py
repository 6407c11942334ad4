"""Reads one map task's share of a table, in the schema's types."""

import io
import socket
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.data import parquet, text
from mrbench.data.dataset import Piece, Split
from mrbench.errors import DataError
from mrbench.schema import KEY, TABLES

READERS = {".tbl": text, ".parquet": parquet}

#: Entered while waiting for the file system, as against parsing.
Timer = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Scanned:
    table: pa.Table
    bytes_read: int


def read(split: Split, columns: Sequence[str], reading: Timer = nullcontext) -> Scanned:
    schema = pa.schema(TABLES[split.table].field(name) for name in columns)
    pieces = [_read(piece, schema, reading) for piece in split.pieces]
    table = pa.concat_tables([each.table for each in pieces] or [schema.empty_table()])
    return Scanned(table, sum(p.bytes_read for p in pieces))


def _read(piece: Piece, schema: pa.Schema, reading: Timer) -> Scanned:
    path = piece.file.path
    try:
        with _MeteredFile(path, reading) as source:
            blocks = READERS[path.suffix].read(source, piece, schema.names)
        table = pa.concat_tables([block.cast(schema) for block in blocks] or [schema.empty_table()])
    except OSError as error:
        raise DataError(
            f"cannot read {path} on {socket.gethostname()}: {error.strerror}"
        ) from error
    except pa.ArrowInvalid as error:
        raise DataError(f"cannot read {path}: {error}") from error
    for name, values in zip(schema.names, table.columns, strict=True):
        # The plans rely on this: NOT IN is an anti join only where nothing is NULL.
        if values.null_count:
            raise DataError(f"{path} has an empty or NULL {name}, which TPC-H data never has")
        if values.type == KEY and len(values) and (least := pc.min(values).as_py()) < 0:
            raise DataError(f"{path} has {name} {least}: were its keys written as 32-bit integers?")
    return Scanned(table, source.bytes_read)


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
