"""Exact arithmetic on Arrow columns: a result has every digit, or the kernel raises.

Arrow derives a decimal result's precision from its operands' types and refuses more than 38
digits, however small the values are. Such results are worked out in 76 digits and checked
back into 38.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Values: TypeAlias = Any  # an Arrow column or scalar

DIGITS = 38
RATIO_PLACES = 15
_ROW_COUNT_DIGITS = 12  # lineitem has 6e11 rows at the largest scale factor


def add(a: Values, b: Values) -> Values:
    return _exactly("add_checked", a, b)


def subtract(a: Values, b: Values) -> Values:
    return _exactly("subtract_checked", a, b)


def multiply(a: Values, b: Values) -> Values:
    return _exactly("multiply_checked", a, b)


def divide(a: Values, b: Values) -> Values:
    """A quotient rounded to RATIO_PLACES decimals; NULL where the divisor is zero."""
    a, b = _widen(_decimal(a)), _decimal(b)
    # Arrow truncates a quotient, to about as many places as the divisor's type has digits.
    b = b.cast(pa.decimal256(DIGITS - 1, b.type.scale))
    divisor = pc.if_else(pc.equal(b, pa.scalar(Decimal(0), b.type)), None, b)
    quotient = pc.divide_checked(a, divisor)
    return pc.round(quotient, RATIO_PLACES).cast(pa.decimal128(DIGITS, RATIO_PLACES))


def compare(kernel: str, a: Values, b: Values) -> Values:
    if pa.types.is_decimal(a.type) and isinstance(b, pa.Scalar):
        # Where the constant fits the column's type, spare Arrow converting the whole column.
        with suppress(pa.ArrowInvalid):
            b = pa.scalar(b.as_py(), a.type)
    if a.type != b.type and (pa.types.is_decimal(a.type) or pa.types.is_decimal(b.type)):
        a, b = _with_room(a, b)
    return pc.call_function(kernel, [a, b])


def summable(values: Values) -> Values:
    """The values in a type whose sum cannot wrap, which Arrow's sums do in silence."""
    values = _decimal(values)
    return values if values.type.precision + _ROW_COUNT_DIGITS <= DIGITS else _widen(values)


def narrow(values: Values) -> Values:
    """Check a 76-digit result back into 38 digits."""
    if not pa.types.is_decimal256(values.type):
        return values
    return values.cast(pa.decimal128(DIGITS, values.type.scale))


def _exactly(kernel: str, a: Values, b: Values) -> Values:
    if pa.types.is_integer(a.type) and pa.types.is_integer(b.type):
        return pc.call_function(kernel, [a.cast(pa.int64()), b.cast(pa.int64())])
    return narrow(pc.call_function(kernel, _with_room(a, b)))


def _with_room(a: Values, b: Values) -> list[Values]:
    a, b = _decimal(a), _decimal(b)
    return [a, b] if a.type.precision + b.type.precision < DIGITS else [_widen(a), _widen(b)]


def _decimal(values: Values) -> Values:
    if pa.types.is_decimal(values.type):
        return values
    if not pa.types.is_integer(values.type):
        raise TypeError(f"exact arithmetic needs integers or decimals, not {values.type}")
    if isinstance(values, pa.Scalar):
        return pa.scalar(Decimal(values.as_py()))  # as few digits as it needs
    return values.cast(pa.decimal128(10 if values.type.bit_width <= 32 else 20, 0))


def _widen(values: Values) -> Values:
    # Two operands of 37 digits are the most whose product or quotient fits in 76.
    return values.cast(pa.decimal256(min(values.type.precision, DIGITS - 1), values.type.scale))
