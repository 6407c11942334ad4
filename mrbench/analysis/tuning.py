"""Which task counts were best, and which of the others only noise sets apart from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mrbench.analysis import statistics
from mrbench.analysis.words import SHARED_CORES, counted, coverage
from mrbench.records.results import Results
from mrbench.shown import Shown

#: Times the best. Even a single pass is enough to give up on what is further behind.
HOPELESS = 1.3
_COUNTS = ["maps", "reduces"]


@dataclass(frozen=True)
class Ranking:
    title: str
    #: Fastest first, with `ratio`, `default` and `verdict`: best, noise, slower or unclear.
    table: pd.DataFrame
    maps: int
    reduces: int
    notes: list[str]

    @property
    def options(self) -> str:
        return f"--maps {self.maps} --reduces {self.reduces}"


@dataclass(frozen=True)
class Tuning(Shown):
    ranking: Ranking
    results: Results

    @property
    def options(self) -> str:
        return self.ranking.options


def rankings(executions: pd.DataFrame) -> list[Ranking]:
    found = (rank(rows) for _, rows in executions.groupby(["sf", "nodes"]))
    return [each for each in found if each and len(each.table) > 1]


def rank(executions: pd.DataFrame) -> Ranking | None:
    """Of one size and node count. Counts at which a query has no time are out of the race."""
    timed = statistics.sound(executions)
    covered = timed.groupby(_COUNTS)["query"].transform("nunique")
    entrants = executions.merge(timed[covered == covered.max()][_COUNTS].drop_duplicates())
    totals = statistics.totals(entrants)
    if not totals.queries:
        return None
    first, table = executions.iloc[0], totals.table.sort_values("seconds", ignore_index=True)
    table["ratio"] = table["seconds"] / table["seconds"].iloc[0]
    table["default"] = (table[_COUNTS] == list(first[["default_maps", "default_reduces"]])).all(
        axis=1
    )
    behind, margins = np.log(table["ratio"]), _margins(table)
    table["verdict"] = np.select([margins.isna(), behind > margins], ["unclear", "slower"], "noise")
    table.loc[0, "verdict"] = "best"

    hopeless = (table["verdict"] == "unclear") & (table["ratio"] > HOPELESS)
    tied = table[(table["verdict"] != "slower") & ~hopeless]
    repeated = table["repeats"].max() > 1
    # No evidence is no reason to leave the default.
    chosen = tied.iloc[int(tied["default"].argmax())]
    tried = set(executions[_COUNTS].itertuples(index=False))
    lost = sorted(tried - set(table[_COUNTS].itertuples(index=False)))
    notes = [coverage(totals.queries, sorted(set(executions["query"]) - set(totals.queries)))]
    notes += [f"Left out, lacking a time: M {maps} with R {reduces}." for maps, reduces in lost]
    notes += _verdict(table, len(tied)) if repeated else ["One pass cannot tell noise from a gain."]
    notes += [SHARED_CORES] * bool(table["shared_cores"].any())
    title = f"Task counts at SF {first['sf']:g} on {counted(first['nodes'], 'node')}"
    return Ranking(title, table, int(chosen["maps"]), int(chosen["reduces"]), notes)


def _margins(table: pd.DataFrame) -> pd.Series:
    """How far behind the best chance alone could put each, in logs. Empty with single passes."""
    freedom = (table["repeats"] - 1).clip(lower=0)
    spread = np.sqrt((table["spread"] ** 2 * freedom).sum() / (freedom.sum() or np.nan))
    errors = statistics.error_of_median(spread, table["repeats"].clip(lower=1))
    # The best is the luckiest of several, so the level is shared among them.
    critical = stdtrit(freedom.sum(), 1 - 0.025 / max(len(table) - 1, 1))
    return pd.Series(critical * np.hypot(errors, errors.iloc[0]))


def _verdict(table: pd.DataFrame, tied: int) -> list[str]:
    if tied == len(table):
        return ["The differences are only noise."]
    notes = [f"The differences among the {tied} marked best or noise are only noise."] * (tied > 1)
    for ratio in table["ratio"][table["default"] & (table["verdict"] == "slower")]:
        notes.append(f"The defaults take {ratio - 1:.0%} longer than the best.")
    return notes
