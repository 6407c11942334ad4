"""dbgen's pipe-separated text. Polars parses it, at twice the speed of pyarrow."""

import re
from collections.abc import Sequence
from typing import BinaryIO

import polars as pl
import pyarrow as pa
from pyarrow import csv

from mrbench.data.dataset import Piece, TableFile
from mrbench.errors import DataError
from mrbench.schema import TABLES

MAX_LINE = 65_536
_BLOCK = 16 << 20  # parsed at a time, so that a task holds its columns but not its text
_BLANK_LINES = re.compile(rb"(?<=\n)[\r\n]+")


def extent(file: TableFile) -> int:
    """How far splits range: the file's bytes."""
    return file.size


def count_rows(file: TableFile) -> int:
    with file.path.open("rb") as lines:
        return sum(not line.isspace() for line in lines)


def check(file: TableFile) -> None:
    """Parse the first lines strictly: Polars would guess at 01/02/1994, and round 0.055."""
    with file.path.open("rb") as source:
        head = _lines(source, file, 0, min(MAX_LINE, file.size))
    schema = TABLES[file.table]
    try:
        csv.read_csv(
            pa.BufferReader(head),
            csv.ReadOptions(column_names=_names(file, head), use_threads=False),
            csv.ParseOptions(delimiter="|", quote_char=False),
            csv.ConvertOptions(column_types=schema),
        )
    except pa.ArrowInvalid as error:
        raise DataError(f"{file.path} is not dbgen's {file.table} table: {error}") from error


def read(source: BinaryIO, piece: Piece, columns: Sequence[str]) -> list[pa.Table]:
    """The lines that start inside the piece."""
    tables = []
    for start in range(piece.start, piece.stop, _BLOCK):
        block = _lines(source, piece.file, start, min(start + _BLOCK, piece.stop))
        if not block:
            continue
        try:
            tables.append(_parse(block, piece.file, columns))
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise DataError(f"{piece.file.path}, after byte {start}: {cause}") from None
    return tables


def _lines(source: BinaryIO, file: TableFile, start: int, stop: int) -> bytes:
    first, last = _line_start(source, file, start), _line_start(source, file, stop)
    source.seek(first)
    return source.read(last - first).lstrip(b"\r\n")


def _line_start(source: BinaryIO, file: TableFile, offset: int) -> int:
    """Where the first line at or after the offset starts."""
    if offset == 0:
        return 0
    source.seek(offset - 1)
    if len(source.readline(MAX_LINE + 1)) > MAX_LINE:
        raise DataError(f"{file.path} has a line of over {MAX_LINE:,} bytes at byte {offset}")
    return source.tell()


def _names(file: TableFile, block: bytes) -> list[str]:
    """Most builds of dbgen end each line with a pipe, which reads as one more column."""
    names: list[str] = TABLES[file.table].names
    line = block[:MAX_LINE].split(b"\n", 1)[0].rstrip(b"\r")
    trailing_pipe = line.count(b"|") == len(names) and line.endswith(b"|")
    return [*names, "end"] if trailing_pipe else names


def _parse(block: bytes, file: TableFile, columns: Sequence[str]) -> pa.Table:
    types = pl.Schema(TABLES[file.table])
    schema = {name: types.get(name, pl.String()) for name in _names(file, block)}
    lines = pl.scan_csv(block, separator="|", has_header=False, quote_char=None, schema=schema)
    table = lines.select(columns).collect().to_arrow()
    # A blank line parses as NULLs. Looking for them only then keeps the usual case fast.
    if table.column(0).null_count and _BLANK_LINES.search(block):
        return _parse(_BLANK_LINES.sub(b"", block), file, columns)
    return table
