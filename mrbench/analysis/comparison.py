"""Did it get slower?"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrbench.analysis import significance, statistics
from mrbench.analysis.noise import RUN_NOISE, drift, spread
from mrbench.analysis.runs import Runs, differences, require_same_work
from mrbench.analysis.words import counted, query_list, stage_name
from mrbench.errors import UsageError
from mrbench.options import number
from mrbench.records.format import COMPONENTS
from mrbench.records.results import Results, Source
from mrbench.shown import Shown

_THRESHOLD = 10
_FIGURES = ["seconds", "repeats", "spread"]


@dataclass(frozen=True)
class Comparison(Shown):
    base: Results
    new: Results
    #: A row for each query at each pair of points, and one with no `query` for their total.
    table: pd.DataFrame
    #: What is unlike in the two set-ups: `what`, `base` and `new`.
    differences: pd.DataFrame
    notes: list[str]

    @property
    def slower(self) -> bool:
        """Past the threshold, and significantly."""
        return bool((self.table["verdict"] == "slower").any())

    def write_page(self, path: str | os.PathLike[str]) -> Path:
        """One HTML file that opens offline."""
        from mrbench.display.report import comparison_page

        return comparison_page(self, path)


def compare(
    base: Source, new: Source, *, threshold: object = None, noise: object = None
) -> Comparison:
    """`threshold` is the slowdown that matters, and `noise` the least between runs, in percent."""
    limit = number("threshold", _percent(threshold, _THRESHOLD), 1, 1000) / 100
    floor = number("noise", _percent(noise, 100 * RUN_NOISE), 0, 100) / 100
    runs = Runs(base), Runs(new)
    old, now = (each.results[0] for each in runs)
    require_same_work(old, now)
    timed = [statistics.sound(each.executions) for each in runs]
    pairs = list(_pairs(*timed))
    if not pairs:
        found = (", ".join(f"{sf:g}" for sf in sorted(set(each["sf"]))) or "none" for each in timed)
        raise UsageError(
            f"{old.folder} and {now.folder} have no query timed on like data at like points: "
            f"their timed SFs are {' against '.join(found)}"
        )
    counts = [before["query"].nunique() for _, before, _ in pairs]
    test = significance.Test(limit, sum(count + (count > 1) for count in counts))
    drifts = [drift(rows) for _, *sides in pairs for rows in sides]
    between = max(floor, float(np.sqrt(np.mean(np.square(drifts)))))
    table = pd.concat(
        [
            _point((old, before), (now, after), test, between).assign(**key)
            for key, before, after in pairs
        ],
        ignore_index=True,
    )
    keys = list(pairs[0][0])
    table = table[[*keys, *table.columns.drop(keys)]].astype({"query": "Int64"})
    notes = [*_unpaired(runs, pairs), *_conclusions(table, limit, between, between == floor)]
    lost = runs[1].executions.query("status in ['wrong', 'failed']")["query"]
    notes[-1] += f" The new run has wrong or failed executions of {query_list(lost)}." * bool(
        len(lost)
    )
    paired = [(before, after) for _, before, after in pairs]
    return Comparison(old, now, table, differences(old, now, paired, keys), notes)


def _percent(value: object, default: float) -> object:
    return default if value is None else str(value).removesuffix("%")


Pair = tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]


def _pairs(base: pd.DataFrame, new: pd.DataFrame) -> Iterator[Pair]:
    """Points pair by size and by what either run swept. Any other setting may be what changed."""
    keys = ["sf"]
    for name in ("nodes", "maps", "reduces"):
        keys += [name] * any((rows.groupby(keys)[name].nunique() > 1).any() for rows in (base, new))
    after = dict(iter(new.groupby(keys)))
    for key, before in base.groupby(keys):
        shared = set(before["query"]) & set(after[key]["query"]) if key in after else set()
        if shared:
            first, second = (rows[rows["query"].isin(shared)] for rows in (before, after[key]))
            yield dict(zip(keys, key, strict=True)), first, second


Side = tuple[Results, pd.DataFrame]


def _point(base: Side, new: Side, test: significance.Test, noise: float) -> pd.DataFrame:
    totals = [statistics.totals(rows) for _, rows in (base, new)]
    spreads = (rows.groupby("query")["seconds"].agg(spread) for _, rows in (base, new))
    each = _side_by_side(
        *(one.medians.set_index("query").assign(spread=next(spreads)) for one in totals)
    )
    whole = _side_by_side(*(one.table for one in totals))
    rows = test.judge(each, noise).reset_index()
    if len(rows) > 1:
        rows = pd.concat([rows, test.judge(whole, noise)], ignore_index=True)
    changes = _stage_times(*new).sub(_stage_times(*base), fill_value=0)
    moved = [_moved(changes, row) for _, row in rows.iterrows()]
    return rows.drop(columns=["spread_base", "spread_new"]).join(pd.DataFrame(moved))


def _side_by_side(base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    rows = base[_FIGURES].add_suffix("_base").join(new[_FIGURES].add_suffix("_new"))
    return rows.assign(ratio=rows["seconds_new"] / rows["seconds_base"])


def _stage_times(results: Results, timed: pd.DataFrame) -> pd.DataFrame:
    """Each stage's median share of the wall time, by component."""
    stages = results.details("stages", timed["execution"])
    stages = stages.assign(stage=stages.apply(stage_name, axis=1))
    driver = timed.assign(stage="the driver", processing_s=0.0)
    driver = driver.assign(data_s=timed["plan_s"], system_s=timed["graph_s"])
    return pd.concat([stages, driver]).groupby(["query", "stage"])[list(COMPONENTS)].median()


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


def _unpaired(runs: tuple[Runs, Runs], pairs: list[Pair]) -> Iterator[str]:
    for at, (name, run) in enumerate(zip(("the base", "the new run"), runs, strict=True)):
        rows, cell = run.executions, statistics.CELL
        paired = pd.concat([sides[at] for _, *sides in pairs])
        alone = rows[~rows.set_index(cell).index.isin(paired.set_index(cell).index)]
        for status, bad in alone[alone["status"].isin(["wrong", "failed"])].groupby("status"):
            yield f"In {name}, {query_list(bad['query'])}: {status}."
        if len(alone):
            count = len(alone[cell].drop_duplicates())
            yield (
                f"Not compared, for want of a time on both sides: {counted(count, 'median')} of "
                f"{name}, in {query_list(alone['query'])}."
            )


def _conclusions(table: pd.DataFrame, limit: float, noise: float, assumed: bool) -> Iterator[str]:
    def listed(rows: pd.DataFrame) -> str:
        total = ["the total"] * bool(rows["query"].isna().any())
        return " and ".join(filter(None, [query_list(rows["query"].dropna()), *total]))

    yield (
        f"Intervals hold together for all {counted(len(table), 'row')}, with at most a 5% chance "
        f"of a false alarm, and allow for {noise:.1%} of noise between runs."
    )
    unclear = table[table["verdict"] == "unclear"]
    curable = unclear["repeats_needed"].notna()
    if curable.any():
        needed = unclear["repeats_needed"].dropna()
        half = int(needed.quantile(0.5, interpolation="higher"))
        yield (
            f"Too few repeats to tell for {listed(unclear[curable])}: both runs need --repeat "
            f"{needed.max()}{f', or {half} for half of them' * int(half < needed.max())}."
        )
    if not curable.all():
        cure = "lower --noise, if like runs differ by less" if assumed else "find a quieter machine"
        yield (
            f"For {listed(unclear[~curable])} no count of repeats up to 100 would tell, given the "
            f"noise between runs: {cure}."
        )
    slower = table[table["verdict"] == "slower"]
    if len(slower):
        yield f"Slower by over {limit:.0%}: {listed(slower)}."
    else:
        yield f"No slowdown of over {limit:.0%} is shown."
