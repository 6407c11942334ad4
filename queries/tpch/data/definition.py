"""How the files of the tables and of update sets are read: by us, and by DuckDB and Spark."""

from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa

from mrbench.plan.schema import TableSchema
from mrbench.queries.tpch.data import lenient
from mrbench.queries.tpch.data.canonical import canonical
from mrbench.queries.tpch.schema import FEW_VALUES, INPUTS, KEY, MONEY, SCHEMAS, TEXT
from mrbench.storage import parquet
from mrbench.storage.sql import SPARK, Selection, SqlSyntax, literal
from mrbench.storage.table import Piece, TableDefinition, TableFile
from mrbench.storage.text import dialect_of


class TpchTable(TableDefinition):
    def read(
        self, source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool
    ) -> Iterator[pa.Table]:
        if piece.file.dialect:
            blocks = lenient.read(source, piece, columns)
        else:
            dictionaries = [name for name in columns if coded and name in FEW_VALUES]
            blocks = parquet.read(source, piece, columns, dictionaries)
        return (canonical(block, piece.file, columns) for block in blocks)

    def selection(self, file: TableFile, irregular: bool, syntax: SqlSyntax) -> Selection:
        columns = [_typed(field, file, irregular, syntax) for field in file.columns]
        if not file.dialect:
            return Selection(columns)
        # Spark skips one line at most, so a header below a title is among its rows.
        has_other_lines = irregular or (syntax is SPARK and dialect_of(file).skipped > 1)
        condition = _is_row(file, syntax) if has_other_lines else None
        types = {field.name: _sql_type(field.type, syntax) for field in file.columns}
        return Selection(columns, condition, {} if irregular else types)

    def __reduce__(self) -> tuple[Callable[[str], "TpchTable"], tuple[str]]:
        # By its name alone, so that a split stays small.
        return definition_of, (self.schema.name,)


_DEFINITIONS = {
    name: TpchTable(SCHEMAS.get(name) or TableSchema(name, columns))
    for name, columns in INPUTS.items()
}


def definition_of(table: str) -> TpchTable:
    return _DEFINITIONS[table]


def _is_row(file: TableFile, syntax: SqlSyntax) -> str:
    """Return a condition that holds for true rows, and not for empty ones or headers."""
    marker = lenient.row_marker(file)
    pattern = r"^\s*[-+.]?\d[-+.\deE]*\s*$" if marker.type == KEY else r"^\s*\w"
    return syntax.matches.format(f"cast({marker.name} as {syntax.text_type})", literal(pattern))


def _typed(field: pa.Field, file: TableFile, irregular: bool, syntax: SqlSyntax) -> str:
    """Return SQL that gives a column of the file TPC-H's type."""
    value = field.name
    if irregular and field.type != TEXT:
        value = _respelled(f"trim(cast({value} as {syntax.text_type}))", field.type)
    value = f"cast({value} as {_sql_type(field.type, syntax)})"
    if field.name in file.padded:
        value = f"trim({value})"
    return f"{value} as {field.name}"


def _respelled(text: str, kind: pa.DataType) -> str:
    if pa.types.is_date(kind):
        return f"replace(left({text}, 10), '/', '-')"
    if pa.types.is_decimal(kind):
        return f"replace({text}, ',', '.')"
    return f"cast({text} as decimal(19, 0))"


def _sql_type(kind: pa.DataType, syntax: SqlSyntax) -> str:
    """Return TPC-H's own type, and not our narrower one."""
    return str(syntax.type(MONEY if pa.types.is_decimal(kind) else kind))
