"""Which key value fills a reducer, if one does."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_SAMPLE_ROWS = 32
_LEAST_ROWS = 1_000  # fewer cost no time, however uneven
_LEAST_SHARE = 0.25
# Steps of the golden ratio spread evenly, and fall in with no pattern of the rows.
_SAMPLE_POSITIONS = np.arange(1, _SAMPLE_ROWS + 1) * (5**0.5 - 1) / 2 % 1


def hot_key(tables: Sequence[pa.Table], keys: Sequence[Sequence[str]]) -> dict[str, object]:
    """Return the commonest key in a sample of the largest input, and its share, if that is high."""
    table, key = max(zip(tables, keys, strict=True), key=lambda pair: len(pair[0]))
    if not key or len(table) < _LEAST_ROWS:
        return {}
    rows = (_SAMPLE_POSITIONS * len(table)).astype(int).tolist()
    samples = ([column[row].as_py() for row in rows] for column in table.select(key).columns)
    values, count = Counter(zip(*samples, strict=True)).most_common(1)[0]
    if count < _LEAST_SHARE * _SAMPLE_ROWS:
        return {}
    described = ", ".join(f"{name} = {value}" for name, value in zip(key, values, strict=True))
    return {"hot_key": described, "hot_share": count / _SAMPLE_ROWS}
