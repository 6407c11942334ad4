"""Our times over those of DuckDB or Spark SQL on one node."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.words import counted
from mrbench.records.format import PEERS, POINT, SCHEMAS
from mrbench.records.results import Results, Source, load
from mrbench.shown import Shown

_TOTALS = [
    "peer",
    *POINT,
    "hosts",
    "threads",
    "queries",
    "seconds",
    "peer_s",
    "ratio",
    "low",
    "high",
]


@dataclass(frozen=True)
class Baselines(Shown):
    results: Results
    #: A row for each peer and query at each point: both medians, and `ratio`, ours over theirs.
    queries: pd.DataFrame
    #: The same for the sums over the queries that both have a time for, with a 95% interval.
    totals: pd.DataFrame
    #: For each peer and size, the fewest nodes that were measured to be faster; or NaN.
    first_faster: pd.DataFrame
    notes: list[str]


def baselines(results: Source) -> Baselines:
    """Of a run with `baseline=`."""
    results, each, sums = load(results), [], []
    for labels, ours, theirs in _pairs(results):
        our, their = statistics.totals(ours), statistics.totals(theirs)
        factor = statistics.ratio_interval(our.table, their.table.iloc[0])
        total = _over(our.table, their.table).assign(**labels)
        sums.append(total.assign(low=total["ratio"] / factor, high=total["ratio"] * factor))
        each.append(_over(our.medians, their.medians).assign(**labels))
    totals = pd.concat(sums or [pd.DataFrame(columns=_TOTALS)], ignore_index=True)[_TOTALS]
    columns = ["peer", *POINT, "threads", "query", "seconds", "peer_s", "ratio"]
    queries = pd.concat(each or [pd.DataFrame(columns=columns)], ignore_index=True)[columns]
    faster = totals["nodes"].where(totals["ratio"] < 1)
    first = faster.groupby([totals["peer"], totals["sf"]]).min().reset_index()
    local = any(each["cluster"]["kind"] == "local" for each in results.environments.values())
    notes = [_verdict(rows, local) for _, rows in totals.groupby(["peer", "sf"])]
    return Baselines(results, queries, totals, first, notes)


def _pairs(results: Results) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]:
    """At each point, our executions and a peer's on as many cores as we have on one host."""
    for point, ours in statistics.sound(results.queries).groupby(list(POINT)):
        first, rows = ours.iloc[0], results.baselines
        threads = int(first["slots"] // first["hosts"])
        alike = rows[(rows["sf"] == first["sf"]) & (rows["threads"] == threads)]
        for peer, theirs in alike.groupby("peer"):
            shaped = theirs.reindex(columns=SCHEMAS["queries"].names)
            theirs = statistics.sound(shaped.assign(**dict(zip(POINT, point, strict=True))))
            if shared := set(ours["query"]) & set(theirs["query"]):
                mine, other = (each[each["query"].isin(shared)] for each in (ours, theirs))
                yield {"peer": peer, "threads": threads}, mine, other


def _over(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    return ours.assign(peer_s=theirs["seconds"], ratio=ours["seconds"] / theirs["seconds"])


def _verdict(rows: pd.DataFrame, local: bool) -> str:
    """Of one peer at one size."""
    faster = rows[rows["ratio"] < 1].sort_values(["nodes", "ratio"])
    best = faster.iloc[0] if len(faster) else rows.sort_values("ratio").iloc[0]
    peer, nodes = PEERS[best["peer"]], int(best["nodes"])
    if local:  # where nodes are worker processes
        rival, where = f"{peer} on as many cores", counted(nodes, "worker")
    else:
        rival, where = f"{peer} on one node", counted(nodes, "node")
    figure = f"{where}, with {best['ratio']:.2f} times its time"
    if not len(faster):
        return f"At SF {best['sf']:g}, no point beats {rival}. The closest is {figure}."
    doubt = " One repeat cannot show that this is more than noise." * bool(pd.isna(best["high"]))
    doubt += " That lead is within noise." * bool(best["high"] >= 1)
    return f"At SF {best['sf']:g}, mrbench first beats {rival} at {figure}.{doubt}"
