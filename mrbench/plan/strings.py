"""Splits text, searches it with RE2's regular expressions, and takes lists apart."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.datatypes import Values, is_list

_WHITE_SPACE = " \t\n\f\r"  # RE2's \s
# The parts of a pattern that may hold a round bracket. Only the last opens a numbered group.
_PATTERN_PART = re.compile(
    r"""
      \\Q.*?(?:\\E|$)                           # quoted text
    | \\.                                       # an escape
    | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]     # a class of characters
    | (?P<opening>\((?:\?P?<\w+>|(?!\?)))
    """,
    re.VERBOSE | re.DOTALL,
)


def words(texts: Values) -> Values:
    """Split each text at runs of white space, into a list that has no empty word."""
    trimmed = pc.ascii_trim(texts, _WHITE_SPACE)
    # The faster function also splits at a vertical tab, which is no white space to SQL.
    if pc.any(pc.match_substring(trimmed, "\v")).as_py():
        lists = pc.split_pattern_regex(trimmed, r"\s+")
    else:
        lists = pc.ascii_split_whitespace(trimmed)
    return pc.if_else(pc.equal(trimmed, ""), pa.scalar([], lists.type), lists)


def require_pattern(pattern: str) -> None:
    """Refuse what is not a regular expression to RE2."""
    if not isinstance(pattern, str):
        raise TypeError(f"a regular expression is written as text, not as {pattern!r}")
    try:
        pc.match_substring_regex(pa.array([""]), pattern)  # with no row, Arrow would not look
    except pa.ArrowInvalid as error:
        cause = str(error).removeprefix("Invalid regular expression: ")
        raise ValueError(
            f"cannot read the regular expression {pattern} ({cause}): "
            "write it for RE2, which has no look-around and no back-references"
        ) from None


def capturing_only(pattern: str, number: int) -> str:
    """Rewrite a pattern so that this group has a name, as Arrow needs, and no other captures."""
    require_pattern(pattern)
    openings = [part.span() for part in _PATTERN_PART.finditer(pattern) if part["opening"]]
    if number not in range(len(openings) + 1):
        raise ValueError(
            f"the regular expression {pattern} has no group {number!r}: "
            f"give a number from 0, for the whole match, to {len(openings)}"
        )
    for each, (start, end) in reversed(list(enumerate(openings, start=1))):
        opening = "(?P<wanted>" if each == number else "(?:"
        pattern = pattern[:start] + opening + pattern[end:]
    return f"(?P<wanted>{pattern})" if number == 0 else pattern


def captured(texts: Values, pattern: str) -> Values:
    """Return what the pattern's one group holds in its first match, or else the empty text."""
    found = pc.struct_field(pc.extract_regex(texts, pattern), 0)
    return pc.if_else(texts.is_valid(), found.fill_null(""), None)


def length(values: Values) -> Values:
    """Count each text's characters, or each list's items."""
    counts = pc.list_value_length(values) if is_list(values.type) else pc.utf8_length(values)
    return counts.cast(pa.int64())


def item_counts(lists: Values) -> NDArray[np.int64]:
    """Count each list's items. A NULL has none."""
    return np.asarray(pc.list_value_length(lists).fill_null(0), dtype=np.int64)


def item(lists: Values, index: int) -> Values:
    """Return each list's item at this index, as Python counts, or NULL if it is too short."""
    counts = item_counts(lists)
    ends = np.cumsum(counts)
    starts = ends - counts
    positions = index + (ends if index < 0 else starts)
    missing = (positions < starts) | (positions >= ends)
    return pc.list_flatten(lists).take(pa.array(positions, mask=missing))
