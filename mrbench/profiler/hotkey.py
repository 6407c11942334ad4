"""Which key value fills a reducer, if one does."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_SAMPLE = 32
_LEAST_ROWS = 1_000  # fewer cost no time, however uneven
_LEAST_SHARE = 0.25
# Steps of the golden ratio spread evenly, and fall in with no pattern of the rows.
_PLACES = np.arange(1, _SAMPLE + 1) * (5**0.5 - 1) / 2 % 1


def hot_key(tables: Sequence[pa.Table], keys: Sequence[Sequence[str]]) -> dict[str, object]:
    """From a sample of the largest input."""
    table, key = max(zip(tables, keys, strict=True), key=lambda pair: len(pair[0]))
    if not key or len(table) < _LEAST_ROWS:
        return {}
    rows = (_PLACES * len(table)).astype(int).tolist()
    samples = ([column[row].as_py() for row in rows] for column in table.select(key).columns)
    ((values, count),) = Counter(zip(*samples, strict=True)).most_common(1)
    if count < _LEAST_SHARE * _SAMPLE:
        return {}
    named = ", ".join(f"{name} = {value}" for name, value in zip(key, values, strict=True))
    return {"hot_key": named, "hot_share": count / _SAMPLE}
