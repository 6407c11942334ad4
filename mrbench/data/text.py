"""dbgen's pipe-separated text, and CSV. Polars parses it, at twice the speed of pyarrow."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import polars as pl
import pyarrow as pa

from mrbench.data.canonical import Fault
from mrbench.data.dataset import END, Dialect, Piece, TableFile
from mrbench.errors import DataError
from mrbench.schema import INPUTS

MAX_LINE = 65_536
TOO_LONG = f"a line of over {MAX_LINE:,} bytes"
QUOTED = re.compile(rb'(?m)(?:^|\|)("[^|\n]*")(?=\||\r?$)')  # a whole field, between pipes

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}  # by their first bytes
_BLOCK = 16 << 20  # parsed at a time, so that a task holds its columns but not its text
_BLANK_LINES = re.compile(rb"(?<=\n)[\r\n]+")
_FIRST_LINES = re.compile(rb"(?:%b)?[\r\n]*(.*\n?)[\r\n]*(.*)" % codecs.BOM_UTF8)


def described(file: TableFile) -> TableFile:
    """Its first lines say how it is written, since a `.csv` may well hold pipes."""
    with file.path.open("rb") as raw:
        compression = _COMPRESSIONS.get(raw.peek(2)[:2])
        with _decompressed(raw, file, compression) as source:
            head = source.read(2 * MAX_LINE + 3)
    lines = _FIRST_LINES.match(head)
    assert lines  # every part of it is optional
    if max(map(len, lines.groups())) > MAX_LINE:
        raise DataError(f"{file.path} starts with {TOO_LONG}")
    if b"\0" in lines[1]:
        raise DataError(f"{file.path} is neither Parquet nor text in UTF-8, plain, gzip or zstd")
    first, second = (line.decode(errors="replace").rstrip("\r\n") for line in lines.groups())
    separator = "|" if "|" in first else max(",;\t", key=first.count)
    quoted = separator != "|" or any(map(QUOTED.search, lines.groups()))

    def fields(line: str) -> list[str]:
        quote = '"' if quoted else None
        return next(csv.reader([line.replace("\r", " ")], delimiter=separator, quotechar=quote))

    ours = INPUTS[file.table].names
    headings = [field.strip().lower() for field in fields(first)]
    if header := bool(set(headings) & set(ours)):
        headings = headings if headings[-1] else headings[:-1]
        names = [name if name in ours else f"({at})" for at, name in enumerate(headings)]
    else:  # a writer may leave out the columns that it names its folders by, or keep them
        kept = sum(map(bool, headings)) >= len(ours)
        names = [name for name in ours if kept or name not in dict(file.constants)]
    row = fields(second if header else first)
    names += [END] * (len(row) == len(names) + 1 and not row[-1])
    start = lines.start(1 + header)
    dialect = Dialect(separator, quoted, head.count(b"\n", 0, start) * header, start, compression)
    extent = (1 if compression else file.size) if row else 0
    return replace(file, extent=extent, names=tuple(names), dialect=dialect)


def count_rows(file: TableFile) -> int:
    with file.path.open("rb") as source:
        texts = (text for _, text in blocks(source, Piece(file, 0, file.extent)))
        return sum(len(_BLANK_LINES.sub(b"", text).splitlines()) for text in texts)


def read(source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool) -> Iterator[pa.Table]:
    for offset, block in blocks(source, piece):
        try:
            yield parse(block, piece.file, columns)
        except Fault as fault:
            raise DataError(f"{piece.file.path}, after byte {offset:,}: {fault}") from None


def blocks(source: BinaryIO, piece: Piece, size: int = 0) -> Iterator[tuple[int, bytes]]:
    """The lines that start inside the piece, some at a time, with the offset of the first."""
    file, size = piece.file, size or _BLOCK
    dialect = dialect_of(file)
    whole = _streamed(source, file, size) if dialect.compression else _sought(source, piece, size)
    for offset, block in whole:
        if lines := block.lstrip(b"\r\n"):
            yield offset + len(block) - len(lines), lines


def _sought(source: BinaryIO, piece: Piece, size: int) -> Iterator[tuple[int, bytes]]:
    def line_start(offset: int) -> int:
        """Of the first line at or after the offset."""
        if offset <= (first_row := dialect_of(piece.file).start):
            return first_row
        source.seek(offset - 1)
        return offset - 1 + len(_rest_of_line(source, piece.file, offset))

    for start in range(piece.start, piece.stop, size):
        first, last = line_start(start), line_start(min(start + size, piece.stop))
        source.seek(first)
        yield first, source.read(last - first)


def _streamed(raw: BinaryIO, file: TableFile, size: int) -> Iterator[tuple[int, bytes]]:
    with _decompressed(raw, file, dialect_of(file).compression) as source:
        offset = len(source.read(dialect_of(file).start))
        while block := source.read(size):
            block += _rest_of_line(source, file, offset + len(block))
            yield offset, block
            offset += len(block)


def _rest_of_line(source: BinaryIO, file: TableFile, offset: int) -> bytes:
    if len(rest := source.readline(MAX_LINE + 1)) > MAX_LINE:
        raise DataError(f"{file.path}, byte {offset:,}: {TOO_LONG}")
    return rest


@contextmanager
def _decompressed(raw: BinaryIO, file: TableFile, compression: str | None) -> Iterator[BinaryIO]:
    try:
        yield io.BufferedReader(pa.input_stream(raw, compression)) if compression else raw
    except OSError as error:
        raise DataError(f"cannot read {file.path}: {error.strerror or error}") from None


def line_number(file: TableFile, offset: int) -> int:
    lines = 1
    with (
        file.path.open("rb") as raw,
        _decompressed(raw, file, dialect_of(file).compression) as text,
    ):
        for start in range(0, offset, _BLOCK):
            lines += text.read(min(_BLOCK, offset - start)).count(b"\n")
    return lines


def dialect_of(file: TableFile) -> Dialect:
    assert file.dialect
    return file.dialect


def parse(block: bytes, file: TableFile, columns: Sequence[str]) -> pa.Table:
    """Fast, and lenient: it skips the other columns, guesses at 01/02/1994 and rounds 0.055."""
    types, dialect = pl.Schema(INPUTS[file.table]), dialect_of(file)
    lines = pl.scan_csv(
        block,
        separator=dialect.separator,
        has_header=False,
        quote_char='"' if dialect.quoted else None,
        schema={name: types.get(name, pl.String()) for name in file.names},
    )
    try:
        # Any column will do to count the rows, where folders give all that is asked for.
        wanted = file.spelled(columns) or file.spelled(types.names())[:1]
        table = lines.select(wanted).collect().to_arrow()
    except pl.exceptions.PolarsError as error:
        raise Fault(str(error).splitlines()[0]) from None
    # A blank line parses as NULLs. Looking for them only then keeps the usual case fast.
    if table.column(0).null_count and _BLANK_LINES.search(block):
        return parse(_BLANK_LINES.sub(b"", block), file, columns)
    return table
