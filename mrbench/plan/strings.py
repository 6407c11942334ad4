"""Splits text, and takes lists apart."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.plan.datatypes import Values, is_list

_WHITE_SPACE = " \t\n\f\r"  # RE2's \s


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
