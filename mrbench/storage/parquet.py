"""Parquet files, which split only between row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.errors import DataError
from mrbench.queries.tpch.schema import FEW_VALUES
from mrbench.storage.dataset import Piece, TableFile
from mrbench.storage.names import recognised

_BATCH = 1 << 18  # rows
_SAMPLE = 1_000


def described(file: TableFile) -> TableFile:
    with _opened(file) as parquet:
        groups = parquet.num_row_groups if parquet.metadata.num_rows else 0
        headings = tuple(parquet.schema_arrow.names)
    names = recognised(file.table, headings)
    return replace(file, extent=groups, names=names, headings=() if names == headings else headings)


def count_rows(file: TableFile) -> int:
    with _opened(file) as parquet:
        return int(parquet.metadata.num_rows)


def types_of(file: TableFile) -> pa.Table:
    """A table with no rows."""
    with _opened(file) as parquet:
        return parquet.schema_arrow.empty_table().rename_columns(file.names)


def sample(file: TableFile, columns: Sequence[str]) -> pa.Table:
    with _opened(file, buffer_size=1 << 16) as parquet:
        batches = parquet.iter_batches(_SAMPLE, columns=file.spelled(columns), use_threads=False)
        return _table(next(batches), file)


def read(
    source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool, verify: bool = False
) -> Iterator[pa.Table]:
    """With `coded`, columns with few values come as dictionaries, which is ten times as fast."""
    file, groups = piece.file, range(piece.start, piece.stop)
    few = file.spelled([name for name in columns if coded and name in FEW_VALUES])
    with _opened(file, source, read_dictionary=few, page_checksum_verification=verify) as parquet:
        batches = parquet.iter_batches(_BATCH, groups, file.spelled(columns), use_threads=False)
        yield from (_table(batch, file) for batch in batches)


def _table(batch: pa.RecordBatch, file: TableFile) -> pa.Table:
    """Give the columns TPC-H's names."""
    table = pa.Table.from_batches([batch])
    if not file.headings or not table.num_columns:
        return table
    return table.rename_columns([file.names[file.headings.index(n)] for n in table.column_names])


def first_row(piece: Piece) -> int:
    with _opened(piece.file) as parquet:
        return sum(parquet.metadata.row_group(at).num_rows for at in range(piece.start))


@contextmanager
def _opened(
    file: TableFile, source: BinaryIO | None = None, **options: Any
) -> Iterator[pq.ParquetFile]:
    try:
        # Pre-buffering would read on Arrow's own threads, outside the worker's one slot.
        with pq.ParquetFile(source or file.path, pre_buffer=False, **options) as parquet:
            yield parquet
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"cannot read {file.path} as Parquet: {cause}") from None
