"""Exact arithmetic on Arrow columns: a result has every digit, or the kernel raises.

Arrow derives a decimal result's precision from its operands' types and refuses more than 38
digits, however small the values are. Such results are worked out in 76 digits and checked
back into 38.

A quotient cannot have every digit. It keeps 25 decimals while a plan computes with it, and is
rounded to 15 when it is compared or given out. Until then it is known by a 76-digit type of its
own, which no exact value has once it is checked back into 38.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Values: TypeAlias = Any  # an Arrow column or scalar

DIGITS = 38
_ROW_COUNT_DIGITS = 12  # lineitem has 6e11 rows at the largest scale factor

_QUOTIENT = pa.decimal256(48, 25)
_ROUNDED_QUOTIENT = pa.decimal128(DIGITS, 15)
# Two operands may have this many digits together, for a product or quotient that fits in 76.
_OPERAND_DIGITS = 75
_SHORT_QUOTIENT = pa.decimal256(_OPERAND_DIGITS // 2, 20)


def add(a: Values, b: Values) -> Values:
    return _exactly("add_checked", a, b)


def subtract(a: Values, b: Values) -> Values:
    return _exactly("subtract_checked", a, b)


def multiply(a: Values, b: Values) -> Values:
    if is_quotient(a) or is_quotient(b):
        return _round_to(pc.multiply_checked(*_as_factors(a, b)), _QUOTIENT)
    return _exactly("multiply_checked", a, b)


def divide(a: Values, b: Values) -> Values:
    """Divide without truncating whole numbers. The quotient is NULL where the divisor is zero."""
    a, b = _as_factors(a, b)
    divisor = pc.if_else(pc.equal(b, pa.scalar(Decimal(0), b.type)), None, b)
    return _round_to(pc.divide_checked(a, divisor), _QUOTIENT)


def round_quotient(values: Values) -> Values:
    """Round a quotient to the decimals that an answer has. Other values stay as they are."""
    return _round_to(values, _ROUNDED_QUOTIENT) if is_quotient(values) else values


def to_integer(values: Values) -> Values:
    """Cast to 64-bit integers, rounding halves away from zero as SQL's cast does."""
    if pa.types.is_decimal(values.type) and values.type.scale > 0:
        roomy = round_quotient(values).cast(pa.decimal256(2 * DIGITS, values.type.scale))
        values = pc.round(roomy, round_mode="half_towards_infinity")
    return values.cast(pa.int64())


def compare(kernel: str, a: Values, b: Values) -> Values:
    a, b = round_quotient(a), round_quotient(b)
    if pa.types.is_decimal(a.type) and isinstance(b, pa.Scalar):
        # Where the constant fits the column's type, spare Arrow converting the whole column.
        with suppress(pa.ArrowInvalid):
            b = pa.scalar(b.as_py(), a.type)
    if a.type != b.type and (pa.types.is_decimal(a.type) or pa.types.is_decimal(b.type)):
        a, b = _with_room(a, b)
    return pc.call_function(kernel, [a, b])


def is_exact_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def common_number_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """Find a type that holds every value of two integer or decimal types."""
    if a == b:
        return a
    if pa.types.is_integer(a) and pa.types.is_integer(b) and pa.uint64() not in (a, b):
        return pa.int64()
    a, b = _decimal_type(a), _decimal_type(b)
    scale = max(a.scale, b.scale)
    digits = max(a.precision - a.scale, b.precision - b.scale) + scale
    return pa.decimal128(digits, scale) if digits <= DIGITS else pa.decimal256(digits, scale)


def summable(values: Values) -> Values:
    """The values in a type whose sum cannot wrap, which Arrow's sums do in silence."""
    values = _decimal(values)
    return values if values.type.precision + _ROW_COUNT_DIGITS <= DIGITS else _widen(values)


def narrow(values: Values, *operands: Values) -> Values:
    """Check a 76-digit result back into 38 digits, unless one of its operands is a quotient."""
    if any(map(is_quotient, operands)):
        return _round_to(values, _QUOTIENT)
    if not pa.types.is_decimal256(values.type):
        return values
    return values.cast(pa.decimal128(DIGITS, values.type.scale))


def _exactly(kernel: str, a: Values, b: Values) -> Values:
    if pa.types.is_integer(a.type) and pa.types.is_integer(b.type):
        return pc.call_function(kernel, [a.cast(pa.int64()), b.cast(pa.int64())])
    return narrow(pc.call_function(kernel, _with_room(a, b)), a, b)


def _with_room(a: Values, b: Values) -> list[Values]:
    a, b = _decimal(a), _decimal(b)
    return [a, b] if a.type.precision + b.type.precision < DIGITS else [_widen(a), _widen(b)]


def _as_factors(a: Values, b: Values) -> list[Values]:
    """Give two operands as many digits as their product or quotient has room for.

    Arrow truncates a quotient to about as many places as the divisor's type has digits.
    """
    operands = [_decimal(a), _decimal(b)]
    if all(map(is_quotient, operands)):
        return [_round_to(each, _SHORT_QUOTIENT) for each in operands]
    digits = _OPERAND_DIGITS // 2
    if any(map(is_quotient, operands)):
        digits = _OPERAND_DIGITS - _QUOTIENT.precision
    return [
        each if is_quotient(each) else each.cast(pa.decimal256(digits, each.type.scale))
        for each in operands
    ]


def is_quotient(values: Values) -> bool:
    return bool(values.type == _QUOTIENT)


def _round_to(values: Values, kind: pa.DataType) -> Values:
    return pc.round(values, kind.scale).cast(kind)


def _decimal(values: Values) -> Values:
    if pa.types.is_decimal(values.type):
        return values
    kind = _decimal_type(values.type)
    if isinstance(values, pa.Scalar):
        return pa.scalar(Decimal(values.as_py()))  # as few digits as it needs
    return values.cast(kind)


def _decimal_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(kind):
        return kind
    if not pa.types.is_integer(kind):
        raise TypeError(f"exact arithmetic needs integers or decimals, not {kind}")
    return pa.decimal128(10 if kind.bit_width <= 32 else 20, 0)


def _widen(values: Values) -> Values:
    if is_quotient(values):
        return values
    digits = min(values.type.precision, _OPERAND_DIGITS // 2)
    return values.cast(pa.decimal256(digits, values.type.scale))
