"""Arithmetic on decimals in 64 bits, wherever their values prove that it cannot wrap.

That gives the values and the types that `arithmetic` does, several times as fast.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pyarrow as pa

from mrbench.plan import arithmetic
from mrbench.plan.datatypes import Values
from mrbench.plan.unscaled import Whole, contiguous, integers, magnitude, scaled, unscaled

OPERATORS = {"+": arithmetic.add, "-": arithmetic.subtract, "*": arithmetic.multiply}


@dataclass(frozen=True)
class Digits:
    """Exact numbers without NULLs, as whole numbers of their last place."""

    values: Whole  # a constant has one
    bound: int  # no absolute value is larger
    type: pa.DataType
    constant: pa.Scalar | None = None

    @classmethod
    def of(cls, numbers: Values) -> Self | None:
        """Return the digits of a column or a constant, or None if 64 bits cannot hold them."""
        constant = numbers if isinstance(numbers, pa.Scalar) else None
        column = numbers if constant is None else pa.repeat(constant, 1)
        values = unscaled(column)
        if pa.types.is_signed_integer(column.type) and len(column) and not column.null_count:
            values = integers(contiguous(column)).astype(np.int64, copy=False)
        return None if values is None else cls(values, magnitude(values), column.type, constant)

    @property
    def scale(self) -> int:
        return int(self.type.scale) if pa.types.is_decimal(self.type) else 0

    def as_column(self) -> pa.Array:
        return scaled(self.values, self.type)


def calculate(operator: str, a: Digits, b: Digits) -> Digits | None:
    """Apply one of the OPERATORS, or return None unless that gives a column of such decimals."""
    if a.constant is not None and b.constant is not None:
        return None
    if not (pa.types.is_decimal(a.type) or pa.types.is_decimal(b.type)):
        return None
    kind = _result_type(operator, a.type, a.constant, b.type, b.constant)
    if operator == "*":
        bound = a.bound * b.bound
        return Digits(a.values * b.values, bound, kind) if bound < 2**63 else None
    a_factor, b_factor = 10 ** (kind.scale - a.scale), 10 ** (kind.scale - b.scale)
    bound = max(a.bound, 1) * a_factor + max(b.bound, 1) * b_factor
    if bound >= 2**63:
        return None
    x = a.values if a_factor == 1 else a.values * a_factor
    y = b.values if b_factor == 1 else b.values * b_factor
    return Digits(x + y if operator == "+" else x - y, bound, kind)


@lru_cache
def _result_type(
    operator: str,
    a_type: pa.DataType,
    a_constant: pa.Scalar | None,
    b_type: pa.DataType,
    b_constant: pa.Scalar | None,
) -> pa.DataType:
    a = pa.array([], a_type) if a_constant is None else a_constant
    b = pa.array([], b_type) if b_constant is None else b_constant
    return OPERATORS[operator](a, b).type
