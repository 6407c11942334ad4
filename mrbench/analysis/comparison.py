"""Compares two runs, query by query, and says whether the new one is slower."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mrbench import shown
from mrbench.analysis import comparison_notes, significance, statistics
from mrbench.analysis.comparison_notes import BROKEN
from mrbench.analysis.noise import RUN_NOISE, drift
from mrbench.analysis.pairing import broken_queries, faults, moved_most, pairing_keys, stage_times
from mrbench.analysis.runs import differences, require_same_work
from mrbench.analysis.unfinished import noting_unfinished, unfinished_note
from mrbench.analysis.verdicts import Verdict
from mrbench.analysis.words import counted, query_list, unchecked_note
from mrbench.analysis.workload import size_value
from mrbench.errors import UsageError
from mrbench.parsing import percentage
from mrbench.records.results import Results, Source, load

_COLUMNS: dict[str, Any] = {
    "query": "Int64",
    "seconds_base": float,
    "repeats_base": "Int64",
    "seconds_new": float,
    "repeats_new": "Int64",
    **dict.fromkeys(["ratio", "low", "high"], float),
    "verdict": "str",
    "repeats_needed": "Int64",
    **dict.fromkeys(["stage", "component"], "str"),
    "moved_s": float,
    "reason": "str",
}


@dataclass(frozen=True)
class Comparison(shown.Shown):
    """A new run's times against those of a base run."""

    base: Results
    new: Results
    #: A row for each query at each pair of points, and one with no `query` for their total.
    table: pd.DataFrame
    #: What is unlike in the two set-ups: `what`, `base` and `new`.
    differences: pd.DataFrame
    #: The last is the conclusion's text.
    notes: list[str]
    conclusion: Verdict

    @property
    def slower(self) -> bool:
        """Whether a query or a total is past the threshold, and slower beyond noise."""
        return bool((self.table["verdict"] == "slower").any())

    @property
    def regressed(self) -> bool:
        """Whether anything is slower, or a query that passed in the base no longer does."""
        return self.slower or bool(self.table["verdict"].isin(BROKEN).any())

    @property
    def finished(self) -> bool:
        """Whether the new run is finished. If not, what it lacks may yet regress."""
        return self.new.completion.finished

    def write_page(self, path: str | os.PathLike[str]) -> Path:
        """Write the comparison as one HTML file that opens offline."""
        return shown.views().write_page(self, path)


class _Pair(NamedTuple):
    """A point that both runs have, with each one's executions of the queries that they share."""

    point: dict[str, Any]
    base: pd.DataFrame
    new: pd.DataFrame


@noting_unfinished
def compare(
    base: Source,
    new: Source,
    *,
    threshold: float | str | None = None,
    noise: float | str | None = None,
) -> Comparison:
    """Judge each query of the new run, and their total, against the base.

    `threshold` is the slowdown that matters, and `noise` the least between runs, in percent.
    """
    threshold = percentage("threshold", threshold, significance.THRESHOLD, 1, 1000)
    least_noise = percentage("noise", noise, RUN_NOISE, 0, 100)
    base, new = load(base), load(new)
    for run in (base, new):
        run.timed()  # refuses a streams run
    require_same_work(base, new)
    keys = pairing_keys(base.queries, new.queries)
    passed = statistics.fully_timed(base.queries)
    pairs = list(_pairs(passed, statistics.fully_timed(new.queries), keys))
    broken = broken_queries(passed, new.queries, keys)
    if not pairs and broken.empty:
        sizes = "SFs" if base.catalog.has_scale_factor else "sizes"
        raise UsageError(
            f"{base.folder} and {new.folder} have no query timed on like data at like points: "
            f"their timed {sizes} are {_timed_sizes(base)} against {_timed_sizes(new)}"
        )

    drifts = [drift(rows) for pair in pairs for rows in (pair.base, pair.new)]
    noise = max(least_noise, float(np.sqrt(np.mean(np.square(drifts or [0])))))
    table = pd.concat([*_judge(base, new, pairs, threshold, noise), broken], ignore_index=True)
    table = table.reindex(columns=[*keys, *_COLUMNS]).astype(_COLUMNS)
    table = table.sort_values([*keys, "query"], ignore_index=True)

    caveats = [*unfinished_note(base, "The base"), *_caveats(passed, new, table, keys)]
    conclusion = comparison_notes.conclusion(table, threshold, caveats, base.catalog)
    notes = [
        *comparison_notes.reasons(table),
        *_unpaired_notes("the base", base.queries, table, keys),
        *_unpaired_notes("the new run", new.queries, table, keys),
        *comparison_notes.precision(table, noise, assumed=noise == least_noise),
        conclusion.text,
    ]
    paired = [(pair.base, pair.new) for pair in _pairs(base.queries, new.queries, keys)]
    return Comparison(base, new, table, differences(base, new, paired, keys), notes, conclusion)


def _timed_sizes(run: Results) -> str:
    sizes = set(statistics.fully_timed(run.queries)["sf"])
    return ", ".join(size_value(sf, run.catalog) for sf in sorted(sizes)) or "none"


def _pairs(base: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> Iterator[_Pair]:
    new_points = dict(iter(new.groupby(keys)))
    for point, before in base.groupby(keys):
        after = new_points.get(point, new.head(0))
        shared = set(before["query"]) & set(after["query"])
        if shared:
            before, after = (rows[rows["query"].isin(shared)] for rows in (before, after))
            yield _Pair(dict(zip(keys, point, strict=True)), before, after)


def _judge(
    base: Results, new: Results, pairs: list[_Pair], threshold: float, noise: float
) -> Iterator[pd.DataFrame]:
    """Yield the rows of the table for each pair of points."""
    counts = [pair.base["query"].nunique() for pair in pairs]
    totals = sum(count > 1 for count in counts)
    test = significance.RatioTest(threshold, sum(counts) + totals)
    for pair in pairs:
        rows = test.judge_point(pair.base, pair.new, noise)
        changes = stage_times(new, pair.new).sub(stage_times(base, pair.base), fill_value=0)
        moved = pd.DataFrame([moved_most(changes, row) for _, row in rows.iterrows()])
        yield rows.join(moved).assign(**pair.point)


def _not_compared(executions: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the executions whose query and point have no row in the table."""
    columns = [*keys, "query"]
    judged = set(table[columns].dropna().itertuples(index=False))
    places = executions[columns].itertuples(index=False)
    return executions.loc[[place not in judged for place in places]]


def _unpaired_notes(
    name: str, executions: pd.DataFrame, table: pd.DataFrame, keys: list[str]
) -> Iterator[str]:
    """Say which of one run's queries were not compared, and which of those went wrong."""
    unpaired = _not_compared(executions, table, keys)
    for status, rows in faults(unpaired).groupby("status"):
        yield f"In {name}, {query_list(rows['query'])}: {status}."
    if len(unpaired):
        count = len(unpaired[statistics.QUERY_AT_POINT].drop_duplicates())
        yield (
            f"Not compared, for want of a time on both sides: {counted(count, 'median')} of "
            f"{name}, in {query_list(unpaired['query'])}."
        )


def _caveats(
    passed: pd.DataFrame, new: Results, table: pd.DataFrame, keys: list[str]
) -> Iterator[str]:
    """Say what the table does not cover. `passed` are the base's executions whose times count."""
    if missing := query_list(_not_compared(passed, table, keys)["query"]):
        yield f"The new run lacks times that the base has, for {missing}."
    if faulty := query_list(faults(_not_compared(new.queries, table, keys))["query"]):
        yield f"Wrong or failed in the new run, with no pass in the base: {faulty}."
    yield from unfinished_note(new, "The new run")
    for note in unchecked_note(new.queries):
        yield f"In the new run, {note[0].lower()}{note[1:]}"
