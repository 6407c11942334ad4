"""Reads every value of a piece of a user's file, and notes what decides its columns' types."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
from pyarrow import types

from mrbench.errors import DataError
from mrbench.queries.own import csv_files, line_files, values
from mrbench.queries.own.layout import syntax_of
from mrbench.queries.own.spellings import Spelling, inferred_type, spellings_in
from mrbench.storage import numbers, parquet, text
from mrbench.storage.faults import Fault, in_column
from mrbench.storage.head import Head
from mrbench.storage.source import opened
from mrbench.storage.table import Piece, TableFile

#: The types that plans declare for a table's columns.
Declared = Mapping[str, pa.DataType]

_NOT_UTF8 = (
    "not UTF-8. Convert the file, as with `iconv -f windows-1252 -t utf-8`, or drop stray bytes "
    "with `iconv -c -f utf-8 -t utf-8`"
)
_LONGEST_EXAMPLE = 60  # characters


class LineBreakInQuotes(Exception):
    """A file of CSV has a line that is not a whole row, so it must be read from its start."""


@dataclass
class Column:
    """What has been seen of one column."""

    #: Of values in text: an example of each spelling.
    spellings: dict[Spelling, str] = field(default_factory=dict)
    #: Of values that have a type in the file: a file with each.
    stored: dict[pa.DataType, str] = field(default_factory=dict)
    untidy: bool = False


@dataclass
class Findings:
    """What has been seen of some of a table's rows. Those of any parts add up to the whole's."""

    rows: int = 0
    columns: dict[str, Column] = field(default_factory=dict)
    has_empty_rows: bool = False

    def add(self, later: "Findings") -> None:
        self.rows += later.rows
        self.has_empty_rows |= later.has_empty_rows
        for name, seen in later.columns.items():
            column = self.columns.setdefault(name, Column())
            column.spellings |= seen.spellings
            column.stored |= seen.stored
            column.untidy |= seen.untidy


def described(file: TableFile) -> TableFile:
    """Return a file with what its header or footer says. Its extent is 0 if it has no rows."""
    syntax = syntax_of(file.path)
    if syntax == "parquet" or parquet.is_parquet(file):
        footer = parquet.footer(file)
        csv_files.require_distinct(footer.columns.names, file.url)
        return replace(
            file,
            dialect=None,
            extent=footer.extent,
            names=tuple(footer.columns.names),
            types_digest=zlib.crc32(str(footer.columns.types).encode()),
        )
    head = Head.of(replace(file, extent=file.size))
    first_line = head.content.partition(head.dialect.newline[-1:])[0]
    if len(first_line) <= file.definition.longest_line and not _is_utf8(first_line):
        raise DataError(f"{file.url}, line 1: {_NOT_UTF8}")
    return csv_files.described(head) if syntax == "csv" else line_files.described(head, syntax)


def survey(piece: Piece, declared: Declared) -> Iterator[Findings]:
    """Yield the findings of each block, or raise a DataError that names the first fault's place."""
    file = piece.file
    if not file.dialect:
        yield from parquet.checked(piece, file.names, partial(of_parquet, file, declared))
        return
    with opened(file) as source:
        for offset, block in csv_files.blocks(source, piece):
            yield of_text(file, declared, offset, block)


def of_folders(file: TableFile, declared: Declared) -> Findings:
    """Return the findings of the values that the names of a file's folders give."""
    found = Findings()
    for name, value in file.constants:
        try:
            one_value = pa.chunked_array([[value or None]], pa.string())
            found.columns[name] = _of_text_column(file, name, one_value, declared)
        except Fault as fault:
            raise DataError(f"{file.url}: {fault}") from None
    return found


def of_parquet(file: TableFile, declared: Declared, rows: pa.Table) -> Findings:
    found = Findings(len(rows))
    for name, stored in zip(rows.column_names, rows.columns, strict=True):
        kind = values.plain_type(stored.type)
        with in_column(name):
            stored.validate(full=True)
        if name in declared and kind == pa.string():
            found.columns[name] = _of_text_column(file, name, stored.cast(kind), declared)
        else:
            with in_column(name):
                values.converted(stored, declared.get(name, kind), untidy=True)
            found.columns[name] = Column(stored={kind: file.url})
    return found


def of_text(file: TableFile, declared: Declared, offset: int, block: bytes) -> Findings:
    """Return the findings of a block of whole rows that starts at this offset in the file."""
    dialect = text.dialect_of(file)
    is_split_at_lines = dialect.syntax == "csv" and not dialect.multiline
    if is_split_at_lines and len(csv_files.whole_rows(block, file)) < len(block):
        raise LineBreakInQuotes
    return text.checked(offset, block, file, partial(_of_lines, file, declared))


def _of_lines(file: TableFile, declared: Declared, lines: bytes) -> Findings:
    dialect = text.dialect_of(file)
    if not _is_utf8(lines):
        raise Fault(_NOT_UTF8)
    if dialect.syntax == "jsonl":
        return _of_json(file, declared, lines)
    if dialect.syntax == "txt":
        rows = line_files.parse_text(lines)
        column = Column(stored={pa.string(): file.url})
        if line_files.LINE in declared:
            column = _of_text_column(file, line_files.LINE, rows.column(0), declared)
        return Findings(len(rows), {line_files.LINE: column})
    if dialect.multiline:  # the search for a fault's line may cut a row
        lines = csv_files.whole_rows(lines, file)
    rows, has_empty_rows = csv_files.parse_without_empty_rows(lines, file)
    if dialect.multiline:
        csv_files.require_no_joined_rows(rows, dialect.separator)
    csv_files.require_named(rows)
    csv_files.require_no_header(rows)
    named = [name for name in file.names if not csv_files.is_placeholder(name)]
    columns = {name: _of_text_column(file, name, rows[name], declared) for name in named}
    if len(named) > 1 and named[0] not in declared:
        csv_files.require_no_totals(rows[named[0]], named[0])
    return Findings(len(rows), columns, has_empty_rows)


def _of_json(file: TableFile, declared: Declared, lines: bytes) -> Findings:
    kinds = line_files.json_types(lines)
    plain = [name for name, kind in kinds.items() if not types.is_nested(kind)]
    # With no key at all, the rows could not be counted.
    rows = line_files.parse_json(lines, dict.fromkeys(plain or [""], pa.string()))
    found = Findings(len(rows))
    for name, kind in kinds.items():
        if name not in plain:
            found.columns[name] = Column(stored={kind: file.url})
            continue
        column = found.columns[name] = _of_text_column(file, name, rows[name], declared)
        column.untidy |= name in declared
        if kind == pa.string():
            column.spellings[Spelling.JSON_STRING] = file.url
        elif kind == pa.float64() and Spelling.BOOLEAN not in column.spellings:
            column.spellings = {Spelling.FLOAT: file.url}  # although 1.0 comes as the text 1
    return found


def _of_text_column(
    file: TableFile, name: str, spelled: pa.ChunkedArray, declared: Declared
) -> Column:
    if declared.get(name) == pa.string():
        return Column()
    trimmed = values.trimmed(spelled)
    examples = {
        spelling: f"{value[:_LONGEST_EXAMPLE]!r} in {file.url}"
        for spelling, value in spellings_in(trimmed).items()
    }
    try:
        kind = declared.get(name) or inferred_type(examples, separator="")
    except Fault:  # other rows may settle it
        return Column(examples, untidy=True)
    is_tidy = trimmed.equals(spelled) and numbers.plainly_cast(spelled, kind) is not None
    if name in declared and not is_tidy:
        with in_column(name):
            values.converted(spelled, kind, untidy=True)
    return Column(examples, untidy=not is_tidy)


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
