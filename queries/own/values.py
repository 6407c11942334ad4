"""Turns a column, as a file holds it, into the type that it has in a scan."""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from mrbench.storage import numbers
from mrbench.storage.faults import Fault, first_fault

#: What stands for NULL in a column that is not text. In text, NA may be Namibia.
NULL_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N"]
#: What is replaced by what in dates and times, to give ISO 8601.
TIME_RESPELLINGS = {"/": "-", " UTC": "Z", " +": "+", " -": "-"}

_NULL = pa.scalar(None, pa.string())


def converted(values: pa.ChunkedArray, kind: pa.DataType, untidy: bool) -> pa.ChunkedArray:
    """Return the values as this type. Only `untidy` text is trimmed and respelled first."""
    if values.type == kind:
        return values
    if untidy and kind != pa.string() and plain_type(values.type) == pa.string():
        return respelled(trimmed(values.cast(pa.string())), kind)
    try:
        # Nanoseconds are cut off. Any other loss is an error.
        are_times = types.is_timestamp(values.type) and types.is_timestamp(kind)
        return values.cast(kind, safe=not (are_times and kind.unit == "us"))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise Fault(f"not {kind} ({error})") from None


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the blanks around each value, and put NULL in place of its markers."""
    text = pc.ascii_trim(text, " ")
    return pc.if_else(pc.is_in(text, pa.array(NULL_MARKERS)), _NULL, text)


def respelled(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Read trimmed text that may have decimal commas, slashes in dates, or 7.0 for 7."""
    try:
        if types.is_integer(kind) and numbers.plainly_cast(text, kind) is None:
            return numbers.whole_numbers(text, kind)
        if types.is_floating(kind) or types.is_decimal(kind):
            text = pc.replace_substring(text, ",", ".")
        if types.is_temporal(kind):
            for old, new in TIME_RESPELLINGS.items():
                text = pc.replace_substring(text, old, new)
            text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
        return text.cast(kind)
    except pa.ArrowInvalid as error:
        raise Fault(f"not {kind} ({error})") from None


def first_unreadable(text: pa.ChunkedArray, kind: pa.DataType) -> str:
    """Return the first of the values that `respelled` refuses."""
    at, _ = first_fault(len(text), lambda count: respelled(text[:count], kind))
    return str(text[at].as_py())


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the one type that a scan gives for all of a family, such as int64 for integers."""
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if types.is_large_string(kind) or types.is_string_view(kind):
        return pa.string()
    if types.is_large_binary(kind) or types.is_binary_view(kind):
        return pa.binary()
    if types.is_integer(kind):
        return pa.decimal128(20, 0) if kind == pa.uint64() else pa.int64()
    if types.is_floating(kind):
        return pa.float64()
    if types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_date(kind):
        return pa.date32()
    if types.is_list(kind) or types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return kind
