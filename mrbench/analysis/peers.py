"""Our times over those of DuckDB or Spark SQL on one node."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.verdicts import caveats_of
from mrbench.analysis.words import counted, query_list
from mrbench.analysis.workload import size_name
from mrbench.queries.base import Catalog
from mrbench.records.dimensions import OF_DATA, in_words, varied
from mrbench.records.format import PEERS, POINT, SCHEMAS
from mrbench.records.results import Results, Source, load
from mrbench.shown import Shown

_TIMES = ["seconds", "peer_s", "ratio"]
_QUERY_COLUMNS = ["peer", *POINT, "threads", "query", *_TIMES]
_TOTAL_COLUMNS = ["peer", *POINT, "hosts", "threads", "queries", *_TIMES]
_TOTAL_COLUMNS += ["low", "high", "left_out", "answered"]


@dataclass(frozen=True)
class Baselines(Shown):
    """A run's times beside its peers'."""

    results: Results
    #: A row for each peer and query at each point: both medians, and `ratio`, ours over theirs.
    queries: pd.DataFrame
    #: The same for the sums over the queries that both have a time for, with a 95% interval.
    #: We are `faster` where the whole interval is below 1, and we have `answered` all that the
    #: peer has.
    totals: pd.DataFrame
    #: For each peer, size and variant, the fewest nodes that were shown to be faster; or NaN.
    first_faster: pd.DataFrame
    notes: list[str]


def baselines(results: Source) -> Baselines:
    """Set the times of a run with `baseline=` beside those of its peers."""
    results = load(results)
    query_rows, total_rows = [], []
    for labels, ours, theirs in _pairs(results):
        our, their = statistics.totals(ours), statistics.totals(theirs)
        factor = statistics.ratio_interval(our.table, their.table.iloc[0])
        total = _with_ratio(our.table, their.table).assign(**labels)
        total_rows.append(total.assign(low=total["ratio"] / factor, high=total["ratio"] * factor))
        query_rows.append(_with_ratio(our.medians, their.medians).assign(**labels))
    totals = _concat(total_rows, _TOTAL_COLUMNS)
    totals["faster"] = (totals["high"] < 1) & totals["answered"]
    faster = totals["nodes"].where(totals["faster"])
    dimensions = varied(results.queries)
    contest = ["peer", "sf", *dimensions]
    first = faster.groupby([totals[name] for name in contest]).min().reset_index()
    local = any(each["cluster"]["kind"] == "local" for each in results.environments.values())
    notes = [
        _verdict(rows, dimensions, local, results.catalog) for _, rows in totals.groupby(contest)
    ]
    notes += caveats_of([results])
    return Baselines(results, _concat(query_rows, _QUERY_COLUMNS), totals, first, notes)


def _concat(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(frames or [pd.DataFrame(columns=columns)], ignore_index=True)[columns]


def _pairs(results: Results) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]:
    """Yield each point's executions, with a peer's on as many cores as we have on one host.

    All points of a size have the same queries. Else one that lost the hardest could look best.
    """
    timed = statistics.fully_timed(results.queries)
    data = ["sf", *OF_DATA]
    for (peer, *_), rows in results.baselines.groupby(["peer", *data]):
        pairs = []
        shared = set(rows["query"])
        for _, ours in timed.merge(rows[data].head(1)).groupby(list(POINT)):
            threads = int(ours["slots"].iloc[0] // ours["hosts"].iloc[0])
            as_queries = rows[rows["threads"] == threads].reindex(columns=SCHEMAS["queries"].names)
            point = {name: ours[name].iloc[0] for name in POINT}
            theirs = statistics.fully_timed(as_queries.assign(**point))
            if len(theirs):
                pairs.append((threads, ours, theirs))
                shared &= set(ours["query"]) & set(theirs["query"])
        if not shared:
            continue
        for threads, ours, theirs in pairs:
            labels = {
                "peer": peer,
                "threads": threads,
                "left_out": query_list(set(rows["query"]) - shared),
                "answered": set(theirs["query"]) <= set(ours["query"]),
            }
            yield labels, ours[ours["query"].isin(shared)], theirs[theirs["query"].isin(shared)]


def _with_ratio(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    return ours.assign(peer_s=theirs["seconds"], ratio=ours["seconds"] / theirs["seconds"])


def _verdict(rows: pd.DataFrame, dimensions: list[str], local: bool, catalog: Catalog) -> str:
    """Say at which node count, if any, mrbench beats one peer at one size."""
    first = rows.iloc[0]
    lead = ", ".join([f"At {size_name(first['sf'], catalog)}", *in_words(first, dimensions)])
    peer = PEERS[first["peer"]]
    # Local nodes are worker processes.
    rival = f"{peer} on as many cores" if local else f"{peer} on one node"
    unit = "worker" if local else "node"
    answered = rows[rows["answered"]]
    undecided = answered[~answered["faster"] & ~(answered["low"] > 1)].sort_values("ratio")
    if rows["faster"].any():
        best = rows[rows["faster"]].sort_values(["nodes", "ratio"]).iloc[0]
        verdict = f"{lead}, mrbench first beats {rival} at {_result(best, unit)}."
        fewer = undecided[undecided["nodes"] < best["nodes"]]
        if len(fewer):
            verdict += f" Cannot tell at {_result(fewer.iloc[0], unit)}."
        return verdict
    if len(undecided):
        best = undecided.iloc[0]
        cause = "One repeat has no interval" if pd.isna(best["low"]) else "That is within noise"
        return (
            f"{lead}, cannot tell whether mrbench beats {rival}. The best is "
            f"{_result(best, unit)}. {cause}."
        )
    if answered.empty:
        return f"{lead}, no point beats {rival}: none has a time for every query that it answered."
    best = answered.sort_values("ratio").iloc[0]
    return f"{lead}, no point beats {rival}. The closest is {_result(best, unit)}."


def _result(row: pd.Series, unit: str) -> str:
    text = f"{counted(int(row['nodes']), unit)}, with {row['ratio']:.2f} times its time"
    if pd.notna(row["low"]):
        text += f" ({row['low']:.2f} to {row['high']:.2f})"
    if row["left_out"]:
        text += f" without {row['left_out']}"
    return text
