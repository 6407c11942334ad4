"""Splits text, searches it with RE2's regular expressions, and takes lists apart."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.datatypes import Values, is_list

_WHITE_SPACE = " \t\n\f\r"  # RE2's \s
_MARK = b"\xff"  # which UTF-8 never has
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
    if pc.any(pc.match_substring_regex(trimmed, r"\v")).as_py():
        lists = pc.split_pattern_regex(trimmed, r"\s+")
    else:
        lists = pc.ascii_split_whitespace(trimmed)
    is_empty = pc.equal(trimmed, "")
    if not pc.any(is_empty).as_py():  # which saves a slow copy
        return lists
    return pc.if_else(is_empty, pa.scalar([], lists.type), lists)


def all_matches(texts: Values, pattern: str) -> Values:
    """List each text's matches of a pattern, from left to right, but for empty ones."""
    if isinstance(texts, pa.Scalar):
        return all_matches(pa.repeat(texts, 1), pattern)[0]
    if isinstance(texts, pa.ChunkedArray):
        chunks = texts.chunks or [pa.array([], texts.type)]
        return pa.chunked_array([all_matches(chunk, pattern) for chunk in chunks])
    rows = pc.indices_nonzero(pc.match_substring_regex(texts, pattern)).to_numpy()
    # Arrow can replace every match, but not list them. So each is put between two marks.
    marked = pc.replace_substring_regex(texts.take(rows), pattern, _MARK + rb"\0" + _MARK)
    pieces = pc.split_pattern(marked.cast(pa.binary()), _MARK)
    owners = pc.list_parent_indices(pieces).to_numpy()
    # A text has an odd number of pieces, and every second one is a match.
    is_match = (np.arange(len(owners)) + owners) % 2 == 1
    is_match &= pc.binary_length(pieces.values).to_numpy() > 0
    counts = np.bincount(rows[owners[is_match]].astype(np.intp), minlength=len(texts))
    offsets = pa.array(np.append(0, np.cumsum(counts)), pa.int32())
    matches = pieces.values.filter(is_match).cast(pa.string())
    nulls = texts.is_null() if texts.null_count else None
    return pa.ListArray.from_arrays(offsets, matches, mask=nulls)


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


def with_quotes_closed(pattern: str) -> str:
    r"""Refuse a bad pattern, and end one that leaves \Q open, since Arrow puts it in brackets."""
    require_pattern(pattern)
    parts = [part[0] for part in _PATTERN_PART.finditer(pattern)]
    is_open = parts and parts[-1].startswith(r"\Q") and not parts[-1].endswith(r"\E")
    return pattern + r"\E" if is_open else pattern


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
