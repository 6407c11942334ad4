"""Finds which of a statement's doubles are floats in a plan too.

DuckDB gives every quotient and average as a double, though a plan computes those of exact numbers
as decimals. Floats are the other doubles: those that come from a column of floats, a cast, a
literal with an exponent, or a function such as `sqrt`.
"""

import itertools
from collections.abc import Mapping, Sequence

import pyarrow as pa

from mrbench.checks.syntax import Node, arguments, descendants, is_query, item_name, parts

#: The functions that make a double of exact numbers.
QUOTIENTS = ("/", "avg", "mean")
_FLOAT_TYPES = {"double", "float", "float4", "float8", "real"}
_FLOAT_FUNCTIONS = {"epoch", "sqrt", "exp", "ln", "log", "log2", "log10", "pow", "power", "**", "^"}
_EXACT_FUNCTIONS = {"count", "len", "length", "array_length", "sign", "isnan", "isinf", "isfinite"}
_VALUE_OPERATORS = {"OPERATOR_COALESCE", "ARRAY_EXTRACT", "STRUCT_EXTRACT", "OPERATOR_TRY"}


class Floats:
    """The floats of one statement. A column is known by its name, in whichever subquery."""

    def __init__(self, select: Node, tables: Mapping[str, pa.Schema]) -> None:
        nodes = list(descendants(select))
        read = {node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE"}
        columns = (each for name in tables if name.lower() in read for each in tables[name])
        self._names = {column.name.lower() for column in columns if _holds_floats(column.type)}
        while True:
            found = {name.lower() for node in nodes for name in self._named_by(node)}
            if found <= self._names:
                break
            self._names |= found

    def is_float(self, node: Node) -> bool:
        """Say whether an expression's values are floats, or lists of them."""
        match node:
            case {"class": "COLUMN_REF", "column_names": names}:
                return names[-1].lower() in self._names
            case {"class": "CONSTANT", "literal": {"kind": "NUMERIC", "text": text}}:
                return "e" in text.lower()
            case {"class": "CAST", "type_expr": kind}:
                names = (each.get("type_name", "").lower() for each in descendants(kind))
                return not _FLOAT_TYPES.isdisjoint(names)
            case {"class": "FUNCTION" | "WINDOW"}:
                return self._returns_floats(node)
            case {"class": "CASE", "case_checks": checks}:
                values = [*(each["then_expr"] for each in checks), node["else_expr"]]
                return any(map(self.is_float, values))
            case {"class": "SUBQUERY", "subquery_type": "SCALAR"}:
                return 0 in self.float_places(node["subquery"]["node"])
        return node["type"] in _VALUE_OPERATORS and any(map(self.is_float, parts(node)))

    def float_places(self, query: Node, names: Sequence[str] = ()) -> set[int]:
        """Return the places, from 0, of the floats that a query selects.

        From a star on, only the `names` of its columns can tell.
        """
        places = set()
        for items in map(_items_before_star, _branches(query)):
            places |= {at for at, item in enumerate(items) if self.is_float(item)}
            places |= {at for at in range(len(items), len(names)) if names[at] in self._names}
        return places

    def _returns_floats(self, call: Node) -> bool:
        name = call["function_name"]
        operands = arguments(call)
        if name == "date_part":
            return bool(operands[0].get("literal", {}).get("text", "").lower() == "epoch")
        # A rounded quotient is checked as a float is: near a half its bound is wide, so the ranks
        # cannot tell its whole order.
        inner = (node.get("function_name") for node in descendants(operands))
        if name == "round" and any(function in QUOTIENTS for function in inner):
            return True
        if name in _EXACT_FUNCTIONS:
            return False
        if name == "if":
            operands = operands[1:]
        if name in ("arg_min", "arg_max", "min_by", "max_by"):
            operands = operands[:1]
        return name in _FLOAT_FUNCTIONS or any(map(self.is_float, operands))

    def _named_by(self, node: Node) -> list[str]:
        """Return the names that a query, or a table's list of column names, gives to floats."""
        if is_query(node):
            items = _items_before_star(_branches(node)[0])
            places = self.float_places(node)
            named = [item_name(item) for at, item in enumerate(items) if at in places]
            return named + [item_name(item) for item in _items(node) if self.is_float(item)]
        if "query_node" in node:
            query, names = node["query_node"], node.get("aliases", [])
        elif node.get("type") == "SUBQUERY" and "column_name_alias" in node:
            query, names = node["subquery"]["node"], node["column_name_alias"]
        elif node.get("type") == "TABLE_FUNCTION" and self.is_float(node["function"]):
            return [node["alias"], *node["column_name_alias"]]
        else:
            return []
        return [name for at, name in enumerate(names) if at in self.float_places(query)]


def _holds_floats(kind: pa.DataType) -> bool:
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return pa.types.is_floating(kind) or any(map(_holds_floats, inner))


def _branches(query: Node) -> list[Node]:
    """Return the selects of a union or the like, or else the query itself."""
    if query["type"] != "SET_OPERATION_NODE":
        return [query]
    return [select for child in query["children"] for select in _branches(child)]


def _items(query: Node) -> list[Node]:
    return list(query.get("select_list", []))


def _items_before_star(query: Node) -> list[Node]:
    return list(itertools.takewhile(lambda item: item["class"] != "STAR", _items(query)))
