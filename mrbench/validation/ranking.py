"""Rewrites a statement to say which of its rows tie, since any order among those is right."""

import json
import re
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


@cache
def ranked(sql: str) -> tuple[str, int | None]:
    """The statement, numbering its rows and keeping every tie at its limit; and the limit.

    Refuses one that DuckDB rejects, or whose order could not be checked.
    """
    with duckdb.connect(config={**OFFLINE, "threads": 1}) as empty:
        for name, schema in TABLES.items():
            empty.register(name, pa.schema(schema).empty_table())
        (text,) = empty.execute("select json_serialize_sql(?)", [sql]).fetchall()[0]
        tree = json.loads(text)
        if tree["error"] or len(tree["statements"]) != 1:
            raise UsageError(f"the SQL must be one select: {tree.get('error_message', sql)}")
        try:
            columns = empty.sql(sql).columns
        except duckdb.Error as error:
            raise UsageError(f"DuckDB rejects the SQL: {str(error).splitlines()[0]}") from None
    node = tree["statements"][0]["node"]
    modifiers = {each["type"]: each for each in node["modifiers"]}
    orders = modifiers.get("ORDER_MODIFIER", {}).get("orders", [])
    order = ", ".join(term for each in orders for term in _terms(each, node, columns))
    limit = _limit([each for kind, each in modifiers.items() if "LIMIT" in kind])
    rank = f"rank() over (order by {order})" if order else "1"
    within = f"qualify {RANK} <= {limit}" if order and limit is not None else ""
    return f"select *, {rank} as {RANK} from ({_body(sql)}\n) {within} order by {RANK}", limit


def _body(sql: str) -> str:
    """Its own text, up to the outermost ORDER BY or LIMIT."""
    text, depth = sql.encode(), 0
    for at, kind in duckdb.tokenize(sql):
        depth += (text[at : at + 1] == b"(") - (text[at : at + 1] == b")")
        word = re.match(rb"(?i)(order|limit|offset|fetch)\b", text[at:])
        if not depth and (text[at : at + 1] == b";" or (word and kind.name == "keyword")):
            return text[:at].decode()
    return sql


def _terms(order: Node, select: Node, columns: list[str]) -> list[str]:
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
    return [f"#{place + 1}{direction} {nulls}" for place in places]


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
