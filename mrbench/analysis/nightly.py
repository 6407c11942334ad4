"""Judges each of a series of runs against the good ones before it, and finds where times stepped.

It reads only the runs' `queries`, so a long series costs little more than opening it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import log, nan
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.comparison_notes import BROKEN
from mrbench.analysis.pairing import faults, pairing_keys
from mrbench.analysis.shifts import Shift, Timings, shifts
from mrbench.records.format import ACTIVITIES, POINT, TIMED
from mrbench.records.results import Results

Point = dict[str, Any]

WORSE = [*BROKEN, "slower"]  # the worst first
LASTING = 3  # runs for which a change must hold, to be a step

_MOST_EARLIER = 20  # runs that one is judged against
#: Two executions with the same values here did the same work.
_WORK = ["query", "workload_name", "workload", "plan", "parameters"]


class Row(NamedTuple):
    """The verdict on one query of a run at one point, or with no `query`, on their total."""

    point: Point
    query: int | None
    verdict: str
    usual_s: float = nan
    seconds: float = nan
    own_ratio: float = nan
    #: 1 if it is slower by more than the threshold, -1 if it is faster by as much, and else 0.
    direction: int = 0
    #: Whether that is unlikely to be noise, if other runs show it too.
    is_suspect: bool = False
    reason: str | None = None


class Night:
    """One run of a series: its times, if it is finished, and what went wrong in it."""

    def __init__(self, run: Results) -> None:
        self.run = run
        self.finished = run.completion.finished
        timed = run.queries
        self.faults: list[Row] = []
        if not timed["status"].isin(TIMED).all():
            self.faults = list(map(_fault, faults(timed).to_dict("records")))
            timed = statistics.fully_timed(timed)
        points = timed.groupby(list(POINT))
        #: What tells its points apart: the size, and whatever it swept.
        self.keys = pairing_keys(run.queries) if self.faults or points.ngroups > 1 else ["sf"]
        self.points = [
            (dict(zip(POINT, point, strict=True)), _timings(rows))
            for point, rows in (points if self.finished else [])
        ]

    def keys_with(self, other: "Night") -> list[str]:
        """Return the columns by which the points of two runs pair."""
        return [name for name in POINT if name in self.keys or name in other.keys]

    def place(self, row: Row) -> tuple[Any, ...]:
        """Return what one of its rows shares with the same row of a like run."""
        return row.query, *(row.point[name] for name in self.keys)

    def against(
        self, earlier: Sequence["Night"], threshold: float
    ) -> tuple[list[Row], list["Night"]]:
        """Judge its times against the latest of these runs that did the same work. Return those."""
        rows: list[Row] = []
        used: dict[Night, None] = {}
        for point, timings in self.points:
            alike = dict(islice(self._alike(earlier, point, timings), _MOST_EARLIER))
            found = shifts(list(alike.values()), timings, threshold, len(self.points))
            rows += (_row(point, each) for each in found)
            used |= dict.fromkeys(alike)
        return rows, list(used)

    def _alike(
        self, earlier: Sequence["Night"], point: Point, timings: Timings
    ) -> Iterator[tuple["Night", Timings]]:
        """Yield the runs that did some of the same work at a like point, the latest first."""
        work = set(timings.work)
        for night in reversed(earlier):
            for own_point, own in night.points:
                if work.isdisjoint(own.work):
                    continue
                if all(own_point[name] == point[name] for name in self.keys_with(night)):
                    yield night, own


def _fault(execution: Any) -> Row:
    point = {name: execution[name] for name in POINT}
    return Row(point, execution["query"], execution["status"], reason=execution["reason"])


def _timings(timed: pd.DataFrame) -> Timings:
    """Sum up the executions at one point, with as many repeats of each query as all have."""
    order = np.argsort(timed["query"].to_numpy(), kind="stable")
    queries, firsts, counts = np.unique(
        timed["query"].to_numpy()[order], return_index=True, return_counts=True
    )
    by_repeat = order[firsts + np.arange(counts.min())[:, None]]
    seconds = np.nan_to_num(timed[["seconds", *ACTIVITIES]].to_numpy(float))
    work = timed[_WORK].to_numpy(na_value="")[by_repeat[0]]
    return Timings.of(queries.tolist(), [hash(tuple(each)) for each in work], seconds[by_repeat])


def _row(point: Point, shift: Shift) -> Row:
    verdict = "unclear" if shift.direction > 0 else "same"
    if shift.is_beyond_noise and shift.direction:
        verdict = "slower" if shift.direction > 0 else "faster"
    times = shift.usual_s, shift.seconds, shift.own_ratio
    return Row(point, shift.query, verdict, *times, shift.direction, shift.is_suspect)


def verdict_of(rows: Sequence[Row]) -> str:
    """Return the worst of the rows' verdicts, or `first` if nothing earlier had the same work."""
    found = {row.verdict for row in rows}
    return next((each for each in [*WORSE, "unclear", "faster", "same"] if each in found), "first")


@dataclass(frozen=True)
class Onset:
    """What changed with a run, and stayed so."""

    #: Against the runs since the step before.
    rows: list[Row]
    #: That run and the next ones, which show it too. There are fewer at the end of the series.
    nights: list[Night]


def onsets(nights: Sequence[Night], threshold: float) -> dict[Night, Onset]:
    """Find the runs with which a time moved, or a query broke, for good or at least so far."""
    finished = [night for night in nights if night.finished]
    found = {}
    level: list[Night] = []  # the runs since the last step
    broken: set[tuple[Any, ...]] = set()
    for at, night in enumerate(finished):
        window = finished[at : at + LASTING]
        rows, _ = night.against(level, threshold)
        moved = _lasting_moves(rows, window, level, threshold)
        broke = [row for row in _lasting_faults(window) if night.place(row) not in broken]
        broken = set(map(night.place, night.faults))
        if moved or (broke and at):
            found[night] = Onset([*broke, *moved], window)
        if moved:
            level = [night]
        # One odd run would hide the next step in its noise.
        elif not any(row.verdict in ("slower", "faster") for row in rows):
            level.append(night)
    return found


def _lasting_moves(
    rows: list[Row], window: list[Night], level: list[Night], threshold: float
) -> list[Row]:
    """Return the first run's rows that are past the threshold in all, and not by noise."""
    first, *later = window
    moves = {first.place(row): [row] for row in rows if row.direction}
    for night in later:
        if not moves:
            return []
        again = {night.place(row): row for row in night.against(level, threshold)[0]}
        moves = {
            place: [*own, again[place]]
            for place, own in moves.items()
            if place in again and again[place].direction == own[0].direction
        }
    lasting = []
    for own in moves.values():
        verdict = "slower" if own[0].direction > 0 else "faster"
        sizes = [abs(log(row.own_ratio)) for row in own]
        is_repeated = len(own) == LASTING and sum(row.is_suspect for row in own) > 1
        is_real = is_repeated or any(row.verdict == verdict for row in own)
        # A noisy run just before a large step is nearer to the old level than to the new.
        if sizes[0] > median(sizes) / 2 and is_real:
            lasting.append(own[0]._replace(verdict=verdict))
    return lasting


def _lasting_faults(window: list[Night]) -> list[Row]:
    first, *later = window
    places = [set(map(night.place, night.faults)) for night in later]
    return [row for row in first.faults if all(first.place(row) in each for each in places)]


@dataclass(frozen=True)
class Judgement:
    """One run beside the good ones before it."""

    night: Night
    rows: list[Row]
    #: Those that it was judged against, the latest first.
    good: list[Night]

    @property
    def verdict(self) -> str:
        worst = verdict_of(self.rows)
        return worst if worst in WORSE or self.night.finished else "unfinished"


def judgements(nights: Sequence[Night], threshold: float) -> Iterator[Judgement]:
    """Judge each run in turn. A run is good if it is finished and not worse."""
    good: list[Night] = []
    suspicions: Counter[tuple[Any, ...]] = Counter()
    in_doubt: list[Night] = []  # the latest runs, while each may be part of a slowdown
    gain: list[Night] = []  # the latest runs, while each is faster than the good ones
    for night in nights:
        rows, used = night.against(good, threshold)
        for row in rows:
            place = night.place(row)
            suspicions[place] = _suspicions(row, suspicions[place])
        # Or a slow run would pass for good sooner or later, and the others with it.
        rows = [
            row._replace(verdict="slower") if suspicions[night.place(row)] >= LASTING else row
            for row in rows
        ]
        judgement = Judgement(night, [*night.faults, *rows], used)
        yield judgement

        if not night.finished:
            continue
        if judgement.verdict in WORSE:
            in_doubt = []
            continue
        if any(suspicions[night.place(row)] for row in rows):
            in_doubt.append(night)
            continue
        good, in_doubt = [*good, *in_doubt], []  # they were noise, and are part of it
        # Until a gain has lasted, it would only pass for noise, and hide a later slowdown.
        gain = [*gain, night] if any(row.verdict == "faster" for row in rows) else []
        if not gain:
            good.append(night)
        elif len(gain) == LASTING:
            good, gain = [*_of_other_sizes(good, gain), *gain], []


def _suspicions(row: Row, before: int) -> int:
    """Count the runs in which a time was suspect, since it was last within the threshold."""
    if row.verdict == "slower":
        return LASTING
    return before + row.is_suspect if row.verdict == "unclear" else 0


def _of_other_sizes(nights: list[Night], others: list[Night]) -> list[Night]:
    sizes = {point["sf"] for night in others for point, _ in night.points}
    return [each for each in nights if sizes.isdisjoint(point["sf"] for point, _ in each.points)]
