"""Finds the cause of every moment in which a slot does no work. docs/profile.md has the rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mrbench.profiler.order import previous_on_slot

Floats = NDArray[np.float64]
Values = NDArray[Any]  # one for each stretch of a timeline
Intervals = tuple[Floats, Floats]  # starts and ends

#: The causes that a slot's own worker or the rest of the cluster can give it.
_CAUSES = ["wait_s", "spill_s", "schedule_s"]


@dataclass(frozen=True)
class Idleness:
    """Slot-seconds without work, in a row for each task."""

    inside: pd.DataFrame  # while the task was blocked
    before: pd.DataFrame  # between tasks; what follows the slots' last tasks goes to the very last
    caused: Floats  # other slots' waiting for this task

    def head(self, count: int) -> "Idleness":
        """Return the idleness of the first tasks."""
        return Idleness(self.inside[:count], self.before[:count], self.caused[:count])

    def total_after(self, count: int) -> float:
        """Return the slot-seconds outside tasks that all but the first tasks answer for."""
        return float(self.before[count:].to_numpy().sum() + self.caused[count:].sum())


class _Timeline:
    """Every moment at which anything changes. In a stretch between two, all is constant."""

    def __init__(self, *times: ArrayLike) -> None:
        self._times = np.unique(np.concatenate([np.atleast_1d(each) for each in times]))

    def count(self, starts: Floats, ends: Floats) -> Values:
        """Return how many of the intervals cover each stretch."""
        started = np.sort(starts).searchsorted(self._times, "right")
        ended = np.sort(ends).searchsorted(self._times, "right")
        return np.asarray(started - ended)[:-1]

    def integral(self, values: Values, starts: Floats, ends: Floats) -> Floats:
        """Return the integral of the values over each interval."""
        total = np.append(0, np.cumsum(values * np.diff(self._times)))
        at_start, at_end = np.interp([starts, ends], self._times, total)
        return np.asarray(at_end - at_start)


def account(
    tasks: pd.DataFrame, spans: pd.DataFrame, slots: int, window: tuple[float, float]
) -> Idleness:
    """Give a cause to all the time in the window in which slots did no work.

    The window runs from the tasks' submission until the driver knows that they are done.
    """
    start, work_start, work_end, end = (
        tasks[name].to_numpy() for name in ("start", "work_start", "work_end", "end")
    )
    ready, starved = _starved_intervals(tasks, slots, window)
    blocked = [(start, work_start), (work_end, end)]
    moving = _merged(spans)
    spilling = _merged(spans[spans["kind"] == "spill"])

    span_times = [*_intervals(moving), *_intervals(spilling)]
    timeline = _Timeline(window, start, work_start, work_end, end, ready, *span_times)
    workers_moving = timeline.count(*_intervals(moving))
    share_on_disk = timeline.count(*_intervals(spilling)) / np.maximum(workers_moving, 1)
    slots_working = timeline.count(work_start, work_end)
    any_blocked = sum(timeline.count(*each) for each in blocked) > 0
    # What a starved slot is waiting for, in each stretch.
    for_data = (workers_moving > 0) & (any_blocked | (slots_working == 0))
    for_work = ~for_data & (slots_working > 0)

    def by_cluster(data: Values, scheduler: Values, intervals: Intervals) -> Floats:
        """Divide intervals among the causes, given when data or the scheduler is to blame."""
        shares = data * (1 - share_on_disk), data * share_on_disk, scheduler
        return np.column_stack([timeline.integral(each, *intervals) for each in shares])

    def by_worker(intervals: Intervals) -> Floats:
        """Divide an interval of each task among the causes, by what its own worker was doing."""
        data = _overlap(moving, tasks["worker"], intervals)
        disk = _overlap(spilling, tasks["worker"], intervals)
        return np.column_stack([data - disk, disk, intervals[1] - intervals[0] - data])

    # A barrier waits for every worker's blocks, and any other task only for its own worker's.
    inside = np.where(
        (tasks["phase"] == "barrier").to_numpy()[:, None],
        by_cluster(workers_moving > 0, workers_moving == 0, (start, end)),
        by_worker(blocked[0]) + by_worker(blocked[1]),
    )
    starving = by_cluster(for_data, ~for_data & ~for_work, starved)
    before = by_worker((ready, start)) + starving[: len(tasks)]
    before[end.argmax()] += starving[len(tasks) :].sum(axis=0)
    kept_idle = np.where(for_work, timeline.count(*starved) / np.maximum(slots_working, 1), 0)
    caused = timeline.integral(kept_idle, work_start, work_end)
    return Idleness(_causes_frame(inside), _causes_frame(before), caused)


def _starved_intervals(
    tasks: pd.DataFrame, slots: int, window: tuple[float, float]
) -> tuple[Floats, Intervals]:
    """Return when each task could have begun, and when slots had no task with all its inputs.

    There is an interval before each task, and then one for each slot after its last task.
    """
    began, ended = window
    ends = tasks["end"].to_numpy()
    previous = previous_on_slot(tasks)
    slot_free = np.append(ends, began)[previous]
    ready = tasks["ready"].to_numpy().clip(slot_free, tasks["start"].to_numpy())
    last_ends = np.delete(ends, previous[previous >= 0])
    idle_since = np.append(last_ends, [began] * (slots - len(last_ends)))
    return ready, (np.append(slot_free, idle_since), np.append(ready, [ended] * len(idle_since)))


def _causes_frame(seconds: Floats) -> pd.DataFrame:
    return pd.DataFrame(seconds, columns=_CAUSES).clip(lower=0)


def _merged(spans: pd.DataFrame) -> pd.DataFrame:
    """Merge each worker's overlapping spans."""
    spans = spans.sort_values(["worker", "start"], ignore_index=True)
    latest_earlier_end = spans.groupby("worker")["end"].cummax().groupby(spans["worker"]).shift()
    overlaps = spans["start"] <= latest_earlier_end
    return spans.groupby((~overlaps).cumsum()).agg(
        {"worker": "first", "start": "min", "end": "max"}
    )


def _intervals(spans: pd.DataFrame) -> Intervals:
    return spans["start"].to_numpy(), spans["end"].to_numpy()


def _overlap(spans: pd.DataFrame, workers: pd.Series, intervals: Intervals) -> Floats:
    """Return how much of each interval the spans of its own worker cover."""
    starts, ends = intervals
    covered = np.zeros(len(workers))
    rows_of = workers.groupby(workers).indices
    for worker, own in spans.groupby("worker"):
        if worker in rows_of:
            rows = rows_of[worker]
            timeline = _Timeline(*_intervals(own))
            in_span = timeline.count(*_intervals(own))
            covered[rows] = timeline.integral(in_span, starts[rows], ends[rows])
    return covered
