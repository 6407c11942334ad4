"""Did it get slower?"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrbench import shown
from mrbench.analysis import comparison_notes, significance, statistics
from mrbench.analysis.comparison_notes import BROKEN
from mrbench.analysis.noise import RUN_NOISE, drift
from mrbench.analysis.runs import differences, require_same_work
from mrbench.analysis.verdicts import Verdict, is_unfinished
from mrbench.analysis.words import counted, not_checked, query_list, stage_name
from mrbench.analysis.workload import has_scale_factor
from mrbench.errors import UsageError
from mrbench.options import number
from mrbench.records.format import COMPONENTS
from mrbench.records.results import Results, Source, load

_THRESHOLD = 10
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

    def write_page(self, path: str | os.PathLike[str]) -> Path:
        """One HTML file that opens offline."""
        return shown.views().write_page(self, path)


def compare(
    base: Source,
    new: Source,
    *,
    threshold: float | str | None = None,
    noise: float | str | None = None,
) -> Comparison:
    """Judges each query of the new run, and their total, against the base.

    `threshold` is the slowdown that matters, and `noise` the least between runs, in percent.
    """
    limit = number("threshold", _percent(threshold, _THRESHOLD), 1, 1000) / 100
    floor = number("noise", _percent(noise, 100 * RUN_NOISE), 0, 100) / 100
    old, now = load(base), load(new)
    for run in (old, now):
        run.timed()  # refuses a streams run
    require_same_work(old, now)
    keys = _pairing_keys(old.queries, now.queries)
    before, after = statistics.sound(old.queries), statistics.sound(now.queries)
    pairs = list(_pairs(before, after, keys))
    broken = _broken(before, now.queries, keys)
    if not pairs and broken.empty:
        sizes = "SFs" if has_scale_factor(old.catalog) else "sizes in GB"
        raise UsageError(
            f"{old.folder} and {now.folder} have no query timed on like data at like points: "
            f"their timed {sizes} are {_sizes(before)} against {_sizes(after)}"
        )

    drifts = [drift(rows) for _, *sides in pairs for rows in sides]
    between = max(floor, float(np.sqrt(np.mean(np.square(drifts or [0])))))
    table = pd.concat([*_judged(old, now, pairs, limit, between), broken], ignore_index=True)
    table = table.reindex(columns=[*keys, *_COLUMNS]).astype(_COLUMNS)
    table = table.sort_values([*keys, "query"], ignore_index=True)

    doubts = list(_doubts(before, now, table, keys))
    conclusion = comparison_notes.conclusion(table, limit, doubts, old.catalog)
    notes = [
        *comparison_notes.reasons(table),
        *_unpaired("the base", old.queries, table, keys),
        *_unpaired("the new run", now.queries, table, keys),
        *comparison_notes.precision(table, between, assumed=between == floor),
        conclusion.text,
    ]
    paired = [(ours, theirs) for _, ours, theirs in _pairs(old.queries, now.queries, keys)]
    return Comparison(old, now, table, differences(old, now, paired, keys), notes, conclusion)


def _percent(value: float | str | None, default: float) -> float | str:
    return default if value is None else str(value).removesuffix("%")


def _sizes(executions: pd.DataFrame) -> str:
    return ", ".join(f"{sf:g}" for sf in sorted(set(executions["sf"]))) or "none"


def _pairing_keys(base: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """Points pair by size and by what either run swept. Any other setting may be what changed."""
    keys = ["sf"]
    for name in ("nodes", "maps", "reduces"):
        if any((rows.groupby(keys)[name].nunique() > 1).any() for rows in (base, new)):
            keys.append(name)
    return keys


Pair = tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]


def _pairs(base: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> Iterator[Pair]:
    """Gives each point that both have, with both sides' executions of the queries they share."""
    after = dict(iter(new.groupby(keys)))
    for key, before in base.groupby(keys):
        shared = set(before["query"]) & set(after[key]["query"]) if key in after else set()
        if shared:
            first, second = (rows[rows["query"].isin(shared)] for rows in (before, after[key]))
            yield dict(zip(keys, key, strict=True)), first, second


def _faults(executions: pd.DataFrame) -> pd.DataFrame:
    """Gives the worst execution of each query at each point where one went wrong.

    A single disturbed attempt is no fault: the run was cut off before it could try again.
    """
    trial = [*statistics.CELL, "repeat"]
    tried_again = executions.duplicated(trial)
    last = executions[tried_again | (executions["status"] != "disturbed")]
    last = last.drop_duplicates(trial, keep="last")
    worst_first = pd.concat([last[last["status"] == status] for status in BROKEN])
    return worst_first.drop_duplicates(statistics.CELL)


def _broken(passed: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Gives a row of the table for each query that passed in the base and no longer does."""
    cell = [*keys, "query"]
    before = passed.groupby(cell, as_index=False).agg(
        seconds_base=("seconds", "median"), repeats_base=("seconds", "count")
    )
    faults = _faults(new)[[*cell, "status", "reason"]]
    return before.merge(faults.rename(columns={"status": "verdict"}), on=cell)


def _judged(
    base: Results, new: Results, pairs: list[Pair], threshold: float, noise: float
) -> Iterator[pd.DataFrame]:
    """Gives the rows of the table for each pair of points."""
    counts = [before["query"].nunique() for _, before, _ in pairs]
    totals = sum(count > 1 for count in counts)
    test = significance.Test(threshold, sum(counts) + totals)
    for key, before, after in pairs:
        rows = test.judge_point(before, after, noise)
        changes = _stage_times(new, after).sub(_stage_times(base, before), fill_value=0)
        moved = pd.DataFrame([_moved(changes, row) for _, row in rows.iterrows()])
        yield rows.join(moved).assign(**key)


def _stage_times(results: Results, timed: pd.DataFrame) -> pd.DataFrame:
    """Each stage's median share of the wall time, by component."""
    stages = results.details("stages", timed["execution"])
    stages = stages.assign(stage=stages.apply(stage_name, axis=1))
    driver = timed.assign(stage="the driver", processing_s=0.0)
    driver = driver.assign(data_s=timed["plan_s"], system_s=timed["graph_s"])
    known = pd.concat([stages, driver]).groupby(["query", "stage"])[list(COMPONENTS)].median()
    unknown = timed.assign(stage="no known stage").groupby(["query", "stage"])["unexplained_s"]
    return pd.concat([known, unknown.median()]).fillna(0)


def _moved(changes: pd.DataFrame, row: pd.Series) -> dict[str, object]:
    """What changed most, in the direction of the whole."""
    sign, whole = (1 if row["ratio"] >= 1 else -1), pd.isna(row["query"])
    own = changes.sum().to_frame("").T if whole else pd.DataFrame(changes.xs(row["query"]))
    parts = own.iloc[(sign * own.sum(axis="columns")).argmax()]
    component = str((sign * parts).idxmax())
    return {
        "stage": parts.name,
        "component": component.removesuffix("_s"),
        "moved_s": parts[component],
    }


def _not_in(table: pd.DataFrame, executions: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Gives the executions that no row of the table speaks for."""
    cell = [*keys, "query"]
    judged = set(table[cell].dropna().itertuples(index=False))
    return executions.loc[[each not in judged for each in executions[cell].itertuples(index=False)]]


def _unpaired(
    name: str, executions: pd.DataFrame, table: pd.DataFrame, keys: list[str]
) -> Iterator[str]:
    alone = _not_in(table, executions, keys)
    for status, rows in _faults(alone).groupby("status"):
        yield f"In {name}, {query_list(rows['query'])}: {status}."
    if len(alone):
        count = len(alone[statistics.CELL].drop_duplicates())
        yield (
            f"Not compared, for want of a time on both sides: {counted(count, 'median')} of "
            f"{name}, in {query_list(alone['query'])}."
        )


def _doubts(
    passed: pd.DataFrame, new: Results, table: pd.DataFrame, keys: list[str]
) -> Iterator[str]:
    """Says what the table cannot vouch for. `passed` are the base's executions that did."""
    if missing := query_list(_not_in(table, passed, keys)["query"]):
        yield f"The new run lacks times that the base has, for {missing}."
    if faulty := query_list(_faults(_not_in(table, new.queries, keys))["query"]):
        yield f"Wrong or failed in the new run, with no pass in the base: {faulty}."
    if is_unfinished(new):
        yield "The new run is unfinished."
    for note in not_checked(new.queries):
        yield f"In the new run, {note[0].lower()}{note[1:]}"
