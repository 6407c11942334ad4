"""Column expressions: inert, printable, and evaluated a whole column at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.plan import arithmetic
from mrbench.plan.arithmetic import Values

Constant: TypeAlias = int | Decimal | str | date
Operand: TypeAlias = "Expr | Constant"


@dataclass(frozen=True, eq=False)
class Expr:
    """A value for each row. Start from `col` and combine with Python's operators."""

    text: str

    def evaluate(self, table: pa.Table) -> Values:
        raise NotImplementedError

    def walk(self) -> Iterator[Expr]:
        yield self

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(f"{self} has a value for each row: use &, | and ~, not and, or and not")

    def __add__(self, other: Operand) -> Expr:
        return _infix(self, "+", other, arithmetic.add)

    def __radd__(self, other: Operand) -> Expr:
        return _infix(other, "+", self, arithmetic.add)

    def __sub__(self, other: Operand) -> Expr:
        return _infix(self, "-", other, arithmetic.subtract)

    def __rsub__(self, other: Operand) -> Expr:
        return _infix(other, "-", self, arithmetic.subtract)

    def __mul__(self, other: Operand) -> Expr:
        return _infix(self, "*", other, arithmetic.multiply)

    def __rmul__(self, other: Operand) -> Expr:
        return _infix(other, "*", self, arithmetic.multiply)

    def __truediv__(self, other: Operand) -> Expr:
        return _infix(self, "/", other, arithmetic.divide)

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return _infix(self, "=", other, partial(arithmetic.compare, "equal"))

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return _infix(self, "<>", other, partial(arithmetic.compare, "not_equal"))

    def __lt__(self, other: Operand) -> Expr:
        return _infix(self, "<", other, partial(arithmetic.compare, "less"))

    def __le__(self, other: Operand) -> Expr:
        return _infix(self, "<=", other, partial(arithmetic.compare, "less_equal"))

    def __gt__(self, other: Operand) -> Expr:
        return _infix(self, ">", other, partial(arithmetic.compare, "greater"))

    def __ge__(self, other: Operand) -> Expr:
        return _infix(self, ">=", other, partial(arithmetic.compare, "greater_equal"))

    def __and__(self, other: Expr) -> Expr:
        return _infix(self, "and", other, pc.and_kleene)

    def __or__(self, other: Expr) -> Expr:
        return _infix(self, "or", other, pc.or_kleene)

    def __invert__(self) -> Expr:
        return Call(f"not ({self})", pc.invert, (self,))

    def between(self, low: Constant, high: Constant) -> Expr:
        """Both bounds included, as in SQL."""
        return (self >= low) & (self <= high)

    def within(self, start: date, end: date) -> Expr:
        """From `start` up to but not including `end`."""
        return (self >= start) & (self < end)

    def is_in(self, values: Iterable[Constant]) -> Expr:
        values = list(values)
        listed = ", ".join(str(_expr(value)) for value in values)
        return Call(f"{self} in ({listed})", partial(pc.is_in, value_set=pa.array(values)), (self,))

    def starts_with(self, text: str) -> Expr:
        return Call(f"{self} starts with {text!r}", partial(pc.starts_with, pattern=text), (self,))

    def ends_with(self, text: str) -> Expr:
        return Call(f"{self} ends with {text!r}", partial(pc.ends_with, pattern=text), (self,))

    def contains(self, *words: str) -> Expr:
        """Holds the words in this order: LIKE '%first%second%'."""
        # Not Arrow's match_like, whose shortcut for one word misreads escapes.
        pattern = "(?s)" + ".*".join(map(re.escape, words))
        text = f"{self} contains {' then '.join(map(repr, words))}"
        return Call(text, partial(pc.match_substring_regex, pattern=pattern), (self,))

    def left(self, characters: int) -> Expr:
        kernel = partial(pc.utf8_slice_codeunits, start=0, stop=characters)
        return Call(f"left({self}, {characters})", kernel, (self,))

    def year(self) -> Expr:
        return Call(f"year({self})", pc.year, (self,))

    def as_integer(self) -> Expr:
        """Sums are decimals, so that they cannot wrap. This checks one back into 64 bits."""
        return Call(self.text, partial(pc.cast, target_type=pa.int64()), (self,))

    def fill_null(self, value: Constant) -> Expr:
        return Call(f"coalesce({self}, {value})", pc.coalesce, (self, _expr(value)))

    def only_if(self, condition: Expr) -> Expr:
        """NULL, which aggregates skip, where the condition does not hold."""
        return Call(f"({self} if {condition})", _only_if, (self, condition))


@dataclass(frozen=True, eq=False)
class Column(Expr):
    def evaluate(self, table: pa.Table) -> Values:
        return table[self.text]


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Constant

    def evaluate(self, table: pa.Table) -> Values:
        return pa.scalar(self.value)


@dataclass(frozen=True, eq=False)
class Call(Expr):
    kernel: Callable[..., Values]
    operands: tuple[Expr, ...]
    operator: str | None = None

    def evaluate(self, table: pa.Table) -> Values:
        values = [operand.evaluate(table) for operand in self.operands]
        first, others = values[0], values[1:]
        if _is_coded(first) and all(isinstance(each, pa.Scalar) for each in others):
            # Once for each distinct value, and not for each row.
            chunks = (self.kernel(c.dictionary, *others).take(c.indices) for c in first.chunks)
            return pa.chunked_array(chunks)
        return self.kernel(*map(decoded, values))

    def walk(self) -> Iterator[Expr]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


class _Columns:
    def __getattr__(self, name: str) -> Expr:
        if name.startswith("_"):
            raise AttributeError(name)
        return Column(name)


col = _Columns()


def _expr(operand: Operand) -> Expr:
    if isinstance(operand, Expr):
        return operand
    if not isinstance(operand, Constant):
        raise TypeError(f"{operand!r} is not exact: write an int, Decimal, str or date")
    return Literal(repr(operand) if isinstance(operand, str) else str(operand), operand)


_BINDING = {"or": 0, "and": 1, "+": 3, "-": 3, "*": 4, "/": 4}
_COMPARISON = 2


def _infix(left: Operand, operator: str, right: Operand, kernel: Callable[..., Values]) -> Expr:
    def bracketed(operand: Expr, binding: int) -> str:
        inner = operand.operator if isinstance(operand, Call) else None
        loose = inner is not None and _BINDING.get(inner, _COMPARISON) < binding
        return f"({operand})" if loose else str(operand)

    a, b, binding = _expr(left), _expr(right), _BINDING.get(operator, _COMPARISON)
    associative = operator in ("and", "or")
    text = f"{bracketed(a, binding)} {operator} {bracketed(b, binding + (not associative))}"
    return Call(text, kernel, (a, b), operator)


def _is_coded(values: Values) -> bool:
    """As a scan gives columns with few values to its first select."""
    return pa.types.is_dictionary(values.type) and len(values) > 0 and not values.null_count


def decoded(values: Values) -> Values:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def decoded_table(table: pa.Table) -> pa.Table:
    return pa.table([*map(decoded, table.columns)], table.column_names)


def _only_if(values: Values, condition: Values) -> Values:
    return pc.if_else(condition, values, None)
