"""Numbers from text, in the spellings that leave no doubt about the value."""

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.storage.faults import Fault

#: 17, 17.000, .04 and 1e+05.
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# With three digits after it, a comma could mark thousands.
_DECIMAL_COMMA = r"^([-+]?\d+),(\d\d?|\d{4,})$"


def plainly_cast(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Convert values that are spelled as every reader expects, or return None if any is not."""
    try:
        text.drop_null()[:1].cast(kind)  # a cast that fails goes on, and each failure is slow
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def whole_numbers(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Read 1.0 and 1e+05 exactly. Doubles would lose the last digits of a large key."""
    text = matching(pc.ascii_trim_whitespace(text), NUMBER, "is not a number")
    exact = text.cast(pa.decimal256(60, 30))
    whole = exact.cast(pa.decimal256(30, 0), safe=False)
    fractions = text.filter(pc.not_equal(whole.cast(exact.type), exact))
    if len(fractions):
        raise Fault(f"{fractions[0]} is not a whole number")
    return whole.cast(kind)


def with_decimal_point(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Respell 1,5 as 1.5, and refuse whatever else is not a number."""
    text = pc.replace_substring_regex(pc.ascii_trim_whitespace(text), _DECIMAL_COMMA, r"\1.\2")
    return matching(text, NUMBER, "is not a number like 1234.50")


def matching(text: pa.ChunkedArray, pattern: str, complaint: str) -> pa.ChunkedArray:
    """Return the values, or refuse the first that does not match the pattern whole."""
    others = text.filter(pc.invert(pc.match_substring_regex(text, f"^(?:{pattern})$")))
    if len(others):
        raise Fault(f"{others[0].as_py()[:60]!a} {complaint}")
    return text
