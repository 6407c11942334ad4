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

from mrbench.checks.bounds import ARITHMETIC, BOUND, COMPENSATED, Bounds, with_twins
from mrbench.checks.floats import QUOTIENTS, Floats
from mrbench.checks.syntax import (
    Node,
    arguments,
    calling,
    descendants,
    expression,
    is_query,
    item_name,
    parse,
    parts,
    quoted,
    unparse,
)

#: For each rounded column of a query, by its name in lower case: the column with its error.
ErrorColumns: TypeAlias = dict[str, str]


def with_error_bounds(
    empty: duckdb.DuckDBPyConnection, sql: str, floats: Floats
) -> tuple[str, ErrorColumns]:
    """Return the statement with its error columns after its own, and the names of those.

    It stays as it is unless it adds, subtracts, sums or rounds doubles. `empty` has its tables.
    """
    select = parse(empty, sql)
    if _would_see_added_columns(select):
        return sql, {}
    rewriter = _Rewriter(empty, floats)
    errors = rewriter.query(select, {})
    if not rewriter.needs_bounds or rewriter.lost_track:
        return sql, {}
    original = empty.sql(sql)
    try:
        text = unparse(empty, select)
        rewritten = empty.sql(text)
    except duckdb.Error:
        return sql, {}
    columns = [*original.columns, *with_twins(errors.values())]
    if rewritten.columns != columns or rewritten.types[: len(original.types)] != original.types:
        return sql, {}
    return text, errors


def _would_see_added_columns(select: Node) -> bool:
    """Say whether the statement takes columns by place or by pattern, or pivots them."""
    return any(
        node.get("type") in ("POSITIONAL_REFERENCE", "PIVOT")
        or (node.get("class") == "STAR" and node["columns"])
        for node in descendants(select)
    )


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

    def __init__(self, connection: duckdb.DuckDBPyConnection, floats: Floats) -> None:
        self.needs_bounds = False
        #: Whether a bound may have gone to the wrong column.
        self.lost_track = False
        self._connection = connection
        self._bounds = Bounds(connection)
        self._floats = floats
        self._numbers = itertools.count()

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
                    error = self._bounds.one_step(value)
                errors[name.lower()] = f"{BOUND}{next(self._numbers)}"
                node["select_list"] += self._bounds.columns(error, errors[name.lower()])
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
        renamed = {
            item_name(item).lower(): new.lower() for item, new in zip(own, names, strict=False)
        }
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
            query = table["subquery"]["node"]
            errors = self._derived(query, table["column_name_alias"], scope.ctes)
            scope.tables.append((alias, errors))
        elif table["type"] == "BASE_TABLE":
            name = table["table_name"].lower()
            errors = scope.ctes.get(name, {})
            if errors and table["column_name_alias"]:
                self.lost_track = True
            scope.tables.append((alias or name, errors))
        else:
            self._visit(table, scope)

    def _outputs(self, item: Node, scope: _Scope) -> list[tuple[str, Node, Node]]:
        """Return the name, value and error of each rounded column that a select's item makes."""
        if item["class"] != "STAR":
            original = deepcopy(item)
            error = self._error(item, scope)
            if error is None:
                return []
            item["alias"] = item_name(item) or self._text(original)
            return [(item["alias"], item, error)]
        rounded = scope.rounded(item["relation_name"])
        changed = [*item["exclude_list"], *(each["key"] for each in item["replace_list"])]
        changed += [each["key"]["column"] for each in item["rename_list"]]
        item["exclude_list"] += with_twins(sorted({error for _, _, error in rounded}))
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
        """Return an expression for this one's error, or None if it is not known to be rounded."""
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
                errors = self._errors(values, scope)
                if not errors:
                    return None
                checks = [each | {"then_expr": errors[at]} for at, each in enumerate(checks)]
                return node | {"case_checks": checks, "else_expr": errors[-1]}
            case {"type": "OPERATOR_COALESCE"}:
                errors = self._errors(node["children"], scope)
                return node | {"children": errors} if errors else None
            case {"class": "CAST", "type_expr": {"type_name": kind}} if kind.lower() == "double":
                return self._error(node["child"], scope) or self._bounds.one_step(node)
        self._visit(node, scope)
        return None

    def _errors(self, values: list[Node], scope: _Scope) -> list[Node]:
        """Return each value's error once all are cast to doubles, or none if none is rounded."""
        errors = [self._error(each, scope) for each in values]
        if not any(errors):
            return []
        return [
            error or self._bounds.one_step(each) for each, error in zip(values, errors, strict=True)
        ]

    def _call_error(self, call: Node, scope: _Scope) -> Node | None:
        name = call["function_name"]
        operands = arguments(call)
        errors = self._errors(operands, scope)
        is_float = self._floats.is_float(call)
        if is_float and name in COMPENSATED:
            self.needs_bounds = True
            return self._bounds.float_sum(call, errors[0] if errors else None)
        if not errors:
            # Exact operands are only cast, and summed exactly if at all, before the division.
            return self._bounds.one_step(call, 3) if name in QUOTIENTS else None
        if name in ARITHMETIC and len(operands) == 2:
            if name in ("+", "-"):
                self.needs_bounds = True
            return self._bounds.arithmetic(call, errors)
        if name in COMPENSATED:
            self.needs_bounds = True
            return self._bounds.exact_sum(call, errors[0])
        if name in ("min", "max") and len(operands) == 1:
            if is_float:  # whose errors are wide enough to make another row's the least or greatest
                return call | calling("max", errors)
            return call | calling(f"arg_{name}", [errors[0], operands[0]])
        if name in ("lag", "lead", "first_value", "last_value") and len(operands) == 1:
            return call | calling(name, errors)
        if is_float and name == "round":
            self.needs_bounds = True
            return self._bounds.rounded(call, errors[0])
        return errors[0] if name in ("+", "-", "abs", "nullif") else None

    def _subquery_error(self, query: Node, scope: _Scope) -> Node | None:
        bounded = deepcopy(query)
        self.query(query, scope.ctes, bound=False)
        errors = self.query(bounded, scope.ctes)
        if not errors:
            return None
        error = expression(
            self._connection, f"(select {next(iter(errors.values()))} from (select 1))"
        )
        error["subquery"]["node"]["from_table"]["subquery"]["node"] = bounded
        return error

    def _column(self, table: str, name: str) -> Node:
        return expression(
            self._connection, f"{quoted(table)}.{quoted(name)}" if table else quoted(name)
        )

    def _text(self, item: Node) -> str:
        select = parse(self._connection, "select 1") | {"select_list": [item]}
        return unparse(self._connection, select).removeprefix("SELECT ")
