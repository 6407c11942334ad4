"""Whether a ratio of two runs' times is more than noise. docs/comparing.md has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from mrbench.analysis.noise import ASSUMED_SPREAD, REPEATS_PER_OUTLIER, error_of_median, spread

THRESHOLD = 0.10  # the least slowdown that matters, unless the user says otherwise
_ALPHA = 0.05  # the chance that any interval of a comparison misses, on either side
_PRIOR_DEGREES = 4  # of freedom: the weight of the other queries' variance in each one's own
_RULED_OUT = 2.5  # "same" rules out a slowdown of this many thresholds
_REPEATS = np.arange(3, 101)


@dataclass(frozen=True)
class RatioTest:
    """A test of several ratios at once against a threshold."""

    threshold: float
    rows: int  # tested together

    def judge_point(self, base: pd.DataFrame, new: pd.DataFrame, noise: float) -> pd.DataFrame:
        """Judge two runs' executions of the same queries at one point, and their total."""
        queries, totals = zip(_summaries(base), _summaries(new), strict=True)
        rows = self.judge(_side_by_side(*queries), noise).reset_index()
        if len(rows) == 1:
            return rows
        return pd.concat([rows, self.judge(_side_by_side(*totals), noise)], ignore_index=True)

    def judge(self, pairs: pd.DataFrame, noise: float) -> pd.DataFrame:
        """Add `low`, `high`, `verdict` and `repeats_needed` to rows that have a `ratio`.

        They also need `repeats_` and `spread_` of `base` and `new`. `noise` is between runs.
        """
        counts = pairs[["repeats_base", "repeats_new"]]
        pooled, freedom = _pooled(
            counts.to_numpy(), pairs[["spread_base", "spread_new"]].to_numpy()
        )
        fewest = counts.min(axis="columns").to_numpy()
        margin = self._margin(pooled, counts["repeats_base"], counts["repeats_new"], freedom, noise)
        margin = np.where(fewest > 1, margin, np.nan)

        change = np.log(pairs["ratio"].to_numpy())
        threshold = np.log1p(self.threshold)
        # How narrow the interval must be: to confirm a change, or to rule a large slowdown out.
        large = np.log1p(_RULED_OUT * self.threshold)
        allowed = np.where(abs(change) > threshold, abs(change), large - change)
        verdict = np.select(
            [~(margin < allowed), change > threshold, change < -threshold],
            ["unclear", "slower", "faster"],
            "same",
        )

        guess = np.nan_to_num(pooled, nan=ASSUMED_SPREAD)[:, None]
        prior = _PRIOR_DEGREES if len(pairs) > 1 else 0
        degrees = 2 * (_REPEATS - 1 - _REPEATS // REPEATS_PER_OUTLIER) + prior
        enough = self._margin(guess, _REPEATS, _REPEATS, degrees, noise) < allowed[:, None]
        enough &= fewest[:, None] < _REPEATS
        needed = pd.Series(_REPEATS[enough.argmax(axis=1)], pairs.index, dtype="Int64")
        return pairs.assign(
            low=pairs["ratio"] / np.exp(margin),
            high=pairs["ratio"] * np.exp(margin),
            verdict=verdict,
            repeats_needed=needed.where((verdict == "unclear") & enough.any(axis=1)),
        )

    def _margin(self, spread: Any, base: Any, new: Any, freedom: Any, noise: float) -> Any:
        """Return half the width of the interval of a ratio's log."""
        within = error_of_median(spread, base) ** 2 + error_of_median(spread, new) ** 2 + 1e-12
        variance = within + 2 * noise**2
        # Satterthwaite, with the noise between runs taken as known.
        degrees = freedom * (variance / within) ** 2
        # Bonferroni, over both ends of every interval: one end shows a slowdown, the other a gain.
        return scipy.special.stdtrit(degrees, 1 - _ALPHA / (2 * self.rows)) * np.sqrt(variance)


def _summaries(timed: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `seconds`, `repeats` and `spread` for each query, and for their total."""
    times = timed.groupby("query")["seconds"]
    queries = pd.DataFrame(
        {"seconds": times.median(), "repeats": times.count(), "spread": times.agg(spread)}
    )
    passes = timed.pivot(index="repeat", columns="query", values="seconds").dropna().sum(axis=1)
    total = {"seconds": queries["seconds"].sum(), "repeats": len(passes), "spread": spread(passes)}
    return queries, pd.DataFrame([total])


def _side_by_side(base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    rows = base.add_suffix("_base").join(new.add_suffix("_new"))
    return rows.assign(ratio=rows["seconds_new"] / rows["seconds_base"])


def _pooled(repeats: Any, spreads: Any) -> tuple[Any, Any]:
    """Return each row's spread, moved towards all the rows', and its degrees of freedom.

    A few repeats alone would often give too small a spread.
    """
    own = (repeats - 1 - repeats // REPEATS_PER_OUTLIER).clip(0)
    freedom = own.sum(axis=1)
    squares = np.nansum(own * spreads**2, axis=1)
    prior = np.minimum(_PRIOR_DEGREES, freedom.sum() - freedom)
    with np.errstate(invalid="ignore"):
        typical = squares.sum() / freedom.sum()
        return np.sqrt((squares + prior * typical) / (freedom + prior)), freedom + prior
