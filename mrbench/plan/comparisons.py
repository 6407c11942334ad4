"""Compares values of unlike types."""

import pyarrow as pa

from mrbench.plan import arithmetic

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def common_key_type(left: pa.Field, right: pa.Field) -> pa.DataType:
    """Find the type in which two columns can be joined, or refuse them."""
    a, b = (_value_type(each.type) for each in (left, right))
    if a == b:
        return a
    if arithmetic.is_exact_number(a) and arithmetic.is_exact_number(b):
        return arithmetic.common_number_type(a, b)
    if a in _TEXT_TYPES and b in _TEXT_TYPES:
        return pa.large_string()
    raise TypeError(f"cannot join {left.name}, which is {a}, to {right.name}, which is {b}")


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
