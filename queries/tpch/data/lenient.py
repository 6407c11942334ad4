"""Parses dbgen's text and CSV for timed scans: with Polars, at twice the speed of pyarrow."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

import polars as pl
import pyarrow as pa

from mrbench.errors import DataError
from mrbench.queries.tpch.schema import KEY
from mrbench.storage import parser_pool, text
from mrbench.storage.faults import Fault
from mrbench.storage.table import Piece, TableFile

_EMPTY_ROWS = re.compile(rb"\n(?:%b)(?=\n)" % text.EMPTY_ROW.pattern)

Types = dict[str, pl.DataType]


def read(source: BinaryIO, piece: Piece, columns: Sequence[str]) -> Iterator[pa.Table]:
    for offset, block in text.blocks(source, piece):
        try:
            yield parse(block, piece.file, columns)
        except Fault as fault:
            raise DataError(f"{piece.file.url}, after byte {offset:,}: {fault}") from None


def without_empty_rows(lines: bytes) -> bytes:
    """Return the other lines, each with a line end."""
    return _EMPTY_ROWS.sub(b"", b"\n%b\n" % lines)[1:]


def row_marker(file: TableFile) -> pa.Field:
    """Return a column that tells rows from other lines: a key, if the file holds one."""
    held = [field for field in file.columns if field.name in file.names]
    return next((field for field in held if field.type == KEY), held[0])


def parse(block: bytes, file: TableFile, columns: Sequence[str]) -> pa.Table:
    """Parse fast, and leniently: this skips other columns, guesses at 01/02/1994 and rounds 0.055.

    Empty rows and unusual spellings are looked for only after a failure, so they cost a clean file
    nothing.
    """
    types = pl.Schema(file.columns)
    wanted = {name: types[name] for name in file.held(columns)}
    if all(kind == pl.String for kind in wanted.values()):  # which blanks would pass for
        marker = row_marker(file).name
        wanted[marker] = types[marker]
    with suppress(Fault):
        table = _parsed(block, file, wanted)
        if not any(values.null_count for values in table.columns):
            return table
    rows = without_empty_rows(block)
    return _parsed(rows, file, wanted) if rows else file.columns.empty_table()


def _parsed(lines: bytes, file: TableFile, wanted: Types) -> pa.Table:
    with suppress(Fault):
        return _collected(_scanned(lines, file, wanted).select(list(wanted)))
    values = [_from_text(pl.col(name), kind) for name, kind in wanted.items()]
    return _collected(_scanned(lines, file, {}).select(values))


def _from_text(spelled: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Read whatever `canonical` accepts, without its checks."""
    if kind == pl.String:
        return spelled
    spelled = spelled.str.strip_chars()
    if kind == pl.Date:
        return spelled.str.head(10).str.replace_all("/", "-", literal=True).str.to_date("%Y-%m-%d")
    if kind.is_integer():
        return spelled.cast(pl.Decimal(38, 0)).cast(kind)
    return spelled.str.replace(",", ".", literal=True).cast(kind)


def _scanned(lines: bytes, file: TableFile, types: Types) -> pl.LazyFrame:
    """Scan lines, taking the columns that have no type here as text."""
    dialect = text.dialect_of(file)
    return pl.scan_csv(
        lines,
        separator=dialect.separator,
        has_header=False,
        quote_char='"' if dialect.quoted else None,
        schema={name: types.get(name, pl.String()) for name in file.names},
    )


def _collected(rows: pl.LazyFrame) -> pa.Table:
    try:
        with parser_pool.using(pl.thread_pool_size()):
            # Arrow copies text out of views faster than Polars does.
            return rows.collect().to_arrow(compat_level=pl.CompatLevel.newest())
    except pl.exceptions.PolarsError as error:
        raise Fault(str(error).splitlines()[0]) from None
