"""Finds the cause of every moment in which a slot does no work. docs/profile.md has the rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mrbench.profiler.order import previous_on_slot

Floats = NDArray[np.float64]
Values = NDArray[Any]  # one for each stretch of a grid
Intervals = tuple[Floats, Floats]  # starts and ends

#: The causes that a slot's own worker or the rest of the cluster can give it.
_CAUSES = ["wait_s", "spill_s", "schedule_s"]


@dataclass(frozen=True)
class Idleness:
    """In slot-seconds, a row for each task."""

    inside: pd.DataFrame  # while the task was blocked
    before: pd.DataFrame  # between tasks; what follows the slots' last tasks goes to the very last
    caused: Floats  # other slots' waiting for this task

    def parted(self, count: int) -> tuple["Idleness", float]:
        """That of the first tasks, and the sum of all the rest."""
        rest = self.before[count:].to_numpy().sum() + self.caused[count:].sum()
        return Idleness(self.inside[:count], self.before[:count], self.caused[:count]), float(rest)


class _Grid:
    """Every moment at which anything changes. Between two of them, all is constant."""

    def __init__(self, *times: ArrayLike) -> None:
        self.times = np.unique(np.concatenate([np.atleast_1d(each) for each in times]))

    def count(self, starts: Floats, ends: Floats) -> Values:
        opened, closed = (
            np.sort(each).searchsorted(self.times, "right") for each in (starts, ends)
        )
        return np.asarray(opened - closed)[:-1]

    def integral(self, values: Values, starts: Floats, ends: Floats) -> Floats:
        total = np.append(0, np.cumsum(values * np.diff(self.times)))
        first, last = np.interp([starts, ends], self.times, total)
        return np.asarray(last - first)


def account(
    tasks: pd.DataFrame,
    spans: pd.DataFrame,
    slots: int,
    window: tuple[float, float],
) -> Idleness:
    """`window` runs from the graph's submission until the driver knows that it is done."""
    start, work_start, work_end, end = (
        tasks[name].to_numpy() for name in ("start", "work_start", "work_end", "end")
    )
    previous = previous_on_slot(tasks)
    free = np.append(end, window[0])[previous]
    ready = tasks["ready"].to_numpy().clip(free, start)
    lasts = np.delete(end, previous[previous >= 0])
    leisure = np.append(lasts, [window[0]] * (slots - len(lasts)))
    unready = np.append(free, leisure), np.append(ready, [window[1]] * len(leisure))
    blocked = [(start, work_start), (work_end, end)]

    moving, spilling = _merged(spans), _merged(spans[spans["kind"] == "spill"])
    edges = [frame[side] for frame in (moving, spilling) for side in ("start", "end")]
    grid = _Grid(window, start, work_start, work_end, end, ready, *edges)
    movers = grid.count(*_intervals(moving))
    on_disk = grid.count(*_intervals(spilling)) / np.maximum(movers, 1)
    working = grid.count(work_start, work_end)
    any_blocked = sum(grid.count(*each) for each in blocked) > 0
    for_data = (movers > 0) & (any_blocked | (working == 0))
    for_work = ~for_data & (working > 0)

    def by_cluster(data: Values, idle: Values, intervals: Intervals) -> Floats:
        shares = data * (1 - on_disk), data * on_disk, idle
        return np.column_stack([grid.integral(each, *intervals) for each in shares])

    def by_worker(intervals: Intervals) -> Floats:
        data, disk = (_overlap(each, tasks["worker"], intervals) for each in (moving, spilling))
        return np.column_stack([data - disk, disk, intervals[1] - intervals[0] - data])

    # A barrier waits for every worker's blocks, and any other task only for its own worker's.
    is_barrier = (tasks["phase"] == "barrier").to_numpy()[:, None]
    own = by_worker(blocked[0]) + by_worker(blocked[1])
    inside = np.where(is_barrier, by_cluster(movers > 0, movers == 0, (start, end)), own)
    waiting = by_cluster(for_data, ~for_data & ~for_work, unready)
    before = by_worker((ready, start)) + waiting[: len(tasks)]
    before[end.argmax()] += waiting[len(tasks) :].sum(axis=0)
    kept_idle = for_work * grid.count(*unready) / np.maximum(working, 1)
    frames = (pd.DataFrame(each, columns=_CAUSES).clip(lower=0) for each in (inside, before))
    return Idleness(next(frames), next(frames), grid.integral(kept_idle, work_start, work_end))


def _merged(spans: pd.DataFrame) -> pd.DataFrame:
    """Each worker's spans, without overlaps."""
    spans = spans.sort_values(["worker", "start"], ignore_index=True)
    reached = spans.groupby("worker")["end"].cummax().groupby(spans["worker"]).shift()
    runs = (~(spans["start"] <= reached)).cumsum()
    return spans.groupby(runs).agg({"worker": "first", "start": "min", "end": "max"})


def _intervals(spans: pd.DataFrame) -> Intervals:
    return spans["start"].to_numpy(), spans["end"].to_numpy()


def _overlap(spans: pd.DataFrame, workers: pd.Series, intervals: Intervals) -> Floats:
    """How much of each interval the spans of its own worker cover."""
    covered, rows_of = np.zeros(len(workers)), workers.groupby(workers).indices
    for worker, own in spans.groupby("worker"):
        if worker in rows_of:
            grid, rows = _Grid(*_intervals(own)), rows_of[worker]
            starts, ends = (each[rows] for each in intervals)
            covered[rows] = grid.integral(grid.count(*_intervals(own)), starts, ends)
    return covered
