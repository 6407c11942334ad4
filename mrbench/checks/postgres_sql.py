"""Writes the SQL that makes PostgreSQL read a statement, and hold a table, as DuckDB does."""

import re
from collections.abc import Iterator, Sequence

import duckdb
import pyarrow as pa

from mrbench.checks.ranking import DUCKDB_CONFIG, RANK, Ranking
from mrbench.checks.syntax import Node, descendants, parse, quoted
from mrbench.errors import UsageError
from mrbench.plan.schema import Schemas

# PostgreSQL gives a quotient 16 digits, or as many decimals as its dividend has.
_LONG_ONE = f"{1:.30f}"


def identifier(name: str) -> str:
    """Quote a name in lower case, since to DuckDB even quoted names have no case."""
    return quoted(name.encode().lower().decode())


def column_type(table: str, column: pa.Field) -> str:
    """Return the type that holds a column's values unchanged, or refuse the column."""
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return 'text collate "C"'  # the server's own collation would not sort by bytes
    if pa.types.is_decimal(kind) or kind == pa.uint64():
        return "numeric"
    if pa.types.is_integer(kind):
        return "bigint"
    if pa.types.is_floating(kind):
        return "double precision"
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_date(kind):
        return "date"
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamptz" if kind.tz else "timestamp"
    raise UsageError(
        f"{table}'s column {column.name} is {kind}, which cannot be loaded into PostgreSQL: "
        "use --validate duckdb"
    )


def ranked_statement(found: Ranking) -> str:
    """Return the statement that gives the rows and their ranks.

    Its quotients are decimals, so more places remove the errors that DuckDB must bound.
    """
    body = _with_lower_case_names(found.body)
    if found.errors or "/" in body:  # which also keeps it from dividing whole numbers as such
        body = _with_long_quotients(body)
    terms = []
    for term in found.order:
        column = f"c{term.place}"
        if term.place in found.errors and term.place not in found.floats:
            column = f"round({column}::numeric, 20)"
        terms.append(term.sql(column))
    rank = f"rank() over (order by {', '.join(terms)})" if terms else "1"
    names = ", ".join(f"c{at}" for at in range(len(found.columns)))
    rows = f"select *, {rank} as {RANK} from ({body}\n) as answer ({names})"
    within = "" if found.limit is None else f"where {RANK} <= {found.limit}"
    return f"select * from ({rows}) as ranked {within} order by {RANK}"


def columns_to_index(sqls: Sequence[str], schemas: Schemas) -> list[tuple[str, str]]:
    """List the table and name of each column that a subquery in an expression joins on.

    PostgreSQL runs a correlated subquery once for each row, which takes hours without an index.
    """
    with duckdb.connect(config={**DUCKDB_CONFIG, "threads": 1}) as parser:
        nodes = [node for sql in sqls for node in descendants(parse(parser, sql))]
    found = set()
    for subquery in (node["subquery"] for node in nodes if node.get("class") == "SUBQUERY"):
        inner = list(descendants(subquery))
        tables = {node["table_name"].lower() for node in inner if node.get("type") == "BASE_TABLE"}
        joined = {name.lower() for node in inner for name in _joined_columns(node)}
        for table, schema in schemas.items():
            if table.lower() in tables:
                found |= {(table, name) for name in schema.columns.names if name.lower() in joined}
    return sorted(found)


def _joined_columns(node: Node) -> Iterator[str]:
    if node.get("type") == "COMPARE_EQUAL":
        sides = [node["left"], node["right"]]
        if all(side["class"] == "COLUMN_REF" for side in sides):
            yield from (side["column_names"][-1] for side in sides)


def _with_lower_case_names(sql: str) -> str:
    text = bytearray(sql.encode())
    for at, _ in duckdb.tokenize(sql):
        name = re.match(rb'("[^"]*")+', text[at:])
        if name:
            text[at : at + name.end()] = name[0].lower()
    return text.decode()


def _with_long_quotients(sql: str) -> str:
    """Multiply every dividend, and all that is averaged, by a one with many decimals."""
    text = sql.encode()
    insertions = []
    averages: list[int] = []  # for each that is still open, the depth of brackets outside it
    depth = 0
    for at, _ in duckdb.tokenize(sql):
        average = re.match(rb"(?i)avg\s*\(\s*((distinct|all)\b)?", text[at:])
        if average:
            insertions.append((at + average.end(), f" {_LONG_ONE} * ("))
            averages.append(depth)
        elif re.match(rb"/(?![/*])", text[at:]):
            insertions.append((at, f" * {_LONG_ONE} "))
        elif text.startswith(b"(", at):
            depth += 1
        elif text.startswith(b")", at):
            depth -= 1
            if averages and averages[-1] == depth:
                averages.pop()
                insertions.append((at, ")"))
    for at, words in sorted(insertions, reverse=True):
        text = text[:at] + words.encode() + text[at:]
    return text.decode()
