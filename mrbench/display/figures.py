"""Each figure of a run, from the part of its grid that shows it best."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.culprits import host_speeds
from mrbench.analysis.prediction import Prediction, predict
from mrbench.analysis.profile import Profile
from mrbench.analysis.runs import DEFAULT, Runs, counts_name
from mrbench.analysis.scaling import Scaling, scaling
from mrbench.analysis.words import SHARED_CORES, counted, label, point_name, query_list
from mrbench.analysis.workload import has_scale_factor, size_name
from mrbench.display import query_charts, sweep_charts
from mrbench.display.figure import Figure
from mrbench.errors import UsageError
from mrbench.records.format import POINT
from mrbench.records.results import Results


class Lacking(UsageError):
    """The run does not have what a figure shows."""


class Figures:
    """They show the largest point that they can, unless sf, nodes, maps or reduces say else."""

    def __init__(
        self,
        results: Results,
        *,
        sf: float | str | None = None,
        nodes: int | str | None = None,
        maps: int | str | None = None,
        reduces: int | str | None = None,
    ) -> None:
        self._results = results
        self._where: dict[str, Any] = {"sf": sf, "nodes": nodes, "maps": maps, "reduces": reduces}
        self._catalog = results.catalog
        results.timed(**self._where)  # refuses a value that did not run

    def __call__(
        self,
        *,
        sf: float | str | None = None,
        nodes: int | str | None = None,
        maps: int | str | None = None,
        reduces: int | str | None = None,
    ) -> "Figures":
        return Figures(self._results, sf=sf, nodes=nodes, maps=maps, reduces=reduces)

    def runtime_by_size(self) -> Figure:
        if not has_scale_factor(self._catalog):
            raise Lacking("a run on your own data has one size: give several to `mrbench scaling`")
        return self._runtimes("sf", *self._along("sf"))

    def runtime_by_nodes(self) -> Figure:
        return self._runtimes("nodes", *self._along("nodes"))

    def runtime_by_maps(self) -> Figure:
        chosen = self._narrowed(self._runs.executions, "maps")
        slices = (rows for _, rows in chosen.groupby(["sf", "nodes", "reduces"]))
        rows = _widest(slices, "maps")
        first = rows.iloc[0]
        place = f"{size_name(first['sf'], self._catalog)} on {counted(first['nodes'], 'node')}"
        return self._runtimes("maps", rows, f"{place}, {counted(first['reduces'], 'reduce')}")

    def strong_scaling(self) -> Figure:
        return self._against_ideal("strong", "speedup")

    def efficiency(self) -> Figure:
        return self._against_ideal("strong", "efficiency")

    def weak_scaling(self) -> Figure:
        return self._against_ideal("weak", "weak")

    def model(self) -> Figure:
        axis, ahead = self.prediction
        values = sorted({*ahead.measured[axis], *ahead.table[axis]})
        whole = self._predict(axis, values)
        sizes, counts = whole.table["sf"], whole.table["nodes"]
        if axis == "sf":
            place = f"On {counted(counts.iloc[0], 'node')}."
        elif sizes.nunique() == 1:
            place = f"At {size_name(sizes.iloc[0], self._catalog)}."
        else:
            load = float(f"{sizes.iloc[0] / counts.iloc[0]:.4g}")
            place = f"At {size_name(load, self._catalog)} for each node."
        return sweep_charts.model(
            whole, axis, "\n".join([f"{place} {whole.coverage}", *self.scaling.notes])
        )

    def split_by_query(self) -> Figure:
        tried = self._results.queries.merge(self.profile.split[list(POINT)].head(1))
        subtitle = "\n".join([self._place + _gaps(tried), *self.profile.notes])
        return sweep_charts.split(self.profile.split, "query", subtitle)

    def split_by_nodes(self) -> Figure:
        rows, place = self._along("nodes")
        totals = statistics.totals(rows)
        subtitle = f"{place}. {totals.coverage(self._catalog)}{self._caveats(rows)}"
        return sweep_charts.split(
            _some(totals.table, "a query timed at every node count"), "nodes", subtitle
        )

    def task_counts(self) -> Figure:
        """A heat map of M by R."""
        maps = [
            each
            for each in self.scaling.rankings
            if each.table[["maps", "reduces"]].nunique().min() > 1
        ]
        if not maps:
            raise Lacking("this figure needs a sweep of both --maps and --reduces")
        ranking = max(reversed(maps), key=lambda each: len(each.table))
        subtitle = "\n".join([f"{ranking.title}. {ranking.notes[0]}", *self.scaling.notes])
        return sweep_charts.heat_map(ranking.table, subtitle)

    def hosts(self) -> Figure:
        speeds = _some(host_speeds(self.profile.tasks), "a stage that ran on several hosts")
        return sweep_charts.hosts(speeds, self._place)

    def plan(self, query: int | str) -> Figure:
        row = self.execution(query)
        return query_charts.plan(_of(row, self.profile.stages), self._caption(row))

    def timeline(self, query: int | str) -> Figure:
        row = self.execution(query)
        tasks = _of(row, self.profile.tasks)
        return query_charts.timeline(tasks, float(row["seconds"]), self._caption(row))

    def skew(self, query: int | str) -> Figure:
        row = self.execution(query)
        if figure := query_charts.skew(_of(row, self.profile.tasks), self._caption(row)):
            return figure
        raise Lacking(f"no job of {label(query)} had several reducers")

    @cached_property
    def profile(self) -> Profile:
        """Of the chosen point, or else the largest whose workers had cores of their own."""
        timed = self._results.timed(**self._where)
        whole = statistics.fully_timed(self._results.queries)["execution"]
        timed = _some(timed[timed["execution"].isin(whole)], "a query with a time in every repeat")
        usual = (timed["maps"] == timed["default_maps"]) & (
            timed["reduces"] == timed["default_reduces"]
        )
        covered = timed.groupby(list(POINT))["query"].transform("nunique")
        ranked = timed.assign(usual=usual, covered=covered, own_cores=~timed["shared_cores"])
        order = ["covered", "own_cores", "nodes", "sf", "usual"]
        best = ranked.sort_values(order, kind="stable").tail(1)
        return Profile(self._results, timed.merge(best[list(POINT)]))

    @cached_property
    def scaling(self) -> Scaling:
        return scaling(self._results)

    @cached_property
    def prediction(self) -> tuple[str, Prediction]:
        """Onwards in nodes where the points allow that, or else in size."""
        rows = self._runs.executions
        for axis, steps in (("nodes", (2, 4)), ("nodes", (2,)), ("sf", (2, 5, 10))):
            with suppress(UsageError):
                return axis, self._predict(axis, [rows[axis].max() * step for step in steps])
        raise Lacking("the model needs three sizes or node counts: see `mrbench predict`")

    def _predict(self, axis: str, values: list[Any]) -> Prediction:
        if axis == "sf":
            return predict(self._results, sf=values)
        return predict(self._results, nodes=values)

    def execution(self, query: int | str) -> pd.Series:
        query = int(self._results.timed(query=query)["query"].iloc[0])
        rows = self.profile.executions
        return _some(
            rows[rows["query"] == query], f"a time for {label(query)} at {self._place}"
        ).iloc[0]

    @cached_property
    def _runs(self) -> Runs:
        return Runs(self._results)

    @property
    def _place(self) -> str:
        return point_name(self.profile.executions, self._catalog)

    def _caption(self, row: pd.Series) -> str:
        return f"{self._place}; the median execution, of {row['seconds']:.3f} s"

    def _along(self, axis: str) -> tuple[pd.DataFrame, str]:
        other = "sf" if axis == "nodes" else "nodes"
        series = sorted(
            self._runs.by_asked_counts(), key=lambda each: each[:2] == (DEFAULT, DEFAULT)
        )
        slices = (
            rows.assign(counts=counts_name(maps, reduces))
            for maps, reduces, asked in series
            for _, rows in self._narrowed(asked, axis).groupby(other)
        )
        rows = _widest(slices, axis)
        first = rows.iloc[0]
        place = (
            size_name(first["sf"], self._catalog)
            if other == "sf"
            else counted(first["nodes"], "node")
        )
        return rows, f"{place}, {first['counts']}"

    def _narrowed(self, rows: pd.DataFrame, axis: str) -> pd.DataFrame:
        """To the chosen point, but for the axis that a figure runs along."""
        fixed = [name for name in POINT if name != axis and self._where.get(name) is not None]
        return rows.merge(self._results.timed(**self._where)[fixed].head(1)) if fixed else rows

    def _runtimes(self, axis: str, rows: pd.DataFrame, place: str) -> Figure:
        medians = statistics.medians(statistics.fully_timed(rows))
        return sweep_charts.runtimes(medians, axis, place + _gaps(rows, axis) + self._caveats(rows))

    def _caveats(self, rows: pd.DataFrame) -> str:
        """A figure travels without its report, so it must say what its nodes were."""
        notes = self.scaling.notes + [SHARED_CORES] * bool(rows["shared_cores"].any())
        return "".join(f"\n{note}" for note in notes)

    def _against_ideal(self, kind: str, figure: str) -> Figure:
        if series := self.scaling.with_speedup(kind):
            return sweep_charts.against_ideal(series, figure, self.scaling.notes)
        raise Lacking(f"this figure needs {kind} scaling over nodes that do not share cores")


def _widest(slices: Iterable[pd.DataFrame], axis: str) -> pd.DataFrame:
    """The last of those with the most values along the axis."""
    width, widest = 2, None
    for rows in slices:
        if (found := statistics.fully_timed(rows)[axis].nunique()) >= width:
            width, widest = found, rows
    if widest is None:
        raise Lacking(f"this figure needs a sweep of --{axis}")
    return widest


def _gaps(rows: pd.DataFrame, axis: str | None = None) -> str:
    """Names what was tried and has no bar."""
    cell = ["query", axis] if axis else ["query"]
    drawn = set(statistics.fully_timed(rows)[cell].itertuples(index=False))
    missing = query_list(each[0] for each in set(rows[cell].itertuples(index=False)) - drawn)
    return missing and f"\nNo bar where a repeat was wrong or failed: {missing}."


def _some(rows: pd.DataFrame, needed: str) -> pd.DataFrame:
    if rows.empty:
        raise Lacking(f"this figure needs {needed}")
    return rows


def _of(execution: pd.Series, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["execution"] == int(execution["execution"])]
