"""Reads every column with no leniency, and names the line or row of the first fault."""

import bisect
import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mrbench.data import parquet, scan, text
from mrbench.data.canonical import Fault, canonical
from mrbench.data.dataset import END, Piece, TableFile
from mrbench.errors import DataError
from mrbench.plan.expressions import decoded_table
from mrbench.schema import CODES, DATE, INPUTS, KEY

_ODD_CODE = r'^[\s"]|[\s"]$|^$'
_MOST_DAYS = 200_000  # from 1970
_COUNTED_UP_TO = 1 << 30  # bytes. Further in, the place is a byte: its line would take too long


def read(piece: Piece) -> Iterator[pa.Table]:
    file, rows = piece.file, 0
    with scan.opened(file.path) as source:
        if file.dialect:
            yield from (of_text(*block, file) for block in text.blocks(source, piece))
            return
        for table in parquet.read(source, piece, INPUTS[file.table].names, False, verify=True):
            try:
                yield _sound(table, file)
            except Fault:
                at, fault = _first_fault(len(table), partial(_first_rows, table, file))
                row = parquet.first_row(piece) + rows + at + 1
                raise DataError(f"{file.path}, row {row:,}: {fault}") from None
            rows += len(table)


def _first_rows(table: pa.Table, file: TableFile, count: int) -> pa.Table:
    return _sound(table[:count], file)


def of_text(offset: int, block: bytes, file: TableFile, raw: bool = False) -> pa.Table:
    """With `raw`, as it was parsed: before any padding is taken off."""

    def checked(lines: bytes) -> pa.Table:
        parsed = _parse(lines, file)
        table, names = _sound(parsed, file), INPUTS[file.table].names
        if not table.equals(canonical(text.parse(lines, file, names), file, names)):
            raise Fault("two parsers read it differently: look for stray quotes or blanks")
        return parsed if raw else table

    ends = np.append(np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1, len(block))
    lengths = np.diff(ends, prepend=0)
    try:
        if lengths.max() <= text.MAX_LINE:
            return checked(block)
        at, fault = int(np.argmax(lengths > text.MAX_LINE)), text.TOO_LONG
    except Fault:
        at, fault = _first_fault(len(ends), lambda count: checked(block[: ends[count - 1]]))
    start = offset + int(ends[at] - lengths[at])
    place = (
        f"line {text.line_number(file, start):,}" if start < _COUNTED_UP_TO else f"byte {start:,}"
    )
    raise DataError(f"{file.path}, {place}: {fault}")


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


def _parse(lines: bytes, file: TableFile) -> pa.Table:
    dialect, schema = text.dialect_of(file), INPUTS[file.table]
    types = {
        name: schema.field(name).type if name in schema.names else pa.string()
        for name in file.names
    }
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
    if END in file.names and table[END].null_count < len(table):
        raise Fault(f"more than {len(file.names) - 1} columns")
    if not dialect.quoted and b'"' in lines and (field := text.QUOTED.search(lines)):
        raise Fault(
            f"{field[1][:60]!r} is in quotes, unlike the first rows: quote all text, or none"
        )
    if dialect.quoted and len(table) < sum(map(bool, lines.splitlines())):
        raise Fault("a line break inside quotes, so the file could not be split at any line")
    return table.select(file.spelled(schema.names))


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
    cause = ascii(re.sub(r"Row #\d+: ", "", cause)[:300])[1:-1].replace("\\'", "'")
    hints = {"date32": ". Write dates as 1995-03-15", "decimal": ". Write at most two decimals"}
    return cause + next((hint for kind, hint in hints.items() if kind in cause.lower()), "")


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
