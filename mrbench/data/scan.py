"""Divides files among map tasks, and reads one task's share in the schema's types."""

import io
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.data import parquet, text
from mrbench.data.dataset import Split, TableFile
from mrbench.errors import DataError
from mrbench.schema import KEY, TABLES

READERS = {".tbl": text, ".parquet": parquet}


def splits(file: TableFile, count: int) -> list[Split]:
    """Exactly `count` splits of text. Of Parquet, no more than it has row groups."""
    reader = READERS[file.path.suffix]
    extent = reader.extent(file)
    count = min(count, extent) if reader is parquet else count
    bounds = [extent * each // count for each in range(count + 1)]
    return [Split(file, start, stop) for start, stop in pairwise(bounds)]


@dataclass(frozen=True)
class Scanned:
    table: pa.Table
    bytes_read: int
    read_s: float  # waiting for the file system, as against parsing


def read(split: Split, columns: Sequence[str]) -> Scanned:
    path = split.file.path
    schema = pa.schema(TABLES[split.file.table].field(name) for name in columns)
    try:
        with _MeteredFile(io.FileIO(path)) as source:
            pieces = READERS[path.suffix].read(source, split, columns)
        table = pa.concat_tables([piece.cast(schema) for piece in pieces] or [schema.empty_table()])
    except (OSError, pa.ArrowInvalid) as error:
        raise DataError(f"cannot read {path}: {error}") from error
    for name, values in zip(columns, table.columns, strict=True):
        # The plans rely on this: NOT IN is an anti join only where nothing is NULL.
        if values.null_count:
            raise DataError(f"{path} has an empty or NULL {name}, which TPC-H data never has")
        if values.type == KEY and len(values) and (least := pc.min(values).as_py()) < 0:
            raise DataError(f"{path} has {name} {least}: were its keys written as 32-bit integers?")
    return Scanned(table, source.bytes_read, source.seconds)


class _MeteredFile(io.BufferedReader):
    bytes_read = 0
    seconds = 0.0

    def read(self, size: int | None = -1, /) -> bytes:
        start = time.perf_counter()
        data = super().read(size)
        self.seconds += time.perf_counter() - start
        self.bytes_read += len(data)
        return data
