"""Numbers and dates from text, in the spellings that leave no doubt about the value."""

import pyarrow as pa
import pyarrow.compute as pc

#: 17, 17.000, .04 and 1e+05.
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# With three digits after it, a comma could mark thousands.
_DECIMAL_COMMA = r"^([-+]?\d+),(\d\d?|\d{4,})$"
# Midnight is the start of the day that is written, whatever the zone.
_MIDNIGHT = r"(?:[T ]00:00(?::00(?:\.0+)?)?)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?"
_DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d{_MIDNIGHT}"


class Fault(ValueError):
    """A cause. Whoever catches it adds the file and the place."""


def whole_numbers(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Read 1.0 and 1e+05 exactly. Doubles would lose the last digits of a large key."""
    text = _matching(pc.ascii_trim_whitespace(text), NUMBER, "is not a number")
    exact = text.cast(pa.decimal256(60, 30))
    whole = exact.cast(pa.decimal256(30, 0), safe=False)
    if len(fractions := text.filter(pc.not_equal(whole.cast(exact.type), exact))):
        raise Fault(f"{fractions[0]} is not a whole number")
    return whole.cast(kind)


def doubles(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read prices as the doubles that they may have been written from, like 0.28999999999999998."""
    text = pc.replace_substring_regex(pc.ascii_trim_whitespace(text), _DECIMAL_COMMA, r"\1.\2")
    return _matching(text, NUMBER, "is not a number like 1234.50").cast(pa.float64())


def dates(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read dates that start with the year, and timestamps at midnight."""
    distinct = text.unique()  # a few thousand, which makes the pattern cheap
    complaint = "is not a date like 1995-03-15, or a timestamp at midnight"
    days = _matching(pc.ascii_trim_whitespace(distinct), _DATE, complaint)
    days = pc.replace_substring(pc.utf8_slice_codeunits(days, 0, 10), "/", "-")
    return pa.chunked_array([days.cast(pa.date32())]).take(pc.index_in(text, distinct))


def _matching(text: pa.ChunkedArray, pattern: str, complaint: str) -> pa.ChunkedArray:
    others = text.filter(pc.invert(pc.match_substring_regex(text, f"^(?:{pattern})$")))
    if len(others):
        raise Fault(f"{others[0].as_py()[:60]!a} {complaint}")
    return text
