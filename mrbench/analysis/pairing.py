"""What runs are set against each other by: their points, their faults and their stages' times."""

from typing import Any

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.comparison_notes import BROKEN
from mrbench.analysis.words import stage_name
from mrbench.records.dimensions import DIMENSIONS
from mrbench.records.format import COMPONENTS
from mrbench.records.results import Results


def pairing_keys(*runs: pd.DataFrame) -> list[str]:
    """Return the columns by which points pair: the size, and whatever any run swept.

    Any other setting may be the very thing that changed.
    """
    keys = ["sf"]
    # Default task counts follow from what comes before them, and are then no sweep.
    for name in (*DIMENSIONS, "nodes", "maps", "reduces"):
        if any((rows.groupby(keys)[name].nunique() > 1).any() for rows in runs):
            keys.append(name)
    return keys


def faults(executions: pd.DataFrame) -> pd.DataFrame:
    """Return the worst execution of each query at each point where one went wrong.

    A single disturbed attempt is no fault: the run was cut off before it could try again.
    """
    trial = [*statistics.QUERY_AT_POINT, "repeat"]
    tried_again = executions.duplicated(trial)
    last = executions[tried_again | (executions["status"] != "disturbed")]
    last = last.drop_duplicates(trial, keep="last")
    worst_first = pd.concat([last[last["status"] == status] for status in BROKEN])
    return worst_first.drop_duplicates(statistics.QUERY_AT_POINT)


def broken_queries(passed: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return a row for each query that is among those that `passed`, and no longer does."""
    columns = [*keys, "query"]
    before = passed.groupby(columns, as_index=False).agg(
        seconds_base=("seconds", "median"), repeats_base=("seconds", "count")
    )
    worst = faults(new)[[*columns, "status", "reason"]]
    return before.merge(worst.rename(columns={"status": "verdict"}), on=columns)


def stage_times(results: Results, timed: pd.DataFrame) -> pd.DataFrame:
    """Return each stage's median share of the wall time, by component."""
    stages = results.details("stages", timed["execution"])
    stages = stages.assign(stage=stages.apply(stage_name, axis=1))
    driver = timed.assign(stage="the driver", processing_s=0.0)
    driver = driver.assign(data_s=timed["plan_s"], system_s=timed["graph_s"])
    known = pd.concat([stages, driver]).groupby(["query", "stage"])[list(COMPONENTS)].median()
    unknown = timed.assign(stage="no known stage").groupby(["query", "stage"])["unexplained_s"]
    return pd.concat([known, unknown.median()]).fillna(0)


def stage_changes(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Return how the `stage_times` changed. A query whose stages differ has one row, unnamed.

    Another join mode moves work to stages of other names, and all of it would pass for a change.
    """
    changes = after.sub(before, fill_value=0).reset_index()
    unpaired = before.index.symmetric_difference(after.index).get_level_values("query")
    changes.loc[changes["query"].isin(unpaired), "stage"] = ""
    return changes.groupby(["query", "stage"]).sum()


def moved_most(changes: pd.DataFrame, row: pd.Series) -> dict[str, Any]:
    """Return the stage and the component that changed most in the direction of the row's ratio."""
    sign = 1 if row["ratio"] >= 1 else -1
    is_total = pd.isna(row["query"])
    stages = changes.sum().to_frame("").T if is_total else pd.DataFrame(changes.xs(row["query"]))
    stage = stages.iloc[(sign * stages.sum(axis="columns")).argmax()]
    component = str((sign * stage).idxmax())
    return {
        "stage": stage.name,
        "component": component.removesuffix("_s"),
        "moved_s": stage[component],
    }
