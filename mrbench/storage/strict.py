"""Reads every column with no leniency, and names the line or row of the first fault."""

import bisect
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mrbench.errors import DataError
from mrbench.plan.expressions import decoded_table
from mrbench.queries.tpch.schema import CODES, DATE, INPUTS, KEY
from mrbench.storage import parquet, scan, text
from mrbench.storage.canonical import canonical, plainly_typed
from mrbench.storage.dataset import END, Piece, TableFile
from mrbench.storage.dialects import Line
from mrbench.storage.spellings import Fault

_ODD_CODE = r'^[\s"]|[\s"]$|^$'
_MOST_DAYS = 200_000  # from 1970
_COUNTED_UP_TO = 1 << 30  # bytes. Further in, the place is a byte: its line would take too long


class Block(NamedTuple):
    rows: pa.Table
    irregular: bool  # whether it had empty rows, or values that are not plainly spelled


def read(piece: Piece) -> Iterator[Block]:
    file, rows = piece.file, 0
    with scan.opened(file.path) as source:
        if file.dialect:
            yield from (of_text(*block, file) for block in text.blocks(source, piece))
            return
        for table in parquet.read(source, piece, INPUTS[file.table].names, False, verify=True):
            try:
                yield _checked(table, file)
            except Fault:
                at, fault = _first_fault(len(table), partial(_first_rows, table, file))
                row = parquet.first_row(piece) + rows + at + 1
                raise DataError(f"{file.path}, row {row:,}: {fault}") from None
            rows += len(table)


def _first_rows(table: pa.Table, file: TableFile, count: int) -> Block:
    return _checked(table[:count], file)


def _checked(found: pa.Table, file: TableFile) -> Block:
    plain = plainly_typed(decoded_table(found), file)
    return Block(_sound(found if plain is None else plain, file), irregular=plain is None)


def of_text(offset: int, block: bytes, file: TableFile) -> Block:
    """Check a block of lines that starts at this offset in the file."""
    ends = np.append(np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1, len(block))
    lengths = np.diff(ends, prepend=0)
    try:
        if lengths.max() <= text.MAX_LINE:
            return _checked_lines(block, file)
        at, fault = int(np.argmax(lengths > text.MAX_LINE)), text.TOO_LONG
    except Fault:
        at, fault = _first_fault(len(ends), lambda n: _checked_lines(block[: ends[n - 1]], file))
        fault = _plainer_cause(block[ends[at] - lengths[at] : ends[at]], file) or fault
    start = offset + int(ends[at] - lengths[at])
    if start < _COUNTED_UP_TO:
        raise DataError(f"{file.path}, line {text.line_number(file, offset) + at:,}: {fault}")
    raise DataError(f"{file.path}, byte {start:,}: {fault}")


def _plainer_cause(content: bytes, file: TableFile) -> str | None:
    """Say what is wrong with a refused line where a parser's own words would mislead."""
    line = Line(content.rstrip())
    if not line.has_numbers:
        return (
            f"{line.content[:60].decode(errors='replace')!r} is not a row of {file.table}. "
            "Remove it if it is a title, a note or a second header. A header needs TPC-H's "
            f"names, such as {INPUTS[file.table].names[0]}"
        )
    if text.dialect_of(file).quoted and content.count(b'"') % 2:
        return "a quote is not closed. Is there a line break inside it, or is the file cut short?"
    return None


def _checked_lines(lines: bytes, file: TableFile) -> Block:
    schema, rows = INPUTS[file.table], text.without_empty_rows(lines)
    table, irregular = _checked(parse(rows, file), file)
    if not table.equals(canonical(text.parse(lines, file, schema.names), file, schema.names)):
        raise Fault("two parsers read it differently: look for stray quotes or blanks")
    # Every engine passes over a line with nothing on it.
    has_empty_rows = rows != lines and _filled_lines(lines) > len(table)
    return Block(table, irregular or has_empty_rows)


def _filled_lines(lines: bytes) -> int:
    return sum(map(bool, lines.splitlines()))


def _first_fault(count: int, check: Callable[[int], object]) -> tuple[int, str]:
    """`check(n)` looks at the first n items. Libraries seldom say which one they refuse."""

    def cause(at: int) -> str:
        try:
            check(at + 1)
        except Fault as fault:
            return str(fault)
        return ""

    at = bisect.bisect(range(count), False, key=lambda at: bool(cause(at)))
    return at, cause(at)


def parse(lines: bytes, file: TableFile) -> pa.Table:
    """Split lines, among which are no empty rows, into columns of text."""
    dialect, held = text.dialect_of(file), file.held(INPUTS[file.table].names)
    types = dict.fromkeys(file.names, pa.string())
    if not lines:
        return pa.schema(types).empty_table().select(held)
    try:
        table = csv.read_csv(
            pa.BufferReader(lines),
            csv.ReadOptions(column_names=file.names, use_threads=False, block_size=len(lines) + 1),
            csv.ParseOptions(
                delimiter=dialect.separator, quote_char='"' if dialect.quoted else False
            ),
            csv.ConvertOptions(
                column_types=types,
                null_values=["", "\\N", "NULL", "null"],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        raise Fault(_reworded(str(error), file)) from None
    if END in file.names and pc.any(pc.match_substring_regex(table[END], r"\S")).as_py():
        raise Fault(f"more than {len(file.names) - 1} columns")
    if not dialect.quoted and b'"' in lines and (field := text.QUOTED.search(lines)):
        raise Fault(
            f"{field[1][:60]!r} is in quotes, unlike the first rows: quote all text, or none"
        )
    if dialect.quoted and len(table) < _filled_lines(lines):
        raise Fault("a line break inside quotes, so the file could not be split at any line")
    return table.select(held)


def _reworded(message: str, file: TableFile) -> str:
    if found := re.search(r"Expected (\d+) columns, got (\d+)", message):
        expected, got = (int(count) - (END in file.names) for count in found.groups())
        separator = text.dialect_of(file).separator
        wanted = (
            f"{expected} columns, each ended by {separator!r}"
            if END in file.names
            else f"{expected} columns"
        )
        return f"expected {wanted}, and found {got}. Is the file cut short, or another table?"
    cause = re.sub(r"^In CSV column #(\d+)", lambda match: file.names[int(match[1])], message)
    return ascii(re.sub(r"Row #\d+: ", "", cause)[:300])[1:-1].replace("\\'", "'")


def _sound(found: pa.Table, file: TableFile) -> pa.Table:
    schema = INPUTS[file.table]
    table = decoded_table(canonical(found, file, schema.names))
    for name, values in zip(schema.names, table.columns, strict=True):
        try:
            values.validate(full=True)  # text is UTF-8, and decimals fit their digits
        except pa.ArrowInvalid as error:
            raise Fault(f"{name}: {str(error).rpartition('Invalid: ')[2]}") from None
        if values.type == KEY and len(values) and (least := pc.min(values).as_py()) < 0:
            raise Fault(f"{name} is {least}: were the keys written as 32-bit integers?")
        if name in CODES:
            distinct = values.unique()
            if len(odd := distinct.filter(pc.match_substring_regex(distinct, _ODD_CODE))):
                raise Fault(
                    f"{name} is {odd[0].as_py()!r}: empty, or padded or quoted unlike others"
                )
        if values.type == DATE and len(values):
            least, most = pc.min_max(values.cast(pa.int32())).as_py().values()
            if max(-least, most) > _MOST_DAYS:
                raise Fault(f"{name} is centuries away, as if it stood for NULL")
    return table
