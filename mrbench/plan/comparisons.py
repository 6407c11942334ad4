"""Compares values as SQL does, whatever their types: in conditions and as the keys of joins."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.plan import arithmetic, floats, times
from mrbench.plan.datatypes import Values, is_list, is_text
from mrbench.plan.unscaled import unscaled


def compare(kernel: str, a: Values, b: Values) -> Values:
    """Apply one of Arrow's comparisons, such as "less"."""
    if a.type != b.type:
        a, b = _comparable(a, b)
    elif arithmetic.is_quotient(a):
        a, b = arithmetic.round_quotient(a), arithmetic.round_quotient(b)
    if floats.is_float(a):
        return floats.compare(kernel, a, b)
    if a.type == b.type and isinstance(b, pa.Scalar) and not isinstance(a, pa.Scalar):
        # Decimals compare three times as fast as integers of their last place.
        digits = unscaled(a)
        if digits is not None and (constant := unscaled(pa.repeat(b, 1))) is not None:
            a, b = digits, constant[0]
    return pc.call_function(kernel, [a, b])


def _comparable(a: Values, b: Values) -> list[Values]:
    """Convert operands of two types to types that Arrow compares rightly."""
    if not (arithmetic.is_exact_number(a.type) and arithmetic.is_exact_number(b.type)):
        return _in_one_type(a, b)
    a, b = arithmetic.round_quotient(a), arithmetic.round_quotient(b)
    if pa.types.is_decimal(a.type) and isinstance(b, pa.Scalar):
        # Where the constant fits the column's type, spare Arrow converting the whole column.
        with suppress(pa.ArrowInvalid):
            return [a, pa.scalar(b.as_py(), a.type)]
    if pa.types.is_signed_integer(a.type) and pa.types.is_signed_integer(b.type):
        return [a, b]
    return [a, b] if a.type == b.type else arithmetic.as_decimals(a, b)


def _in_one_type(a: Values, b: Values) -> list[Values]:
    """Convert a pair with a NULL or a float, or of times, to one type. Leave others to Arrow."""
    if pa.types.is_null(a.type):
        return [a.cast(b.type), b]
    if pa.types.is_null(b.type):
        return [a, b.cast(a.type)]
    if floats.is_float(a) or floats.is_float(b):
        return arithmetic.as_floats(a, b)
    if a.type != b.type and times.is_time(a.type) and times.is_time(b.type):
        kind = times.common_time_type(a.type, b.type)
        return [a.cast(kind), b.cast(kind)]
    return [a, b]


def is_in(values: Values, constants: pa.Array) -> Values:
    """Say whether each value is one of the constants. The answer for a NULL is NULL."""
    if not len(constants):
        return pa.repeat(False, len(values))
    if arithmetic.is_exact_number(values.type) and arithmetic.is_exact_number(constants.type):
        values = arithmetic.round_quotient(values)
        kind = arithmetic.common_number_type(values.type, constants.type)
        values = values.cast(kind)
        constants = constants.cast(kind)
    else:
        values, first = _in_one_type(values, constants[0])
        if floats.is_float(first):
            values = floats.canonical(values)
            constants = floats.canonical(floats.to_float(constants, first.type))
        elif times.is_time(first.type):
            constants = constants.cast(first.type)
    found = pc.is_in(values, value_set=constants)
    return only_if(found, values.is_valid()) if values.null_count else found


def coalesce(values: Values, filler: Values) -> Values:
    values, filler = _in_one_type(values, filler)
    return arithmetic.narrow(pc.coalesce(values, filler), values, filler)


def only_if(values: Values, condition: Values) -> Values:
    return pc.if_else(condition, values, pa.scalar(None, values.type))


def common_key_type(left: pa.Field, right: pa.Field) -> pa.DataType:
    """Return the type in which two columns can be joined, or refuse them."""
    a, b = _key_type(left), _key_type(right)
    if a == b:
        return a
    if arithmetic.is_exact_number(a) and arithmetic.is_exact_number(b):
        return arithmetic.common_number_type(a, b)
    if all(pa.types.is_floating(each) or pa.types.is_integer(each) for each in (a, b)):
        return pa.float64()  # the cast refuses an integer that no float equals
    if times.is_time(a) and times.is_time(b):
        return times.common_time_type(a, b)
    if is_text(a) and is_text(b):
        return pa.large_string()
    raise TypeError(
        f"cannot join {left.name}, which is {a}, to {right.name}, which is {b}: cast one of them"
    )


def _key_type(column: pa.Field) -> pa.DataType:
    require_comparable(column)
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def require_comparable(column: pa.Field) -> None:
    """Refuse a list as a key."""
    if is_list(column.type):
        raise TypeError(
            f"cannot group, join or order by {column.name}, which is {column.type}: "
            "use item or explode first"
        )
