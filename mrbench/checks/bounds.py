"""The most that rounding can move the result of each operation, as expressions of SQL.

A plan sums quotients exactly, but floats plainly and in any order. So each column of errors has a
twin, for an answer in floats, which adds the most that such sums can be off by.
"""

from collections.abc import Iterable
from functools import partial

import duckdb

from mrbench.checks.syntax import Node, arguments, calling, descendants, expression, substitute

#: With a number after it, it names a column of errors.
BOUND = "mrbench_bound_"
#: With the name of such a column, it names the twin.
FLOAT_BOUND = "{}_as_floats"
COMPENSATED = {"sum": "fsum", "avg": "favg", "mean": "favg"}

# The error of one operation or cast: a few times that of rounding once to a double.
_STEP = f"{2.0**-51} * abs(result)"
#: The error of a result, from its operands and their errors.
ARITHMETIC = {
    "+": f"a_error + b_error + {_STEP}",
    "-": f"a_error + b_error + {_STEP}",
    "*": f"a_error * (abs(b) + b_error) + b_error * abs(a) + {_STEP}",
    # A divisor that is mostly error may really be zero, and would excuse any answer.
    "/": f"if(100 * b_error < abs(b), (a_error + b_error * abs(result)) / abs(b), 0) + {_STEP}",
}

# An addition rounds by at most 2**-53 of its result. The 1% covers the errors of the errors, up to
# 10**13 rows.
_ADDITION_ERROR = 1.01 * 2.0**-53
_ADDITION = "mrbench_addition_error"  # stands for that in a twin, and elsewhere for 0
# In whatever order floats are added, no partial sum exceeds that of all the positive values, or
# that of all the negative ones. Adding a zero does not round.
_FLOAT_SUM = f"errors + {_ADDITION} * nonzero * (magnitude + abs(total)) / 2"
# Nor does any sum of whole numbers that stays below 2**53.
_IS_EXACT_SUM = f"nonzero <= 1 or (all_whole and magnitude < {2**53})"
# Floats are known by their names, which a column of exact numbers may share. Its sum stays exact.
_IF_DOUBLES = "if(typeof(plain) = 'DOUBLE', cast_to_type(compensated, plain), plain)"


def with_twins(errors: Iterable[str]) -> list[str]:
    """Return the names of these columns of errors, each followed by its twin's."""
    return [name for error in errors for name in (error, FLOAT_BOUND.format(error))]


class Bounds:
    """Builds the expression for an operation's error from those for its operands'."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._sql = partial(expression, connection)

    def one_step(self, value: Node, times: int = 1) -> Node:
        """Return the error of a value that was exact until it was rounded so many times."""
        return self._sql(f"{times} * {_STEP}", result=value)

    def arithmetic(self, call: Node, errors: list[Node]) -> Node:
        """Return the error of a sum, difference, product or quotient of two operands."""
        a, b = arguments(call)
        bound = ARITHMETIC[call["function_name"]]
        return self._sql(bound, result=call, a=a, b=b, a_error=errors[0], b_error=errors[1])

    def rounded(self, call: Node, error: Node) -> Node:
        """Return the error of a call of `round`, which may go either way near a half."""
        value, *digits = arguments(call)
        ends = (self._sql(f"a {sign} error", a=value, error=error) for sign in "-+")
        low, high = (call | calling("round", [end, *digits]) for end in ends)
        return self._sql("high - low", high=high, low=low)

    def exact_sum(self, call: Node, error: Node) -> Node:
        """Compensate a sum or average that a plan adds up exactly, and return its error."""
        name = call["function_name"]
        (value,) = arguments(call)
        call |= calling(COMPENSATED[name], [value])
        each = self._sql(f"error + {_STEP}", error=error, result=value)
        return call | calling(name, [each]) | {"distinct": False}

    def float_sum(self, call: Node, error: Node | None) -> Node:
        """Compensate a sum or average of floats, and return its error."""
        name = call["function_name"]
        (value,) = arguments(call)
        plain = call.copy()
        compensated = call | calling(COMPENSATED[name], [value])
        call.clear()
        call |= self._sql(_IF_DOUBLES, plain=plain, compensated=compensated)
        call["alias"] = plain["alias"]

        def over_rows(function: str, sql: str) -> Node:
            each = self._sql(sql, result=value, error=error or self._sql("0"))
            return plain | calling(function, [each]) | {"distinct": False}

        of_sum = self._sql(
            f"if({_IS_EXACT_SUM}, {'errors' if error else 0}, {_FLOAT_SUM})",
            errors=over_rows("sum", f"error + {_STEP}"),
            nonzero=over_rows("count", "nullif(result, 0)"),
            magnitude=over_rows("sum", "abs(result)"),
            total=over_rows("fsum", "result"),
            all_whole=over_rows("bool_and", "result = trunc(result)"),
        )
        if name == "sum":
            return of_sum
        count = plain | calling("count", [value])
        return self._sql(f"of_sum / n + {_STEP}", of_sum=of_sum, n=count, result=compensated)

    def columns(self, error: Node, name: str) -> list[Node]:
        """Return a select's items for a column of errors and its twin."""
        own = substitute(error, {_ADDITION: self._sql("0")})
        twin = substitute(error, {_ADDITION: self._sql(repr(_ADDITION_ERROR))})
        for node in descendants(twin):
            if node.get("class") == "COLUMN_REF":
                *table, column = node["column_names"]
                if column.startswith(BOUND) and column.removeprefix(BOUND).isdecimal():
                    node["column_names"] = [*table, FLOAT_BOUND.format(column)]
        return [own | {"alias": name}, twin | {"alias": FLOAT_BOUND.format(name)}]
