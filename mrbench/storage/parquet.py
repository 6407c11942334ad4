"""Parquet files, which split only between row groups."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.errors import DataError
from mrbench.storage.faults import Fault, first_fault
from mrbench.storage.ranges import Range
from mrbench.storage.source import opened
from mrbench.storage.table import Piece, TableFile

T = TypeVar("T")

_BATCH = 1 << 18  # rows
_SAMPLE = 1_000  # rows
_SAMPLE_BUFFER = 1 << 16  # bytes
_TRAILER = 8  # bytes after the footer
_FIRST_READ = 1 << 16  # bytes from a file's end, in which pyarrow looks for the footer


class Footer(NamedTuple):
    """What a Parquet file says of itself."""

    columns: pa.Schema
    rows: int
    #: How many row groups it has, or 0 if they hold no rows.
    extent: int


def is_parquet(file: TableFile) -> bool:
    """Say whether a file starts like Parquet, or is named so."""
    with opened(file) as source:
        return source.read(4) == b"PAR1" or file.path.suffix.lower() == ".parquet"


def footer(file: TableFile) -> Footer:
    with opened(file) as source, _parsed(source, file) as parquet:
        rows = parquet.metadata.num_rows
        return Footer(parquet.schema_arrow, rows, parquet.num_row_groups if rows else 0)


def byte_ranges(piece: Piece) -> list[Range]:
    """Return the bytes that a reader of these row groups needs: theirs, and the footer."""
    size = piece.file.size
    with opened(piece.file) as source, _parsed(source, piece.file) as parquet:
        metadata = parquet.metadata
    footer_size = max(metadata.serialized_size + _TRAILER, _FIRST_READ)
    found = [(max(0, size - footer_size), size)]
    for group in map(metadata.row_group, range(piece.start, piece.stop)):
        chunks = [group.column(at) for at in range(group.num_columns)]
        starts = [each.dictionary_page_offset or each.data_page_offset for each in chunks]
        stops = (at + each.total_compressed_size for at, each in zip(starts, chunks, strict=True))
        found.append((min(starts), max(stops)))
    return found


def sample(file: TableFile, columns: Sequence[str]) -> pa.Table:
    """Return the first rows, without reading the rest of their row group."""
    with opened(file) as source, _parsed(source, file, buffer_size=_SAMPLE_BUFFER) as parquet:
        batches = parquet.iter_batches(_SAMPLE, columns=file.spelled(columns), use_threads=False)
        return _renamed(next(batches), file)


def read(
    source: BinaryIO,
    piece: Piece,
    columns: Sequence[str],
    coded: Sequence[str] = (),
    verify: bool = False,
) -> Iterator[pa.Table]:
    """Yield a piece's rows in the file's own types, with the `coded` columns as dictionaries.

    For text with few values, that is ten times as fast.
    """
    file = piece.file
    groups = range(piece.start, piece.stop)
    rows = min(file.rows_per_split or _BATCH, _BATCH)
    # Without a buffer, each column of a row group is read whole.
    buffer_size = _SAMPLE_BUFFER if file.rows_per_split else 0
    with _parsed(source, file, file.spelled(coded), verify, buffer_size) as parquet:
        # A dictionary ends with its row group, so a batch across two would be cut in two.
        for some in ([group] for group in groups) if coded else [groups]:
            batches = parquet.iter_batches(rows, some, file.spelled(columns), use_threads=False)
            yield from (_renamed(batch, file) for batch in batches)


def checked(piece: Piece, columns: Sequence[str], check: Callable[[pa.Table], T]) -> Iterator[T]:
    """Yield what a check makes of each batch of rows. Name the row at which it raises a Fault."""

    def check_batch(batch: pa.Table, rows_before: int) -> T:
        try:
            return check(batch)
        except Fault:
            at, cause = first_fault(len(batch), lambda count: check(batch[:count]))
            row = _first_row(piece) + rows_before + at + 1
            raise DataError(f"{piece.file.url}, row {row:,}: {cause}") from None

    rows = 0
    with opened(piece.file) as source:
        for batch in read(source, piece, columns, verify=True):
            yield check_batch(batch, rows)
            rows += len(batch)


def _renamed(batch: pa.RecordBatch, file: TableFile) -> pa.Table:
    """Give the columns the schema's names."""
    table = pa.Table.from_batches([batch])
    if not file.headings or not table.num_columns:
        return table
    return table.rename_columns([file.names[file.headings.index(n)] for n in table.column_names])


def _first_row(piece: Piece) -> int:
    with opened(piece.file) as source, _parsed(source, piece.file) as parquet:
        return sum(parquet.metadata.row_group(at).num_rows for at in range(piece.start))


@contextmanager
def _parsed(
    source: BinaryIO,
    file: TableFile,
    dictionaries: Sequence[str] = (),
    verify: bool = False,
    buffer_size: int = 0,
) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            source,
            # Pre-buffering would read on Arrow's own threads, outside the worker's one slot.
            pre_buffer=False,
            read_dictionary=dictionaries,
            page_checksum_verification=verify,
            buffer_size=buffer_size,
        ) as parquet:
            yield parquet
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"cannot read {file.url} as Parquet: {cause}") from None
