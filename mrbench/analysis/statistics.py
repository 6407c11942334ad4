"""Medians and totals with their intervals. docs/experiments.md has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from mrbench.analysis.noise import RUN_NOISE, drift, error_of_median
from mrbench.analysis.words import coverage, query_list
from mrbench.queries.base import Catalog
from mrbench.records.format import POINT, SPLIT, TIMED
from mrbench.records.results import Results, with_input_rates

#: Repeats disagree where their standard deviation passes this share of their time.
DISAGREEMENT = 0.10
QUERY_AT_POINT = [*POINT, "query"]
_UPPER = 0.975  # the quantile at the upper end of a 95% interval


def median_executions(timed: pd.DataFrame) -> pd.DataFrame:
    """Return each query's median execution at each point, or its middle two, the faster first."""
    ordered = timed.sort_values([*QUERY_AT_POINT, "seconds"])
    groups = ordered.groupby(QUERY_AT_POINT)
    return ordered[(groups.cumcount() - groups.cumcount(ascending=False)).abs() <= 1]


def medians(timed: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each query at each point: the median, its 95% interval, split and floor.

    The split is the median execution's. The parts' own medians would not add up.
    """
    timed = _with_run(timed)
    return _medians(timed, _least_run_noise(timed))


def summary_with_medians(results: Results) -> pd.DataFrame:
    """Return a run's summary, with the interval and the split of each row that has a time."""
    return results.summary().merge(medians(results.timed()).drop(columns="floor_s"), how="left")


def _medians(timed: pd.DataFrame, run_noise: pd.Series) -> pd.DataFrame:
    rows = median_executions(timed).groupby(QUERY_AT_POINT)[["seconds", *SPLIT]].mean()
    rows["floor_s"] = timed.groupby(QUERY_AT_POINT)["floor_s"].min().clip(upper=rows["seconds"])
    return _with_interval(rows, timed, run_noise).reset_index()


def noisy_queries(medians: pd.DataFrame) -> str:
    """List the queries whose repeats disagree at some point."""
    return query_list(medians["query"][medians["spread"] > DISAGREEMENT])


def _with_run(executions: pd.DataFrame) -> pd.DataFrame:
    """Add the column `run`, which only the executions of pooled folders come with."""
    return executions if "run" in executions else executions.assign(run=0)


def _least_run_noise(timed: pd.DataFrame) -> pd.Series:
    """Return, by point, what runs are taken to differ by: no less than one run's passes do."""
    runs = timed.groupby([*POINT, "run"])
    drifts = pd.Series([drift(rows) for _, rows in runs], runs.size().index, dtype=float)
    return (drifts**2).groupby(list(POINT)).mean().pow(0.5).clip(lower=RUN_NOISE)


def _with_interval(rows: pd.DataFrame, samples: pd.DataFrame, run_noise: pd.Series) -> pd.DataFrame:
    """Add a 95% interval to each row's `seconds`, from the samples that have the row's index.

    `error` is the standard error that more repeats would shrink, and `run_error` the one that
    only more runs would. Both are of the logs.
    """
    keys = list(rows.index.names)
    samples = samples.assign(log=np.log(samples["seconds"]))
    logs = samples.groupby(keys)["log"]
    rows = rows.assign(repeats=logs.count(), spread=logs.std())
    runs = samples.groupby([*keys, "run"])["log"].agg(["median", "count"]).groupby(keys)
    least = run_noise.reindex(pd.MultiIndex.from_frame(rows.index.to_frame()[list(POINT)]))
    least = least.set_axis(rows.index)
    rows = rows.assign(
        error=error_of_median(rows["spread"], rows["repeats"]),
        run_error=_run_error(rows, runs, least),
    )
    margin = np.hypot(
        scipy.special.stdtrit(rows["repeats"] - 1, _UPPER) * rows["error"],
        scipy.special.ndtri(_UPPER) * rows["run_error"],
    )
    return rows.assign(low=rows["seconds"] / np.exp(margin), high=rows["seconds"] * np.exp(margin))


def _run_error(rows: pd.DataFrame, runs: Any, least: pd.Series) -> pd.Series:
    """Return the error from noise between runs: `least`, or more if pooled runs differ by more."""
    count = runs.size()
    expected = least**2 + rows["spread"] ** 2 * count / rows["repeats"]
    excess = (runs["median"].var() - expected).clip(lower=0)
    # A few runs show their excess only roughly, so it is widened as Student's t would.
    widened = excess * (scipy.special.stdtrit(count - 1, _UPPER) / scipy.special.ndtri(_UPPER)) ** 2
    # The run with the most repeats pulls the median its way, so the others count for less.
    effective_runs = rows["repeats"] / runs["count"].max()
    return pd.Series(error_of_median(np.sqrt(least**2 + widened.fillna(0)), effective_runs))


def fully_timed(executions: pd.DataFrame) -> pd.DataFrame:
    """Return the timed executions of those queries and points where no repeat went wrong.

    Where one timed out, say, the others would give too low a median.
    """
    last = _with_run(executions).drop_duplicates([*QUERY_AT_POINT, "run", "repeat"], keep="last")
    timed = last["status"].isin(TIMED)
    return last[timed.groupby([last[name] for name in QUERY_AT_POINT]).transform("all")]


@dataclass(frozen=True)
class Totals:
    """Sums of medians, over the queries that have a time at every point."""

    #: A row for each point: the sum of the medians of `queries`, its interval, split and floor.
    table: pd.DataFrame
    queries: list[int]
    left_out: list[int]  # those that lack a time at some point
    medians: pd.DataFrame

    def coverage(self, catalog: Catalog) -> str:
        return coverage(self.queries, self.left_out, catalog)


def totals(executions: pd.DataFrame) -> Totals:
    """Sum the medians of the same queries at every point."""
    timed = fully_timed(executions)
    points = len(timed[list(POINT)].drop_duplicates())
    found = timed[QUERY_AT_POINT].drop_duplicates()["query"].value_counts()
    queries = sorted(map(int, found.index[found == points]))
    timed = timed[timed["query"].isin(queries)]
    run_noise = _least_run_noise(timed)
    by_query = _medians(timed, run_noise)
    # Whole passes, since the queries of one pass are slowed together.
    passes = timed.groupby([*POINT, "run", "repeat"], as_index=False).agg(
        seconds=("seconds", "sum"), queries=("query", "size")
    )
    passes["seconds"] = passes["seconds"].where(passes["queries"] == len(queries))
    sums = by_query.groupby(list(POINT))[["seconds", *SPLIT]].sum(min_count=1)
    # One query without a floor would make the sum too low.
    sums["floor_s"] = by_query.groupby(list(POINT))["floor_s"].sum(min_count=len(queries))
    rows = _with_interval(sums, passes, run_noise)
    about = timed.groupby(list(POINT)).agg(
        hosts=("hosts", "first"), slots=("slots", "first"), shared_cores=("shared_cores", "any")
    )
    left_out = sorted(set(map(int, executions["query"])) - set(queries))
    inputs = timed.groupby(QUERY_AT_POINT)["input_bytes"].first().groupby(list(POINT))
    rows = rows.join(about).join(inputs.sum(min_count=len(queries))).reset_index()
    rows = rows.assign(queries=len(queries), left_out=query_list(left_out))
    return Totals(with_input_rates(rows, rows["seconds"]), queries, left_out, by_query)


def ratio_interval(rows: pd.DataFrame, base: pd.Series | pd.DataFrame) -> pd.Series:
    """Return the factor on either side of each row's ratio to the base, for a 95% interval.

    The two were timed one after the other, so each brings its own noise between runs. The noise
    of their repeats is joined by Welch's method.
    """
    own = rows["error"] ** 2
    other = base["error"] ** 2
    parts = own**2 / (rows["repeats"] - 1) + other**2 / np.maximum(base["repeats"] - 1, 1)
    freedom = ((own + other) ** 2 / parts).fillna(1)
    repeats = scipy.special.stdtrit(freedom, _UPPER) * np.sqrt(own + other)
    runs = scipy.special.ndtri(_UPPER) * np.hypot(rows["run_error"], base["run_error"])
    return pd.Series(np.exp(np.hypot(repeats, runs)))
