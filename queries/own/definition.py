"""How a user's table is read: by us, and by DuckDB and Spark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from mrbench.queries.own import csv_files, line_files, values
from mrbench.storage import parquet, text
from mrbench.storage.faults import in_column
from mrbench.storage.sql import SPARK, Selection, SqlSyntax, literal
from mrbench.storage.table import Piece, TableDefinition, TableFile

_JSON_TYPES = (pa.int64(), pa.float64(), pa.bool_())


@dataclass(frozen=True)
class OwnTable(TableDefinition):
    #: The columns in which some value has blanks, marks a NULL or is spelled unusually. Only they
    #: are read through text, by any engine, so that a clean column costs nothing more.
    untidy: frozenset[str] = frozenset()
    #: Whether some rows of CSV have only separators and blanks.
    has_empty_rows: bool = False

    #: Until the workload's check, the types are a sample's and the files' layouts are unknown.
    is_checked: bool = False

    longest_line = 1 << 20  # DuckDB's limit is about twice that

    def read(
        self, source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool
    ) -> Iterator[pa.Table]:
        file = piece.file
        if not self.is_checked:
            raise RuntimeError(f"{file.table} cannot be read before its workload has checked it")
        # Rows cannot be counted without reading something of them.
        held = file.held(columns) or file.held(file.columns.names)[:1]
        if not file.dialect:
            blocks = parquet.read(source, piece, held)
        else:
            blocks = (self._parsed(rows, file, held) for _, rows in csv_files.blocks(source, piece))
        for block in blocks:
            yield pa.table({name: self._column(block, file, name) for name in columns})

    def _parsed(self, rows: bytes, file: TableFile, columns: Sequence[str]) -> pa.Table:
        syntax = text.dialect_of(file).syntax
        if syntax == "txt":
            return line_files.parse_text(rows)
        kinds = {name: self._parsed_type(file, name) for name in columns}
        if syntax == "jsonl":
            return line_files.parse_json(rows, kinds)
        if self.has_empty_rows:
            return csv_files.parse_without_empty_rows(rows, file)[0]
        return csv_files.parse(rows, file, kinds)

    def _parsed_type(self, file: TableFile, name: str) -> pa.DataType:
        """Return the type to which a parser of text can take a column by itself."""
        kind = file.columns.field(name).type
        if types.is_list(kind):
            return kind
        if name in self.untidy or self.has_empty_rows:
            return pa.string()
        is_json = text.dialect_of(file).syntax == "jsonl"
        return pa.string() if is_json and kind not in _JSON_TYPES else kind

    def _column(self, block: pa.Table, file: TableFile, name: str) -> pa.ChunkedArray:
        kind = file.columns.field(name).type
        with in_column(name):
            if name not in file.names:
                in_folder = pa.chunked_array([[dict(file.constants).get(name) or None]], "string")
                return pa.repeat(values.converted(in_folder, kind, untidy=True)[0], len(block))
            column = block[name]
            if name in file.padded and column.type == pa.string():
                column = pc.ascii_trim(column, " ")
                column = pc.if_else(pc.equal(column, ""), None, column)
            return values.converted(column, kind, name in self.untidy)

    def selection(self, file: TableFile, irregular: bool, syntax: SqlSyntax) -> Selection:
        columns = [
            f"{self._sql_value(file, field, syntax)} as {syntax.name(field.name)}"
            for field in file.columns
        ]
        if not file.dialect:
            return Selection(columns)
        condition = self._sql_condition(file, syntax)
        # Other lines would not parse, and Spark takes any time in text for one in its own zone.
        held = [] if condition else file.held(file.columns.names)
        kinds = {name: self._parsed_type(file, name) for name in held}
        parsed = {
            name: str(syntax.type(kind))
            for name, kind in kinds.items()
            if not (syntax is SPARK and types.is_temporal(kind))
        }
        return Selection(columns, condition, parsed)

    def _sql_value(self, file: TableFile, field: pa.Field, syntax: SqlSyntax) -> str:
        value = syntax.name(field.name)
        kind = syntax.type(field.type)
        is_in_folder = field.name in dict(file.constants)
        if not kind:  # a nested column of Parquet
            return value
        if field.name not in file.names and not is_in_folder:
            value = "null"
        elif field.type == pa.string():
            if field.name in file.padded:
                value = f"nullif(trim({value}), '')"
            if is_in_folder:
                value = f"nullif({value}, '')"
            if file.dialect and file.dialect.multiline and file.dialect.newline != b"\n":
                value = f"replace({value}, {literal(file.dialect.newline.decode())}, chr(10))"
        elif field.name in self.untidy or is_in_folder:
            value = _sql_respelled(f"trim(cast({value} as {syntax.text_type}))", field.type)
        return f"cast({value} as {kind})"

    def _sql_condition(self, file: TableFile, syntax: SqlSyntax) -> str | None:
        """Return what tells rows from the other lines that an engine's reader gives."""
        dialect = text.dialect_of(file)
        if dialect.syntax == "txt":
            return syntax.matches.format(line_files.LINE, literal(r"[^\s\x0b]"))
        if dialect.syntax == "jsonl":
            return None
        fields = {name: f"coalesce(trim({syntax.name(name)}), '')" for name in file.names}
        conditions = []
        if self.has_empty_rows or len(fields) == 1:  # where an empty line would be a NULL
            conditions.append(" or ".join(f"{field} <> ''" for field in fields.values()))
        if syntax is SPARK and dialect.skipped > 1:  # it skips one line at most
            named = file.held(file.columns.names)
            conditions.append(" or ".join(f"{fields[name]} <> {literal(name)}" for name in named))
        return " and ".join(f"({each})" for each in conditions) or None

    def fingerprint_salt(self, file: TableFile) -> str:
        # Each file has its own header, and its name decides its format.
        return f"{file.dialect and file.dialect.syntax} {file.size}"


def _sql_respelled(spelled: str, kind: pa.DataType) -> str:
    """Return SQL that does to trimmed text what `values.respelled` does."""
    markers = ", ".join(map(literal, values.NULL_MARKERS))
    value = f"case when {spelled} not in ({markers}) then {spelled} end"
    if types.is_integer(kind):
        return f"cast({value} as decimal(38, 0))"
    if types.is_temporal(kind):
        for old, new in values.TIME_RESPELLINGS.items():
            value = f"replace({value}, {literal(old)}, {literal(new)})"
        return value
    return f"replace({value}, ',', '.')"
