"""Rewrites a statement to say which of its rows tie, since any order among those is right."""

import re
from dataclasses import dataclass
from functools import cache

import duckdb
import pyarrow as pa

from mrbench.checks.rounding import with_error_bounds
from mrbench.checks.syntax import Node, bare, parse
from mrbench.errors import UsageError
from mrbench.plan.schema import Schemas

RANK = "mrbench_rank"
#: With a column's place from 1, it names the column that says how far off its doubles may be.
ERROR = "mrbench_error_{}"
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
# PostgreSQL gives a quotient 16 digits, or as many decimals as its dividend has.
_LONG_ONE = f"{1:.30f}"


@dataclass(frozen=True)
class Ranking:
    """Gives statements that number the rows, and keep every tie at the limit."""

    body: str
    columns: list[str]
    inexact: list[bool]  # for each column: whether DuckDB gives it as doubles
    order: list[tuple[int, str, str]]  # a column from 1, its direction, and where NULLs go
    limit: int | None
    #: The body with error columns after its own, and their names by the places that they bound.
    bounded_body: str
    errors: dict[int, str]

    def for_duckdb(self) -> str:
        rows, terms = self.bounded_body, []
        added = list(self.errors.values())
        for at, (place, way, nulls) in enumerate(self.order):
            key = f"{RANK}_{at}"
            rows = self._with_sort_key(rows, place, key)
            terms.append(f"{key}{way} {nulls}")
            added.append(key)
        rank = f"rank() over (order by {', '.join(terms)})" if terms else "1"
        answer = f"* exclude ({', '.join(added)})" if added else "*"
        errors = "".join(
            f", {self._error(place)} as {ERROR.format(place)}" for place in self.errors
        )
        within = f"qualify {RANK} <= {self.limit}" if terms and self.limit is not None else ""
        return f"select {answer}{errors}, {rank} as {RANK} from ({rows}\n) {within} order by {RANK}"

    def _error(self, place: int) -> str:
        error = self.errors.get(place)
        return f"if(isfinite({error}), {error}, 0)" if error else "0"

    def _with_sort_key(self, rows: str, place: int, key: str) -> str:
        """Add what a column is ranked by. Doubles whose ranges of error overlap must tie."""
        if not self.inexact[place - 1]:
            return f"select *, #{place} as {key} from ({rows}\n)"
        value = f"#{place}::double"
        error = f"greatest(abs({value}) * {DOUBLE_ERROR / 2}, {self._error(place)})"
        reach = f"if(isfinite({value}), {error}, 0)"
        low, high = f"{value} - {reach}", f"{value} + {reach}"
        earlier = f"max({high}) over (order by {low} rows unbounded preceding exclude current row)"
        # Each tie starts at a value that no earlier one reaches, and is ranked by that start.
        starts = f"select *, if({low} <= {earlier}, null, {low}) as {key} from ({rows}\n)"
        start = f"if({value} is null, null, max({key}) over (order by {low}))"
        chains = f"select * replace ({start} as {key}) from ({starts})"
        # Neighbours may overlap in a long chain whose ends do not, so that is cut into short ties.
        width = f"(4 * max({reach}) over (partition by {key}))"
        piece = f"{key} + {width} * floor(({low} - {key}) / {width})"
        return f"select * replace (if({width} > 0, {piece}, {key}) as {key}) from ({chains})"

    def for_postgresql(self) -> str:
        """Its quotients are decimals, so more places remove the errors that DuckDB must bound."""
        body = _with_long_quotients(self.body) if self.errors else self.body
        terms = []
        for place, way, nulls in self.order:
            value = f"round(c{place}::numeric, 20)" if place in self.errors else f"c{place}"
            terms.append(f"{value}{way} {nulls or 'nulls last'}")
        rank = f"rank() over (order by {', '.join(terms)})" if terms else "1"
        names = ", ".join(f"c{at + 1}" for at in range(len(self.columns)))
        rows = f"select *, {rank} as {RANK} from ({body}\n) as answer ({names})"
        within = "" if self.limit is None else f"where {RANK} <= {self.limit}"
        return f"select * from ({rows}) as ranked {within} order by {RANK}"


def ranking(sql: str, schemas: Schemas) -> Ranking:
    """Refuse a statement that DuckDB rejects on these tables, or whose order cannot be checked."""
    return _ranking(sql, tuple((name, each.columns) for name, each in schemas.items()))


@cache
def _ranking(sql: str, tables: tuple[tuple[str, pa.Schema], ...]) -> Ranking:
    with duckdb.connect(config={**DUCKDB_CONFIG, "threads": 1}) as empty:
        for name, schema in tables:
            empty.from_arrow(schema.empty_table()).create(name)
        node = parse(empty, sql)
        try:
            columns, types = (relation := empty.sql(sql)).columns, relation.types
        except duckdb.Error as error:
            raise UsageError(f"DuckDB rejects the SQL: {str(error).splitlines()[0]}") from None
        body = _body(sql)
        bounded_body, bounds = with_error_bounds(empty, body)
    modifiers = {each["type"]: each for each in node["modifiers"]}
    orders = modifiers.get("ORDER_MODIFIER", {}).get("orders", [])
    if orders and modifiers.get("DISTINCT_MODIFIER", {}).get("distinct_on_targets"):
        raise UsageError("an ORDER BY after DISTINCT ON cannot be checked: put both in a subquery")
    order = [term for each in orders for term in _terms(each, node, columns)]
    limit = _limit([each for kind, each in modifiers.items() if "LIMIT" in kind])
    inexact = [str(kind) in ("DOUBLE", "FLOAT") for kind in types]
    # Of columns with one name, the first has the bound.
    names = [name.lower() for name in columns]
    errors = {names.index(name) + 1: error for name, error in bounds.items()}
    return Ranking(body, columns, inexact, order, limit, bounded_body, errors)


def _with_long_quotients(sql: str) -> str:
    """Multiply every dividend, and all that is averaged, by a one with many decimals."""
    text, insertions = sql.encode(), []
    averages: list[int] = []  # for each that is still open, the depth of brackets outside it
    depth = 0
    for at, _ in duckdb.tokenize(sql):
        if re.match(rb"/(?![/*])", text[at:]):
            insertions.append((at, f" * {_LONG_ONE} "))
        elif average := re.match(rb"(?i)avg\s*\(\s*((distinct|all)\b)?", text[at:]):
            insertions.append((at + average.end(), f" {_LONG_ONE} * ("))
            averages.append(depth)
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
    outputs = [bare(each) for each in select.get("select_list", [])]
    if expression["class"] == "STAR":  # ORDER BY ALL
        places = list(range(len(columns)))
    elif expression["class"] == "CONSTANT":
        places = [_whole(expression) - 1]
    elif (named := ".".join(expression.get("column_names", [])).lower()) in names:
        places = [names.index(named)]
    elif bare(expression) in outputs and len(outputs) == len(columns):
        places = [outputs.index(bare(expression))]
    else:
        raise UsageError("the SQL's ORDER BY can be checked only over columns that it selects")
    direction = " desc" * (order["type"] == "DESCENDING")
    nulls = order["null_order"].replace("ORDER_DEFAULT", "")
    return [(place + 1, direction, nulls) for place in places]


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
