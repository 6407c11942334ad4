"""Column expressions: inert, printable, and evaluated a whole column at a time."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property, partial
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

    is_aggregate = False

    def evaluate(self, table: pa.Table) -> Values:
        raise NotImplementedError

    def as_column(self, table: pa.Table) -> Values:
        """Evaluate it for each of the table's rows, even if it is a constant."""
        values = self.evaluate(table)
        return pa.repeat(values, len(table)) if isinstance(values, pa.Scalar) else values

    @property
    def inputs(self) -> tuple[Expr, ...]:
        """The expressions that it is computed from, in the same row."""
        return ()

    @cached_property
    def signature(self) -> str:
        """A hash of its structure, which tells apart expressions that print alike."""
        return hashlib.sha256(repr(self._structure()).encode()).hexdigest()[:16]

    def _structure(self) -> list[object]:
        return [type(self).__name__, self.text, *(each.signature for each in self.inputs)]

    def walk(self) -> Iterator[Expr]:
        yield self
        for each in self.inputs:
            yield from each.walk()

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

    def __rtruediv__(self, other: Operand) -> Expr:
        return _infix(other, "/", self, arithmetic.divide)

    def __neg__(self) -> Expr:
        return 0 - self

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

    def __rand__(self, other: bool) -> Expr:
        return _infix(other, "and", self, pc.and_kleene)

    def __or__(self, other: Expr) -> Expr:
        return _infix(self, "or", other, pc.or_kleene)

    def __ror__(self, other: bool) -> Expr:
        return _infix(other, "or", self, pc.or_kleene)

    def __invert__(self) -> Expr:
        return Call(f"not ({self})", pc.invert, (self,))

    def between(self, low: Constant, high: Constant) -> Expr:
        """Both bounds included, as in SQL."""
        return (self >= low) & (self <= high)

    def within(self, start: date, end: date) -> Expr:
        """From `start` up to but not including `end`."""
        return (self >= start) & (self < end)

    def is_in(self, values: Constant | Iterable[Constant]) -> Expr:
        """SQL's IN, over one constant or several. It is NULL for a NULL, and so is its negation."""
        constants = [values] if isinstance(values, Constant) else list(values)
        for each in constants:
            if not isinstance(as_expression(each), Literal):
                raise TypeError(f"is_in takes constants: to compare with {each}, use == or a join")
        try:
            constants = sorted(constants)  # a set's order differs between processes
        except TypeError:
            raise TypeError(f"is_in takes constants of one type, not {constants}") from None
        if any(isinstance(each, Decimal) for each in constants):
            value_set = pa.array(map(Decimal, constants))  # type: ignore[arg-type]
        else:
            value_set = pa.array(constants)
        listed = ", ".join(str(as_expression(each)) for each in constants)
        text = f"{_bracketed(self, _COMPARISON + 1)} in ({listed})"
        return Call(text, partial(_is_in, value_set=value_set), (self,), "in")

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
        """Round to a 64-bit integer. Sums are decimals, so that they cannot wrap."""
        return Call(f"integer({self})", arithmetic.to_integer, (self,))

    def fill_null(self, value: Operand) -> Expr:
        filler = as_expression(value)
        return Call(f"coalesce({self}, {filler})", _coalesce, (self, filler))

    def only_if(self, condition: Expr) -> Expr:
        """NULL, which aggregates skip, where the condition does not hold."""
        return Call(f"({self} if {condition})", _only_if, (self, as_expression(condition)))


@dataclass(frozen=True, eq=False)
class Column(Expr):
    def evaluate(self, table: pa.Table) -> Values:
        return table[self.text]


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Constant

    def evaluate(self, table: pa.Table) -> Values:
        return pa.scalar(self.value)

    def _structure(self) -> list[object]:
        return [*super()._structure(), type(self.value).__name__]


@dataclass(frozen=True, eq=False)
class Call(Expr):
    kernel: Callable[..., Values]
    operands: tuple[Expr, ...]
    operator: str | None = None

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.operands

    def evaluate(self, table: pa.Table) -> Values:
        values = [operand.evaluate(table) for operand in self.operands]
        try:
            return self._apply(values)
        except (TypeError, NotImplementedError):
            raise type_error(self, self.operands, values) from None

    def _apply(self, values: list[Values]) -> Values:
        first, others = values[0], values[1:]
        if _is_coded(first) and all(isinstance(each, pa.Scalar) for each in others):
            # Once for each distinct value, and not for each row.
            chunks = (self.kernel(c.dictionary, *others).take(c.indices) for c in first.chunks)
            return pa.chunked_array(chunks)
        return self.kernel(*map(decoded, values))


class _Columns:
    def __getattr__(self, name: str) -> Expr:
        if name.startswith("_"):
            raise AttributeError(name)
        return Column(name)


col = _Columns()


def as_expression(operand: Operand) -> Expr:
    if isinstance(operand, Expr):
        return operand
    if operand is None:
        raise TypeError("None is not a value: to test for NULL, compare after fill_null")
    if not isinstance(operand, Constant):
        raise TypeError(f"{operand!r} is not exact: write an int, Decimal, str or date")
    return Literal(repr(operand) if isinstance(operand, str) else str(operand), operand)


_BINDING = {"or": 0, "and": 1, "+": 3, "-": 3, "*": 4, "/": 4}
_COMPARISON = 2


def _infix(left: Operand, operator: str, right: Operand, kernel: Callable[..., Values]) -> Expr:
    a, b, binding = as_expression(left), as_expression(right), _BINDING.get(operator, _COMPARISON)
    right_binding = binding if operator in ("and", "or") else binding + 1
    text = f"{_bracketed(a, binding)} {operator} {_bracketed(b, right_binding)}"
    return Call(text, kernel, (a, b), operator)


def _bracketed(operand: Expr, binding: int) -> str:
    """Print an operand, in brackets if its own operator binds less tightly than `binding`."""
    inner = operand.operator if isinstance(operand, Call) else None
    loose = inner is not None and _BINDING.get(inner, _COMPARISON) < binding
    return f"({operand})" if loose else str(operand)


def type_error(whole: Expr, operands: Iterable[Expr], values: Iterable[Values]) -> TypeError:
    """Say that an expression cannot be computed from operands of these values' types."""
    pairs = zip(operands, values, strict=True)
    found = " and ".join(f"{operand} is {decoded(each).type}" for operand, each in pairs)
    return TypeError(f"cannot compute {whole}, where {found}")


def _is_coded(values: Values) -> bool:
    """As a scan gives columns with few values to its first select."""
    return pa.types.is_dictionary(values.type) and len(values) > 0 and not values.null_count


def decoded(values: Values) -> Values:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def decoded_table(table: pa.Table) -> pa.Table:
    if not table.num_columns:
        return table
    return pa.table([*map(decoded, table.columns)], table.column_names)


def _is_in(values: Values, value_set: pa.Array) -> Values:
    if not len(value_set):
        return pa.repeat(False, len(values))
    values = arithmetic.round_quotient(values)
    if arithmetic.is_exact_number(values.type) and arithmetic.is_exact_number(value_set.type):
        kind = arithmetic.common_number_type(values.type, value_set.type)
        values, value_set = values.cast(kind), value_set.cast(kind)
    found = pc.is_in(values, value_set=value_set)
    return _only_if(found, values.is_valid()) if values.null_count else found


def _coalesce(values: Values, filler: Values) -> Values:
    return arithmetic.narrow(pc.coalesce(values, filler), values, filler)


def _only_if(values: Values, condition: Values) -> Values:
    return pc.if_else(condition, values, None)
