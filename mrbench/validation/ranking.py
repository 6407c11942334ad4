"""Rewrites a statement to say which of its rows tie, since any order among those is right."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from mrbench.errors import UsageError
from mrbench.schema import TABLES

RANK = "mrbench_rank"
#: Compute nodes have no internet.
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

Node = dict[str, Any]  # of DuckDB's syntax tree


@dataclass(frozen=True)
class Ranking:
    """Gives statements that number the rows, and keep every tie at the limit."""

    body: str
    columns: list[str]
    inexact: list[bool]  # for each column: whether DuckDB gives it as doubles
    order: list[tuple[int, str, str]]  # a column from 1, its direction, and where NULLs go
    limit: int | None

    def for_duckdb(self) -> str:
        order = ", ".join(f"#{place}{way} {nulls}" for place, way, nulls in self.order)
        rank = f"rank() over (order by {order})" if order else "1"
        within = f"qualify {RANK} <= {self.limit}" if order and self.limit is not None else ""
        return f"select *, {rank} as {RANK} from ({self.body}\n) {within} order by {RANK}"

    def for_postgresql(self) -> str:
        order = ", ".join(
            f"c{place}{way} {nulls or 'nulls last'}" for place, way, nulls in self.order
        )
        rank = f"rank() over (order by {order})" if order else "1"
        names = ", ".join(f"c{at + 1}" for at in range(len(self.columns)))
        rows = f"select *, {rank} as {RANK} from ({self.body}\n) as answer ({names})"
        within = "" if self.limit is None else f"where {RANK} <= {self.limit}"
        return f"select * from ({rows}) as ranked {within} order by {RANK}"


@cache
def ranking(sql: str) -> Ranking:
    """Refuses a statement that DuckDB rejects, or whose order could not be checked."""
    with duckdb.connect(config={**OFFLINE, "threads": 1}) as empty:
        for name, schema in TABLES.items():
            empty.register(name, pa.schema(schema).empty_table())
        (text,) = empty.execute("select json_serialize_sql(?)", [sql]).fetchall()[0]
        tree = json.loads(text)
        if tree["error"] or len(tree["statements"]) != 1:
            raise UsageError(f"the SQL must be one select: {tree.get('error_message', sql)}")
        try:
            columns, types = (relation := empty.sql(sql)).columns, relation.types
        except duckdb.Error as error:
            raise UsageError(f"DuckDB rejects the SQL: {str(error).splitlines()[0]}") from None
    node = tree["statements"][0]["node"]
    modifiers = {each["type"]: each for each in node["modifiers"]}
    orders = modifiers.get("ORDER_MODIFIER", {}).get("orders", [])
    order = [term for each in orders for term in _terms(each, node, columns)]
    limit = _limit([each for kind, each in modifiers.items() if "LIMIT" in kind])
    inexact = [str(kind) in ("DOUBLE", "FLOAT") for kind in types]
    return Ranking(_body(sql), columns, inexact, order, limit)


def _body(sql: str) -> str:
    """Its own text, up to the outermost ORDER BY or LIMIT."""
    text, depth = sql.encode(), 0
    for at, kind in duckdb.tokenize(sql):
        depth += (text[at : at + 1] == b"(") - (text[at : at + 1] == b")")
        word = re.match(rb"(?i)(order|limit|offset|fetch)\b", text[at:])
        if not depth and (text[at : at + 1] == b";" or (word and kind.name == "keyword")):
            return text[:at].decode()
    return sql


def _terms(order: Node, select: Node, columns: list[str]) -> list[tuple[int, str, str]]:
    expression, names = order["expression"], [name.lower() for name in columns]
    outputs = [_bare(each) for each in select.get("select_list", [])]
    if expression["class"] == "STAR":  # ORDER BY ALL
        places = list(range(len(columns)))
    elif expression["class"] == "CONSTANT":
        places = [_whole(expression) - 1]
    elif (named := ".".join(expression.get("column_names", [])).lower()) in names:
        places = [names.index(named)]
    elif _bare(expression) in outputs and len(outputs) == len(columns):
        places = [outputs.index(_bare(expression))]
    else:
        raise UsageError("the SQL's ORDER BY can be checked only over columns that it selects")
    direction = " desc" * (order["type"] == "DESCENDING")
    nulls = order["null_order"].replace("ORDER_DEFAULT", "")
    return [(place + 1, direction, nulls) for place in places]


def _bare(node: Any) -> Any:
    """An expression, whatever it is called and wherever it stands."""
    if isinstance(node, dict):
        kept = (key for key in node if key != "alias" and not key.startswith("query_location"))
        return {key: _bare(node[key]) for key in kept}
    return [_bare(each) for each in node] if isinstance(node, list) else node


def _limit(modifiers: list[Node]) -> int | None:
    for each in modifiers:
        if each["limit_type"] != "ROW_COUNT" or (each["offset"] and _whole(each["offset"])):
            raise UsageError("an answer with an OFFSET or a percentage cannot be checked")
        return _whole(each["limit"]) if each["limit"] else None
    return None


def _whole(constant: Node) -> int:
    if constant.get("literal", {}).get("kind") != "INTEGER":
        raise UsageError("the SQL's LIMIT and column numbers must be plain whole numbers")
    return int(constant["literal"]["text"])
