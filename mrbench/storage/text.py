"""dbgen's pipe-separated text, and CSV. Polars parses it, at twice the speed of pyarrow."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

import polars as pl
import pyarrow as pa

from mrbench.errors import DataError
from mrbench.queries.tpch.schema import INPUTS
from mrbench.storage.dataset import Dialect, Piece, TableFile
from mrbench.storage.spellings import Fault

MAX_LINE = 65_536
TOO_LONG = f"a line of over {MAX_LINE:,} bytes"
QUOTED = re.compile(rb'(?m)(?:^|\|)("[^|\n]*")(?=\||\r?$)')  # a whole field, between pipes
#: A line of only blanks, separators and empty quotes, or the count that psql and sqlcmd end with.
EMPTY_ROW = re.compile(rb'(?:[ \t\r|,;]|"[ \t]*")*+|\(\d+ rows?(?: affected)?\)\r?')

_BLOCK = 16 << 20  # parsed at a time, so that a task holds its columns but not its text
_EMPTY_ROWS = re.compile(rb"\n(?:%b)(?=\n)" % EMPTY_ROW.pattern)

Types = dict[str, pl.DataType]


def count_rows(file: TableFile) -> int:
    with file.path.open("rb") as source:
        texts = (text for _, text in blocks(source, Piece(file, 0, file.extent)))
        return sum(without_empty_rows(text).count(b"\n") for text in texts)


def without_empty_rows(lines: bytes) -> bytes:
    """Return the other lines, each with a line end."""
    return _EMPTY_ROWS.sub(b"", b"\n%b\n" % lines)[1:]


def read(source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool) -> Iterator[pa.Table]:
    for offset, block in blocks(source, piece):
        try:
            yield parse(block, piece.file, columns)
        except Fault as fault:
            raise DataError(f"{piece.file.path}, after byte {offset:,}: {fault}") from None


def blocks(source: BinaryIO, piece: Piece, size: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that start inside the piece, some at a time, with the offset of the first.

    They end in LF or CRLF, whatever the file's own line ends are.
    """
    file, size = piece.file, size or _BLOCK
    dialect = dialect_of(file)
    whole = _streamed(source, file, size) if dialect.compression else _sought(source, piece, size)
    for offset, block in whole:
        if lines := block.lstrip(b"\r\n"):
            start = offset + len(block) - len(lines)
            yield (
                start,
                lines if dialect.newline == b"\n" else lines.replace(dialect.newline, b"\n"),
            )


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
    with decompressed(raw, file, dialect_of(file).compression) as source:
        offset = len(source.read(dialect_of(file).start))
        while block := source.read(size):
            block += _rest_of_line(source, file, offset + len(block))
            yield offset, block
            offset += len(block)


def _rest_of_line(source: BinaryIO, file: TableFile, offset: int) -> bytes:
    if dialect_of(file).newline == b"\r":
        rest = _up_to_return(source)
    else:
        rest = source.readline(MAX_LINE + 1)
    if len(rest) > MAX_LINE:
        raise DataError(f"{file.path}, byte {offset:,}: {TOO_LONG}")
    return rest


def _up_to_return(source: BinaryIO) -> bytes:
    """Do as `readline` does, for lines that end in CR. It runs once for each block."""
    line = bytearray()
    while len(line) <= MAX_LINE and not line.endswith(b"\r") and (byte := source.read(1)):
        line += byte
    return bytes(line)


@contextmanager
def decompressed(raw: BinaryIO, file: TableFile, compression: str | None) -> Iterator[BinaryIO]:
    try:
        yield io.BufferedReader(pa.input_stream(raw, compression)) if compression else raw
    except OSError as error:
        raise DataError(f"cannot read {file.path}: {error.strerror or error}") from None


def line_number(file: TableFile, offset: int) -> int:
    lines, line_end = 1, dialect_of(file).newline[-1:]
    with (
        file.path.open("rb") as raw,
        decompressed(raw, file, dialect_of(file).compression) as text,
    ):
        for start in range(0, offset, _BLOCK):
            lines += text.read(min(_BLOCK, offset - start)).count(line_end)
    return lines


def dialect_of(file: TableFile) -> Dialect:
    assert file.dialect
    return file.dialect


def parse(block: bytes, file: TableFile, columns: Sequence[str]) -> pa.Table:
    """Parse fast, and leniently: this skips other columns, guesses at 01/02/1994 and rounds 0.055.

    Empty rows and unusual spellings are looked for only after a failure, so they cost a clean file
    nothing.
    """
    types = pl.Schema(INPUTS[file.table])
    wanted = {name: types[name] for name in file.held(columns)}
    if all(kind == pl.String for kind in wanted.values()):  # which blanks would pass for
        wanted[file.row_marker] = types[file.row_marker]
    with suppress(Fault):
        table = _parsed(block, file, wanted)
        if not any(values.null_count for values in table.columns):
            return table
    rows = without_empty_rows(block)
    return _parsed(rows, file, wanted) if rows else INPUTS[file.table].empty_table()


def _parsed(lines: bytes, file: TableFile, wanted: Types) -> pa.Table:
    with suppress(Fault):
        return _collected(_scanned(lines, file, wanted).select(list(wanted)))
    values = [_from_text(pl.col(name), kind) for name, kind in wanted.items()]
    return _collected(_scanned(lines, file, {}).select(values))


def _from_text(text: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Read whatever `spellings` accepts, without its checks."""
    if kind == pl.String:
        return text
    text = text.str.strip_chars()
    if kind == pl.Date:
        return text.str.head(10).str.replace_all("/", "-", literal=True).str.to_date("%Y-%m-%d")
    if kind.is_integer():
        return text.cast(pl.Decimal(38, 0)).cast(kind)
    return text.str.replace(",", ".", literal=True).cast(kind)


def _scanned(lines: bytes, file: TableFile, types: Types) -> pl.LazyFrame:
    """Columns that have no type here are text."""
    dialect = dialect_of(file)
    return pl.scan_csv(
        lines,
        separator=dialect.separator,
        has_header=False,
        quote_char='"' if dialect.quoted else None,
        schema={name: types.get(name, pl.String()) for name in file.names},
    )


def _collected(rows: pl.LazyFrame) -> pa.Table:
    try:
        return rows.collect().to_arrow()
    except pl.exceptions.PolarsError as error:
        raise Fault(str(error).splitlines()[0]) from None
