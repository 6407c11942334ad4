"""Rewrites a statement to work out how far rounding may have moved each of its doubles.

DuckDB computes quotients and averages as doubles. Products and quotients of those stay accurate,
but a sum gains an error with every row, and a difference keeps the errors of its larger operands.
So sums of doubles become compensated sums, whose error does not grow, and each rounded column gets
a second column that bounds its error, row by row. This is known as running error analysis.

What the rewrite cannot follow gets no bound, and is then compared more strictly, never less.
"""

import itertools
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import duckdb

from mrbench.checks.syntax import Node, is_query, parse, parts, quoted, substitute, unparse

#: The relative error of one operation or cast: a few times that of rounding once to a double.
STEP_ERROR = 2.0**-51

_STEP = f"{STEP_ERROR} * abs(result)"
# The error of a result, from its operands and their errors.
_BOUNDS = {
    "+": f"a_error + b_error + {_STEP}",
    "-": f"a_error + b_error + {_STEP}",
    "*": f"a_error * (abs(b) + b_error) + b_error * abs(a) + {_STEP}",
    # A divisor that is mostly error may really be zero, and would excuse any answer.
    "/": f"if(100 * b_error < abs(b), (a_error + b_error * abs(result)) / abs(b), 0) + {_STEP}",
}
_COMPENSATED = {"sum": "fsum", "avg": "favg", "mean": "favg"}

#: For each rounded column of a query, by its name in lower case: the column with its error.
ErrorColumns: TypeAlias = dict[str, str]


def with_error_bounds(empty: duckdb.DuckDBPyConnection, sql: str) -> tuple[str, ErrorColumns]:
    """Give the statement with its error columns after its own, and the names of those.

    It stays as it is unless it adds, subtracts or sums doubles. `empty` has its tables.
    """
    rewriter, select = _Rewriter(empty), parse(empty, sql)
    if _would_see_added_columns(select):
        return sql, {}
    errors = rewriter.query(select, {})
    if not rewriter.adds_doubles or rewriter.lost_track:
        return sql, {}
    original = empty.sql(sql)
    try:
        rewritten = empty.sql(text := unparse(empty, select))
    except duckdb.Error:
        return sql, {}
    columns = [*original.columns, *errors.values()]
    if rewritten.columns != columns or rewritten.types[: len(original.types)] != original.types:
        return sql, {}
    return text, errors


def _would_see_added_columns(node: object) -> bool:
    """Say whether the statement takes columns by place or by pattern, or pivots them."""
    if isinstance(node, list):
        return any(map(_would_see_added_columns, node))
    if not isinstance(node, dict):
        return False
    if node.get("type") in ("POSITIONAL_REFERENCE", "PIVOT"):
        return True
    if node.get("class") == "STAR" and node["columns"]:
        return True
    return _would_see_added_columns(list(node.values()))


@dataclass(frozen=True)
class _Scope:
    """The error columns that the expressions of one select can reach."""

    ctes: dict[str, ErrorColumns]
    tables: list[tuple[str, ErrorColumns]]  # in its FROM clause, each with its alias

    def rounded(self, table: str) -> list[tuple[str, str, str]]:
        """List the alias, name and error column of a table's rounded columns, or of all tables'."""
        return [
            (alias, name, error)
            for alias, errors in self.tables
            if table.lower() in ("", alias)
            for name, error in errors.items()
        ]


class _Rewriter:
    """Changes a syntax tree in place."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.adds_doubles = self.lost_track = False
        self._connection, self._numbers = connection, itertools.count()

    def query(self, node: Node, ctes: dict[str, ErrorColumns], bound: bool = True) -> ErrorColumns:
        """Compensate a query's sums and, if `bound`, add its error columns."""
        ctes = dict(ctes)
        for each in node["cte_map"]["map"]:
            cte = each["value"]
            errors = self._derived(cte["query_node"], cte["aliases"], ctes)
            ctes[each["key"].lower()] = errors
        if node["type"] != "SELECT_NODE":
            self._visit(node | {"cte_map": None}, _Scope(ctes, []))
            return {}
        scope = _Scope(ctes, [])
        self._add_tables(node["from_table"], scope)
        self._visit(node | {"cte_map": None, "from_table": None, "select_list": None}, scope)
        outputs = [each for item in node["select_list"] for each in self._outputs(item, scope)]
        errors = {}
        for name, value, error in outputs:
            if bound and name.lower() not in errors:
                if self._is_key(value, node):  # rows that differ only in their errors must merge
                    error = self._one_step(value)
                errors[name.lower()] = f"mrbench_bound_{next(self._numbers)}"
                node["select_list"].append(error | {"alias": errors[name.lower()]})
        return errors

    def _derived(
        self, query: Node, names: list[str], ctes: dict[str, ErrorColumns]
    ) -> ErrorColumns:
        """Rewrite a query that serves as a table, whose first columns may be given other names."""
        items = query.get("select_list", [])
        if names and any(item["class"] == "STAR" for item in items):
            return self.query(query, ctes, bound=False)
        own = items[: len(names)]
        errors = self.query(query, ctes)
        renamed = {_name(item).lower(): new.lower() for item, new in zip(own, names, strict=False)}
        return {renamed.get(name, name): error for name, error in errors.items()}

    def _add_tables(self, table: Node, scope: _Scope) -> None:
        alias = table["alias"].lower()
        if table["type"] == "JOIN":
            self._add_tables(table["left"], scope)
            visible = len(scope.tables)
            self._add_tables(table["right"], scope)
            self._visit([table["condition"]], scope)
            if table["join_type"] in ("SEMI", "ANTI"):
                del scope.tables[visible:]
        elif table["type"] == "SUBQUERY":
            query, names = table["subquery"]["node"], table["column_name_alias"]
            scope.tables.append((alias, self._derived(query, names, scope.ctes)))
        elif table["type"] == "BASE_TABLE":
            name = table["table_name"].lower()
            errors = scope.ctes.get(name, {})
            if errors and table["column_name_alias"]:  # a bound might go to another column
                self.lost_track = True
            scope.tables.append((alias or name, errors))
        else:
            self._visit(table, scope)

    def _outputs(self, item: Node, scope: _Scope) -> list[tuple[str, Node, Node]]:
        """Give the name, value and error of each rounded column that a select's item makes."""
        if item["class"] != "STAR":
            original = deepcopy(item)
            if (error := self._error(item, scope)) is None:
                return []
            item["alias"] = _name(item) or self._text(original)
            return [(item["alias"], item, error)]
        rounded = scope.rounded(item["relation_name"])
        changed = [*item["exclude_list"], *(each["key"] for each in item["replace_list"])]
        changed += [each["key"]["column"] for each in item["rename_list"]]
        item["exclude_list"] += sorted({error for _, _, error in rounded})
        return [
            (name, self._column(table, name), self._column(table, error))
            for table, name, error in rounded
            if name not in map(str.lower, changed)
        ]

    def _is_key(self, value: Node, select: Node) -> bool:
        if any(each["type"] == "DISTINCT_MODIFIER" for each in select["modifiers"]):
            return True
        by_all = select["aggregate_handling"] == "FORCE_AGGREGATES"
        return (by_all or bool(select["group_expressions"])) and not self._has_aggregate(value)

    def _has_aggregate(self, node: Node) -> bool:
        if node.get("function_name") in self._aggregates:
            return True
        return any(self._has_aggregate(each) for each in parts(node) if not is_query(each))

    @cached_property
    def _aggregates(self) -> set[str]:
        sql = "select function_name from duckdb_functions() where function_type = 'aggregate'"
        return {name for (name,) in self._connection.execute(sql).fetchall()}

    def _visit(self, node: Node | list[Node], scope: _Scope) -> None:
        """Compensate the sums inside it, since a condition may compare them with selected ones."""
        for each in parts(node):
            if is_query(each):
                self.query(each, scope.ctes, bound=False)
            else:
                self._error(each, scope)

    def _error(self, node: Node, scope: _Scope) -> Node | None:
        """Give an expression for this one's error, or None if it is not known to be rounded."""
        match node:
            case {"class": "COLUMN_REF", "column_names": [*qualifiers, name]}:
                for table, column, error in scope.rounded("".join(qualifiers[-1:])):
                    if column == name.lower():
                        return self._column(table, error)
                return None
            case {"class": "SUBQUERY", "subquery_type": "SCALAR"}:
                return self._subquery_error(node["subquery"]["node"], scope)
            case {"class": "FUNCTION" | "WINDOW"}:
                self._visit(node | {"arguments": None}, scope)
                return self._call_error(node, scope)
            case {"class": "CASE", "case_checks": checks}:
                self._visit([each["when_expr"] for each in checks], scope)
                values = [*(each["then_expr"] for each in checks), node["else_expr"]]
                if not (errors := self._errors(values, scope)):
                    return None
                checks = [each | {"then_expr": errors[at]} for at, each in enumerate(checks)]
                return node | {"case_checks": checks, "else_expr": errors[-1]}
            case {"type": "OPERATOR_COALESCE"}:
                errors = self._errors(node["children"], scope)
                return node | {"children": errors} if errors else None
            case {"class": "CAST", "type_expr": {"type_name": kind}} if kind.lower() == "double":
                return self._error(node["child"], scope) or self._one_step(node)
        self._visit(node, scope)
        return None

    def _errors(self, values: list[Node], scope: _Scope) -> list[Node]:
        """Give each value's error once all are cast to doubles, or none if none is rounded."""
        errors = [self._error(each, scope) for each in values]
        if not any(errors):
            return []
        return [error or self._one_step(each) for each, error in zip(values, errors, strict=True)]

    def _call_error(self, call: Node, scope: _Scope) -> Node | None:
        name, operands = call["function_name"], [each["expression"] for each in call["arguments"]]
        if not (errors := self._errors(operands, scope)):
            # Exact operands are only cast, and summed exactly if at all, before the division.
            return self._one_step(call, 3) if name in ("/", "avg", "mean") else None
        if name in _BOUNDS and len(operands) == 2:
            self.adds_doubles |= name in ("+", "-")
            (a, b), (a_error, b_error) = operands, errors
            return self._sql(_BOUNDS[name], result=call, a=a, b=b, a_error=a_error, b_error=b_error)
        if name in _COMPENSATED:
            self.adds_doubles = True
            call |= _calling(_COMPENSATED[name], operands)
            each = self._sql(f"error + {_STEP}", error=errors[0], result=operands[0])
            return call | _calling(name, [each]) | {"distinct": False}
        if name in ("min", "max") and len(operands) == 1:
            return call | _calling(f"arg_{name}", [errors[0], operands[0]])
        if name in ("lag", "lead", "first_value", "last_value") and len(operands) == 1:
            return call | _calling(name, errors)
        return errors[0] if name in ("+", "-", "abs", "nullif") else None

    def _subquery_error(self, query: Node, scope: _Scope) -> Node | None:
        bounded = deepcopy(query)
        self.query(query, scope.ctes, bound=False)
        if not (errors := self.query(bounded, scope.ctes)):
            return None
        error = self._sql(f"(select {next(iter(errors.values()))} from (select 1))")
        error["subquery"]["node"]["from_table"]["subquery"]["node"] = bounded
        return error

    def _one_step(self, value: Node, times: int = 1) -> Node:
        return self._sql(f"{times} * {_STEP}", result=value)

    def _column(self, table: str, name: str) -> Node:
        return self._sql(f"{quoted(table)}.{quoted(name)}" if table else quoted(name))

    def _sql(self, expression: str, **values: Node) -> Node:
        (template,) = parse(self._connection, f"select {expression}")["select_list"]
        filled: Node = substitute(template, values)
        return filled

    def _text(self, expression: Node) -> str:
        select = parse(self._connection, "select 1") | {"select_list": [expression]}
        return unparse(self._connection, select).removeprefix("SELECT ")


def _name(item: Node) -> str:
    """Give the name of a select's item, if it has an alias or is a column."""
    return str(item["alias"] or item.get("column_names", [""])[-1])


def _calling(function: str, operands: list[Node]) -> Node:
    """Give the fields that make a call's node call this function instead."""
    arguments = [{"name": "", "expression": each | {"alias": ""}} for each in operands]
    return {
        "function_name": function,
        "qualified_name": {"path": [function]},
        "arguments": arguments,
    }
