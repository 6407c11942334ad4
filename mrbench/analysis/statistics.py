"""Medians and totals with their intervals. docs/experiments.md has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mrbench.analysis.words import coverage, query_list
from mrbench.records.format import POINT, SPLIT, TIMED

#: Repeats disagree where their standard deviation passes this share of their time.
DISAGREEMENT = 0.10
#: The least that whole runs are taken to differ by, which no one run's repeats can show.
RUN_NOISE = 0.03
CELL = [*POINT, "query"]


def middles(timed: pd.DataFrame) -> pd.DataFrame:
    """Each query's median execution at each point, or its two middle ones, the faster first."""
    ordered = timed.sort_values([*CELL, "seconds"])
    groups = ordered.groupby(CELL)
    return ordered[(groups.cumcount() - groups.cumcount(ascending=False)).abs() <= 1]


def medians(timed: pd.DataFrame) -> pd.DataFrame:
    """A row for each query at each point: the median, its 95% interval and its split.

    The split is the median execution's. The parts' own medians would not add up.
    """
    rows = middles(timed).groupby(CELL)[["seconds", *SPLIT]].mean()
    logs = timed.assign(log=np.log(timed["seconds"])).groupby(CELL)["log"]
    return _with_interval(rows.assign(repeats=logs.count(), spread=logs.std())).reset_index()


def error_of_median(spread: Any, repeats: Any) -> Any:
    """A median of three or more varies about a fifth more than a mean."""
    return spread * np.where(repeats > 2, 1.2, 1) / np.sqrt(repeats)


def _with_interval(rows: pd.DataFrame) -> pd.DataFrame:
    error = error_of_median(rows["spread"], rows["repeats"])
    factor = np.exp(stdtrit(rows["repeats"] - 1, 0.975) * error)
    return rows.assign(error=error, low=rows["seconds"] / factor, high=rows["seconds"] * factor)


def sound(executions: pd.DataFrame) -> pd.DataFrame:
    """The timed executions of those queries and points where no repeat went wrong.

    Where one timed out, say, the others would give too low a median.
    """
    executions = executions if "run" in executions else executions.assign(run=0)
    last = executions.drop_duplicates([*CELL, "run", "repeat"], keep="last")
    timed = last["status"].isin(TIMED)
    return last[timed.groupby([last[name] for name in CELL]).transform("all")]


@dataclass(frozen=True)
class Totals:
    #: A row for each point: the sum of the medians of `queries`, its interval and its split.
    table: pd.DataFrame
    queries: list[int]
    left_out: list[int]  # those that lack a time at some point
    medians: pd.DataFrame

    @property
    def coverage(self) -> str:
        return coverage(self.queries, self.left_out)


def totals(executions: pd.DataFrame) -> Totals:
    """Over the same queries at every point."""
    timed = sound(executions)
    points = len(timed[list(POINT)].drop_duplicates())
    found = timed[CELL].drop_duplicates()["query"].value_counts()
    queries = sorted(map(int, found.index[found == points]))
    timed = timed[timed["query"].isin(queries)]
    each = medians(timed)
    # Whole passes, since the queries of one pass are slowed together.
    passes = timed.groupby([*POINT, "run", "repeat"])["seconds"].agg(["sum", "size"])
    logs = passes["sum"].where(passes["size"] == len(queries)).apply(np.log).groupby(list(POINT))
    rows = each.groupby(list(POINT))[["seconds", *SPLIT]].sum()
    rows = _with_interval(rows.assign(repeats=logs.count(), spread=logs.std()))
    about = timed.groupby(list(POINT)).agg(
        hosts=("hosts", "first"), slots=("slots", "first"), shared_cores=("shared_cores", "any")
    )
    left_out = sorted(set(map(int, executions["query"])) - set(queries))
    rows = rows.join(about).assign(queries=len(queries), left_out=query_list(left_out))
    return Totals(rows.reset_index(), queries, left_out, each)


def ratio_interval(rows: pd.DataFrame, base: pd.Series) -> pd.Series:
    """The factor on either side of each row's ratio to the base, by Welch's method."""
    own, other = rows["error"] ** 2, base["error"] ** 2
    parts = own**2 / (rows["repeats"] - 1) + other**2 / max(base["repeats"] - 1, 1)
    freedom = ((own + other) ** 2 / parts).fillna(1)
    return pd.Series(np.exp(stdtrit(freedom, 0.975) * np.sqrt(own + other)))
