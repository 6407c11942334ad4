"""Our times over those of DuckDB or Spark SQL on one node."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.verdicts import doubts_about
from mrbench.analysis.words import counted, query_list
from mrbench.analysis.workload import size_name
from mrbench.queries.base import Catalog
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
_TOTALS += ["left_out", "answered"]


@dataclass(frozen=True)
class Baselines(Shown):
    results: Results
    #: A row for each peer and query at each point: both medians, and `ratio`, ours over theirs.
    queries: pd.DataFrame
    #: The same for the sums over the queries that both have a time for, with a 95% interval.
    #: We are `faster` where the whole interval is below 1, and we have `answered` all that the
    #: peer has.
    totals: pd.DataFrame
    #: For each peer and size, the fewest nodes that were shown to be faster; or NaN.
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
    totals["faster"] = (totals["high"] < 1) & totals["answered"]
    faster = totals["nodes"].where(totals["faster"])
    first = faster.groupby([totals["peer"], totals["sf"]]).min().reset_index()
    local = any(each["cluster"]["kind"] == "local" for each in results.environments.values())
    notes = [_verdict(rows, local, results.catalog) for _, rows in totals.groupby(["peer", "sf"])]
    notes += doubts_about([results])
    return Baselines(results, queries, totals, first, notes)


def _pairs(results: Results) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]:
    """At each point, our executions and a peer's on as many cores as we have on one host.

    All points of a size have the same queries. Else one that lost the hardest could look best.
    """
    timed = statistics.sound(results.queries)
    for (peer, sf), rows in results.baselines.groupby(["peer", "sf"]):
        pairs = []
        for _, ours in timed[timed["sf"] == sf].groupby(list(POINT)):
            threads = int(ours["slots"].iloc[0] // ours["hosts"].iloc[0])
            shaped = rows[rows["threads"] == threads].reindex(columns=SCHEMAS["queries"].names)
            theirs = statistics.sound(shaped.assign(**{name: ours[name].iloc[0] for name in POINT}))
            pairs += [(threads, ours, theirs)] * (len(theirs) > 0)
        shared = set(rows["query"]).intersection(
            *(s["query"] for _, *sides in pairs for s in sides)
        )
        for threads, ours, theirs in pairs if shared else ():
            labels = {
                "peer": peer,
                "threads": threads,
                "left_out": query_list(set(rows["query"]) - shared),
            }
            labels["answered"] = set(theirs["query"]) <= set(ours["query"])
            yield labels, ours[ours["query"].isin(shared)], theirs[theirs["query"].isin(shared)]


def _over(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    return ours.assign(peer_s=theirs["seconds"], ratio=ours["seconds"] / theirs["seconds"])


def _verdict(rows: pd.DataFrame, local: bool, catalog: Catalog) -> str:
    """Says at which node count, if any, mrbench beats one peer at one size."""
    first = rows.iloc[0]
    lead, peer = f"At {size_name(first['sf'], catalog)}", PEERS[first["peer"]]
    # Local nodes are worker processes.
    rival = f"{peer} on as many cores" if local else f"{peer} on one node"
    unit = "worker" if local else "node"
    answered = rows[rows["answered"]]
    undecided = answered[~answered["faster"] & ~(answered["low"] > 1)].sort_values("ratio")
    if rows["faster"].any():
        best = rows[rows["faster"]].sort_values(["nodes", "ratio"]).iloc[0]
        verdict = f"{lead}, mrbench first beats {rival} at {_figure(best, unit)}."
        fewer = undecided[undecided["nodes"] < best["nodes"]]
        if len(fewer):
            verdict += f" Cannot tell at {_figure(fewer.iloc[0], unit)}."
        return verdict
    if len(undecided):
        best = undecided.iloc[0]
        cause = "One repeat has no interval" if pd.isna(best["low"]) else "That is within noise"
        return (
            f"{lead}, cannot tell whether mrbench beats {rival}. The best is "
            f"{_figure(best, unit)}. {cause}."
        )
    if answered.empty:
        return f"{lead}, no point beats {rival}: none has a time for every query that it answered."
    best = answered.sort_values("ratio").iloc[0]
    return f"{lead}, no point beats {rival}. The closest is {_figure(best, unit)}."


def _figure(row: pd.Series, unit: str) -> str:
    figure = f"{counted(int(row['nodes']), unit)}, with {row['ratio']:.2f} times its time"
    if pd.notna(row["low"]):
        figure += f" ({row['low']:.2f} to {row['high']:.2f})"
    if row["left_out"]:
        figure += f" without {row['left_out']}"
    return figure
