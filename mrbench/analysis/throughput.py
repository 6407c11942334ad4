"""What a streams run measured. docs/streams.md defines each figure."""

import copy
from dataclasses import dataclass
from statistics import geometric_mean

import pandas as pd

from mrbench.errors import UsageError
from mrbench.records.format import MODIFICATIONS, TIMED
from mrbench.records.results import Results, Source, load
from mrbench.shown import Shown

_HOUR = 3600
METRICS = ["alone_per_hour", "together_per_hour", "gain", "alone_geomean_s", "slowdown", "fairness"]


@dataclass(frozen=True)
class Throughput(Shown):
    """All of it is from the rounds in which every execution has a time."""

    results: Results
    executions: pd.DataFrame
    #: A row for each round.
    rounds: pd.DataFrame
    #: A row for each query and modification: `alone_s`, `together_s` and `slowdown`, as medians.
    queries: pd.DataFrame
    #: A row for each concurrent query stream of each round: its `seconds` and `per_hour`.
    streams: pd.DataFrame

    @property
    def metrics(self) -> dict[str, float]:
        """Medians over the rounds. Empty if no round has every time."""
        return {name: float(self.rounds[name].median()) for name in METRICS if len(self.rounds)}


def throughput(results: Source) -> Throughput:
    """Of a results folder of `streams`, or what that returned."""
    results = load(results)
    if not results.has_streams:
        raise UsageError(f"{results.folder} is not from `mrbench streams`")
    rows = _sound_rounds(results)
    rows = rows.assign(end_s=rows["start_s"] + rows["seconds"])
    asked = rows[(rows["stream"] > 0) & ~rows["query"].isin(MODIFICATIONS)]
    streams = asked.groupby(["round", "stream"], as_index=False).agg(
        start_s=("start_s", "min"), end_s=("end_s", "max"), queries=("query", "size")
    )
    streams["seconds"] = streams["end_s"] - streams["start_s"]
    streams["per_hour"] = _HOUR * streams["queries"] / streams["seconds"]
    rounds = [_round(own, streams[streams["round"] == n]) for n, own in rows.groupby("round")]
    table = pd.DataFrame(
        rounds, columns=["round", "streams", "trailing", "alone_s", "together_s", *METRICS]
    )
    return Throughput(results, rows, table, _slowdowns(rows), streams)


def measured_stream(results: Results, number: int) -> Results:
    """Gives one stream as a plain run, from the same rounds as the metrics.

    If every round has a fault they are all kept, since they are all there is to look at.
    """
    sound = _sound_rounds(results)
    if len(sound):
        results = copy.copy(results)
        results.executions = sound
    return results.stream(number)


def _sound_rounds(results: Results) -> pd.DataFrame:
    rows = results.whole_rounds()
    return rows[rows["status"].isin(TIMED).groupby(rows["round"]).transform("all").astype(bool)]


def _round(rows: pd.DataFrame, streams: pd.DataFrame) -> dict[str, float]:
    alone, together = rows[rows["stream"] == 0], rows[rows["stream"] > 0]
    spans = [each["end_s"].max() - each["start_s"].min() for each in (alone, together)]
    counts = [(~each["query"].isin(MODIFICATIONS)).sum() for each in (alone, together)]
    rates = [_HOUR * count / span for count, span in zip(counts, spans, strict=True)]
    slowdowns, shares = _slowdowns(rows[~rows["query"].isin(MODIFICATIONS)]), streams["per_hour"]
    return {
        "round": rows["round"].iloc[0],
        "streams": len(streams),
        "trailing": _trails(rows).sum(),
        "alone_s": spans[0],
        "together_s": spans[1],
        "alone_per_hour": rates[0],
        "together_per_hour": rates[1],
        "gain": rates[1] / rates[0],
        "alone_geomean_s": geometric_mean(alone["seconds"]),
        "slowdown": geometric_mean(slowdowns["slowdown"]),
        "fairness": shares.sum() ** 2 / (len(shares) * (shares**2).sum()),  # Jain's index
    }


def _trails(rows: pd.DataFrame) -> pd.Series:
    """Whether a modification began after its round's last query, and so met no contention."""
    ends = rows["end_s"].where(~rows["query"].isin(MODIFICATIONS))
    return rows["start_s"] > ends.groupby(rows["round"]).transform("max")


def _slowdowns(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[~_trails(rows)]
    alone, together = (
        rows[(rows["stream"] > 0) == at].groupby("query")["seconds"] for at in (0, 1)
    )
    table = pd.DataFrame({"alone_s": alone.median(), "together_s": together.median()})
    table = table.assign(slowest_s=together.max(), slowdown=table["together_s"] / table["alone_s"])
    return table.reset_index()
