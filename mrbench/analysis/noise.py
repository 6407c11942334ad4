"""Estimates of how much times vary, between repeats and between runs. All are in logs."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

#: The least that whole runs are taken to differ by, which no one run's repeats can show.
RUN_NOISE = 0.03
#: What repeats are taken to differ by where there is only one. No interval rests on this.
ASSUMED_SPREAD = 0.05
REPEATS_PER_OUTLIER = 5


def error_of_median(spread: Any, repeats: Any) -> Any:
    """Return the standard error. A median of three or more varies a fifth more than a mean."""
    return spread * np.where(repeats > 2, 1.2, 1) / np.sqrt(repeats)


def spread(seconds: ArrayLike, outliers: int | None = None) -> float:
    """Return the logs' standard deviation. Like a median, it ignores one outlier in five."""
    logs = np.log(np.asarray(seconds, float))
    if len(logs) < 2:
        return np.nan
    if outliers is None:
        outliers = len(logs) // REPEATS_PER_OUTLIER
    return float(_winsorised(logs, outliers) / _bias(len(logs), outliers))


def _winsorised(logs: Any, outliers: int) -> Any:
    """Return the root mean square distance from the median, with the outliers pulled in."""
    distances = np.sort(abs(logs - np.median(logs, axis=0)), axis=0)
    farthest = distances[-1 - outliers]
    return np.sqrt((np.minimum(distances, farthest) ** 2).mean(axis=0))


@cache
def _bias(repeats: int, outliers: int) -> float:
    """Return what `_winsorised` gives on normal noise whose standard deviation is 1."""
    samples = np.random.default_rng(0).normal(size=(repeats, 100_000 // repeats))
    return float(np.sqrt((_winsorised(samples, outliers) ** 2).mean()))


def drift(timed: pd.DataFrame) -> float:
    """Return how much whole passes of one point in one run differ, beyond their queries' noise."""
    repeats, rows = np.unique(timed["repeat"], return_inverse=True)
    queries, columns = np.unique(timed["query"], return_inverse=True)
    logs = np.full((len(repeats), len(queries)), np.nan)
    logs[rows, columns] = np.log(timed["seconds"].to_numpy())
    logs = logs[~np.isnan(logs).any(axis=1)]
    if len(logs) < 2 or len(queries) < 2:
        return 0.0
    levels = logs.mean(axis=1)
    # One slow pass, as with a cold cache, leaves the medians where they are.
    between_passes = spread(np.exp(levels), outliers=(len(logs) - 1) // 2) ** 2
    from_queries = (logs - levels[:, None]).var(axis=0, ddof=1).mean() / (len(queries) - 1)
    return float(np.sqrt(max(0, between_passes - from_queries)))
