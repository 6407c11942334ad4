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
#: Names the column that says how far off the statement's doubles may be, relatively or absolutely.
TOLERANCE = "mrbench_tolerance"
#: The settings of every connection to DuckDB.
DUCKDB_CONFIG = {
    # Compute nodes have no internet.
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Dividing by zero gives NULL, as in a plan, and not infinity.
    "ieee_floating_point_ops": False,
    "error_on_division_by_zero": False,
}

#: A double that was rounded only a few times is this close to the exact value, relatively.
DOUBLE_ERROR = 1e-14
# Arithmetic on rounded values magnifies their errors, and a sum adds an error for every row:
# DuckDB's sum of 60 million quotients was off by 3e-10 of itself.
_ERRORS = dict.fromkeys("+-*/", 1e-12) | dict.fromkeys(["sum", "avg"], 1e-9)

Node = dict[str, Any]  # of DuckDB's syntax tree


@dataclass(frozen=True)
class Ranking:
    """Gives statements that number the rows, and keep every tie at the limit."""

    body: str
    columns: list[str]
    inexact: list[bool]  # for each column: whether DuckDB gives it as doubles
    order: list[tuple[int, str, str]]  # a column from 1, its direction, and where NULLs go
    limit: int | None
    tolerance: float  # 0 unless the statement computes further with doubles

    def for_duckdb(self) -> str:
        keys = {f"{RANK}_{at}": term for at, term in enumerate(self.order)}
        values = "".join(f", {self._sort_value(term[0])} as {key}" for key, term in keys.items())
        order = ", ".join(f"{key}{way} {nulls}" for key, (_, way, nulls) in keys.items())
        rank = f"rank() over (order by {order})" if order else "1"
        answer = f"* exclude ({', '.join(keys)})" if keys else "*"
        within = f"qualify {RANK} <= {self.limit}" if order and self.limit is not None else ""
        return (
            f"select {answer}, {self.tolerance}::double as {TOLERANCE}, {rank} as {RANK} "
            f"from (select *{values} from ({self.body}\n)) {within} order by {RANK}"
        )

    def _sort_value(self, place: int) -> str:
        """Give what a column is ranked by. Doubles that differ only by rounding must tie."""
        if not self.inexact[place - 1]:
            return f"#{place}"
        value = f"#{place}::double"
        reach = f"if(isfinite({value}), abs({value}) * {DOUBLE_ERROR}, 0)"
        frame = f"range between current row and {reach} following"
        return f"max({value}) over (order by {value} {frame})"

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
    with duckdb.connect(config={**DUCKDB_CONFIG, "threads": 1}) as empty:
        for name, schema in TABLES.items():
            empty.from_arrow(pa.schema(schema).empty_table()).create(name)
        (text,) = empty.execute("select json_serialize_sql(?)", [sql]).fetchall()[0]
        tree = json.loads(text)
        if tree["error"] or len(tree["statements"]) != 1:
            raise UsageError(f"the SQL must be one select: {tree.get('error_message', sql)}")
        try:
            columns, types = (relation := empty.sql(sql)).columns, relation.types
            (bound,) = empty.execute("select json_serialize_plan(?)", [sql]).fetchall()[0]
        except duckdb.Error as error:
            raise UsageError(f"DuckDB rejects the SQL: {str(error).splitlines()[0]}") from None
    node = tree["statements"][0]["node"]
    modifiers = {each["type"]: each for each in node["modifiers"]}
    orders = modifiers.get("ORDER_MODIFIER", {}).get("orders", [])
    if orders and modifiers.get("DISTINCT_MODIFIER", {}).get("distinct_on_targets"):
        raise UsageError("an ORDER BY after DISTINCT ON cannot be checked: put both in a subquery")
    order = [term for each in orders for term in _terms(each, node, columns)]
    limit = _limit([each for kind, each in modifiers.items() if "LIMIT" in kind])
    inexact = [str(kind) in ("DOUBLE", "FLOAT") for kind in types]
    return Ranking(_body(sql), columns, inexact, order, limit, _tolerance(json.loads(bound)))


def _tolerance(node: Any) -> float:
    """Find how far off the doubles of a statement may be, from DuckDB's plan for it."""
    if isinstance(node, dict):
        own = 0.0
        if _is_double(node) and "qname" in node and any(map(_is_rounded, node["children"])):
            own = _ERRORS.get(node["qname"]["path"][-1], 0.0)
        return max(own, _tolerance(list(node.values())))
    return max(map(_tolerance, node), default=0.0) if isinstance(node, list) else 0.0


def _is_double(expression: Any) -> bool:
    return isinstance(expression, dict) and expression.get("return_type", {}).get("id") == "DOUBLE"


def _is_rounded(operand: Node) -> bool:
    """Say whether it is a double that was computed, and not just cast from an exact value."""
    return _is_double(operand) and operand["type"] not in ("OPERATOR_CAST", "VALUE_CONSTANT")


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
