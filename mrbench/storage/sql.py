"""What DuckDB and Spark are told, so that their own readers give a table's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import types


@dataclass(frozen=True)
class Selection:
    """The parts of a SELECT over a file, whose columns have the names in `TableFile.names`."""

    #: An expression for each column of the schema, with its name.
    columns: Sequence[str]
    #: What tells rows from other lines, if there are any.
    condition: str | None = None
    #: The SQL types to which the reader of text parses columns. It leaves the others as text.
    parsed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SqlSyntax:
    """How one engine's SQL spells what differs between engines."""

    name_quote: str
    text_type: str
    timestamp_type: str
    zoned_timestamp_type: str
    #: Templates, to be filled in with `format`.
    list_type: str
    matches: str

    def name(self, name: str) -> str:
        """Quote the name of a column or a table."""
        quote = self.name_quote
        return quote + name.replace(quote, 2 * quote) + quote

    def type(self, kind: pa.DataType) -> str | None:
        """Return the SQL type that holds an Arrow type's values, if it has a plain name."""
        if types.is_integer(kind):
            return "decimal(20, 0)" if kind == pa.uint64() else "bigint"
        if types.is_decimal(kind):
            return f"decimal({kind.precision}, {kind.scale})"
        if types.is_timestamp(kind):
            return self.zoned_timestamp_type if kind.tz else self.timestamp_type
        if types.is_list(kind):
            item = self.type(kind.value_type)
            return item and self.list_type.format(item)
        plain = {
            pa.string(): self.text_type,
            pa.bool_(): "boolean",
            pa.float32(): "float",
            pa.float64(): "double",
            pa.date32(): "date",
        }
        return plain.get(kind)


def literal(text: str) -> str:
    """Quote text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


DUCKDB = SqlSyntax(
    name_quote='"',
    text_type="varchar",
    timestamp_type="timestamp",
    zoned_timestamp_type="timestamptz",
    list_type="{}[]",
    matches="regexp_matches({}, {})",
)
SPARK = SqlSyntax(
    name_quote="`",
    text_type="string",
    timestamp_type="timestamp_ntz",
    zoned_timestamp_type="timestamp",
    list_type="array<{}>",
    matches="rlike({}, {})",
)
