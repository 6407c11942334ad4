"""Parquet files, which split only between row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.data.dataset import Piece, TableFile
from mrbench.errors import DataError
from mrbench.schema import TABLES

# A column may have any type of the schema's family, since those casts cannot change a value.
_FAMILIES = (
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_date,
    lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()),
)


def extent(file: TableFile) -> int:
    """How far splits range: the file's row groups."""
    with _opened(file) as parquet:
        return int(parquet.num_row_groups)


def count_rows(file: TableFile) -> int:
    with _opened(file) as parquet:
        return int(parquet.metadata.num_rows)


def check(file: TableFile) -> None:
    with _opened(file) as parquet:
        found, rows = parquet.schema_arrow, parquet.metadata.num_rows
    if not rows:
        raise DataError(f"{file.path} has no rows")
    for wanted in TABLES[file.table]:
        if wanted.name not in found.names:
            raise DataError(f"{file.path} has no column {wanted.name}")
        kind = found.field(wanted.name).type
        if not any(family(kind) and family(wanted.type) for family in _FAMILIES):
            raise DataError(f"{file.path} stores {wanted.name} as {kind}: it must be {wanted.type}")


def read(source: BinaryIO, piece: Piece, columns: Sequence[str]) -> list[pa.Table]:
    with _opened(piece.file, source) as parquet:
        return [parquet.read_row_groups(range(piece.start, piece.stop), columns, use_threads=False)]


@contextmanager
def _opened(file: TableFile, source: BinaryIO | None = None) -> Iterator[pq.ParquetFile]:
    try:
        # Pre-buffering would read on Arrow's own threads, outside the worker's one slot.
        with pq.ParquetFile(source or file.path, pre_buffer=False) as parquet:
            yield parquet
    except (OSError, pa.ArrowInvalid) as error:
        raise DataError(f"cannot read {file.path} as Parquet: {error}") from error
