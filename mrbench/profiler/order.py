"""What each task had to wait for, and which chain of tasks set the wall time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrbench.records.format import Phase

Rows = NDArray[np.int64]  # positions in a frame of tasks; -1 for none


@dataclass(frozen=True)
class StageSpec:
    """The like tasks of one phase of a job. Dask may fuse a chain of links into one task."""

    step: int
    job: str
    phase: Phase
    input: str
    key: str
    tasks: int
    parents: tuple[int, ...]


def last_inputs(tasks: pd.DataFrame, links: Sequence[StageSpec]) -> Rows:
    """For each task, the one among those it needs that ended last."""
    firsts = np.cumsum([0, *(link.tasks for link in links)])
    kept = tasks[~tasks["retried"]]
    row_of = np.full(firsts[-1], -1)
    row_of[firsts[kept["link"]] + kept["index"]] = kept.index
    ends = np.append(tasks["end"], -np.inf)
    last = np.full(firsts[-1], -1)
    for number, link in enumerate(links):
        own = last[firsts[number] : firsts[number + 1]]
        for parent in link.parents:
            rows = row_of[firsts[parent] : firsts[parent + 1]]
            if len(rows) != link.tasks:  # all of them, as for a barrier; or the only one
                rows = rows[[ends[rows].argmax()]]
            own[:] = np.where(ends[rows] > ends[own], rows, own)
    found: Rows = last[firsts[tasks["link"]] + tasks["index"]]
    return found


def previous_on_slot(tasks: pd.DataFrame) -> Rows:
    tasks = tasks[["worker", "slot", "start"]].sort_values("start", kind="stable")
    rows = tasks.index.to_series().groupby([tasks["worker"], tasks["slot"]])
    return np.asarray(rows.shift(fill_value=-1).sort_index(), dtype=np.int64)


def critical_seconds(tasks: pd.DataFrame, inputs: Rows, previous: Rows, began: float) -> pd.Series:
    """Back from the last task, through whichever came later each time: its input or its slot.

    A task on that path has the seconds since the one before it ended. The others have NaN.
    """
    ends, seconds = np.append(tasks["end"], began), np.full(len(tasks), np.nan)
    before = np.where(ends[inputs] >= ends[previous], inputs, previous)
    row = int(ends[:-1].argmax()) if len(tasks) else -1
    while row >= 0 and np.isnan(seconds[row]):
        seconds[row] = ends[row] - ends[before[row]]
        row = before[row]
    return pd.Series(seconds)
