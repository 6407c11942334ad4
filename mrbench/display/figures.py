"""Each figure of a run, from the part of its grid that shows it best."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.culprits import host_speeds
from mrbench.analysis.hardware.stored import measurements
from mrbench.analysis.prediction import Prediction, predict
from mrbench.analysis.profile import Profile
from mrbench.analysis.runs import DEFAULT, Runs
from mrbench.analysis.scaling import Scaling, scaling
from mrbench.analysis.unfinished import unfinished_note
from mrbench.analysis.words import counted, label, point_name, query_list, shared_cores_note
from mrbench.analysis.workload import size_name
from mrbench.display import hardware_charts, query_charts, sweep_charts
from mrbench.display.figure import Figure
from mrbench.errors import UsageError
from mrbench.queries.base import Catalog
from mrbench.records.dimensions import DIMENSIONS
from mrbench.records.format import POINT
from mrbench.records.results import Results


class MissingData(UsageError):
    """The run does not have what a figure shows."""


class Figures:
    """A run's figures, a method each. They show the largest point unless another is chosen."""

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
        if not results.is_hardware:
            results.timed(**self._where)  # refuses a value that did not run

    def __call__(
        self,
        *,
        sf: float | str | None = None,
        nodes: int | str | None = None,
        maps: int | str | None = None,
        reduces: int | str | None = None,
    ) -> "Figures":
        """Return the figures of the point with these values."""
        return Figures(self._results, sf=sf, nodes=nodes, maps=maps, reduces=reduces)

    def runtime_by_size(self) -> Figure:
        if not self._catalog.has_scale_factor:
            raise MissingData("a run on your own data has one size: see `mrbench scaling`")
        return self._runtimes("sf", *self._along("sf"))

    def runtime_by_nodes(self) -> Figure:
        return self._runtimes("nodes", *self._along("nodes"))

    def runtime_by_maps(self) -> Figure:
        chosen = self._narrowed(self._runs.executions, "maps")
        slices = (rows for _, rows in chosen.groupby(["sf", "nodes", "reduces", *DIMENSIONS]))
        rows = _widest(sorted(slices, key=lambda each: self._in_first_variant(each).all()), "maps")
        first = rows.iloc[0]
        place = f"{size_name(first['sf'], self._catalog)} on {counted(first['nodes'], 'node')}"
        words = [place, *self._runs.variant_name(rows), counted(first["reduces"], "reduce")]
        return self._runtimes("maps", rows, ", ".join(words))

    def strong_scaling(self) -> Figure:
        return self._against_ideal("strong", "speedup")

    def efficiency(self) -> Figure:
        return self._against_ideal("strong", "efficiency")

    def weak_scaling(self) -> Figure:
        return self._against_ideal("weak", "weak")

    def model(self) -> Figure:
        axis, prediction = self.prediction
        values = sorted({*prediction.measured[axis], *prediction.table[axis]})
        curve = self._predict(axis, values)
        sizes, counts = curve.table["sf"], curve.table["nodes"]
        if axis == "sf":
            place = f"On {counted(counts.iloc[0], 'node')}."
        elif sizes.nunique() == 1:
            place = f"At {size_name(sizes.iloc[0], self._catalog)}."
        else:
            per_node = float(f"{sizes.iloc[0] / counts.iloc[0]:.4g}")
            place = f"At {size_name(per_node, self._catalog)} for each node."
        subtitle = "\n".join([f"{place} {curve.coverage}", *self.scaling.notes])
        return sweep_charts.model(curve, axis, subtitle)

    def split_by_query(self) -> Figure:
        tried = self._results.queries.merge(self.profile.split[list(POINT)].head(1))
        subtitle = "\n".join([self._place + _missing_bars(tried), *self.profile.notes])
        return sweep_charts.split(self.profile.split, "query", subtitle)

    def split_by_nodes(self) -> Figure:
        rows, place = self._along("nodes")
        totals = statistics.totals(rows)
        subtitle = f"{place}. {totals.coverage(self._catalog)}{self._caveats(rows)}"
        table = _require(totals.table, "a query timed at every node count")
        return sweep_charts.split(table, "nodes", subtitle)

    def task_counts(self) -> Figure:
        """Draw a heat map of the total time by M and R."""
        grids = [
            each
            for each in self.scaling.rankings
            if each.table[["maps", "reduces"]].nunique().min() > 1
        ]
        if not grids:
            raise MissingData("this figure needs a sweep of both --maps and --reduces")
        ranking = max(reversed(grids), key=lambda each: len(each.table))
        subtitle = "\n".join([f"{ranking.title}. {ranking.notes[0]}", *self.scaling.notes])
        return sweep_charts.heat_map(ranking.table, subtitle)

    def hosts(self) -> Figure:
        speeds = _require(host_speeds(self.profile.tasks), "a stage that ran on several hosts")
        return sweep_charts.hosts(speeds, "\n".join([self._place, *unfinished_note(self._results)]))

    def links(self) -> Figure:
        """Draw a heat map of the links between the chosen nodes, by default the most."""
        found = measurements(self._results)
        if self._where["nodes"] is not None:
            found = [each for each in found if each.nodes == float(self._where["nodes"])]
        if found and (figure := hardware_charts.links(found[-1])):
            return figure
        raise MissingData("this figure needs a measurement of the links between several hosts")

    def plan(self, query: int | str) -> Figure:
        row = self.execution(query)
        return query_charts.plan(_rows_of(row, self.profile.stages), self._caption(row))

    def timeline(self, query: int | str) -> Figure:
        row = self.execution(query)
        tasks = _rows_of(row, self.profile.tasks)
        return query_charts.timeline(tasks, float(row["seconds"]), self._caption(row))

    def skew(self, query: int | str) -> Figure:
        row = self.execution(query)
        if figure := query_charts.skew(_rows_of(row, self.profile.tasks), self._caption(row)):
            return figure
        raise MissingData(f"no job of {label(query)} had several reducers")

    @cached_property
    def profile(self) -> Profile:
        """The profile of the chosen point, or else of the largest with a core for each worker."""
        timed = self._results.timed(**self._where)
        complete = statistics.fully_timed(self._results.queries)
        timed = timed[timed["execution"].isin(complete["execution"])]
        _require(timed, "a query with a time in every repeat")
        default_counts = timed["maps"] == timed["default_maps"]
        default_counts &= timed["reduces"] == timed["default_reduces"]
        covered = timed.groupby(list(POINT))["query"].transform("nunique")
        ranked = timed.assign(
            default_counts=default_counts,
            covered=covered,
            own_cores=~timed["shared_cores"],
            variant=self._in_first_variant(timed),
        )
        order = ["covered", "own_cores", "nodes", "sf", "default_counts", "variant"]
        best = ranked.sort_values(order, kind="stable").tail(1)
        return Profile(self._results, timed.merge(best[list(POINT)]))

    @cached_property
    def scaling(self) -> Scaling:
        return scaling(self._results)

    @cached_property
    def prediction(self) -> tuple[str, Prediction]:
        """The axis and the prediction for more nodes if the points allow one, or else more data."""
        rows = self._runs.executions
        for axis, steps in (("nodes", (2, 4)), ("nodes", (2,)), ("sf", (2, 5, 10))):
            with suppress(UsageError):
                return axis, self._predict(axis, [rows[axis].max() * step for step in steps])
        raise MissingData("the model needs three sizes or node counts: see `mrbench predict`")

    def _predict(self, axis: str, values: list[Any]) -> Prediction:
        if axis == "sf":
            return predict(self._results, sf=values)
        return predict(self._results, nodes=values)

    def execution(self, query: int | str) -> pd.Series:
        """Return a query's median execution at the chosen point."""
        query = int(self._results.timed(query=query)["query"].iloc[0])
        rows = self.profile.executions
        needed = f"a time for {label(query)} at {self._place}"
        return _require(rows[rows["query"] == query], needed).iloc[0]

    @property
    def _catalog(self) -> Catalog:
        return self._results.catalog

    @cached_property
    def _runs(self) -> Runs:
        self._results.require_run()
        return Runs(self._results)

    @property
    def _place(self) -> str:
        return point_name(self.profile.executions, self._catalog)

    def _caption(self, row: pd.Series) -> str:
        return f"{self._place}; the median execution, of {row['seconds']:.3f} s"

    def _along(self, axis: str) -> tuple[pd.DataFrame, str]:
        """Return the widest sweep of sf or nodes, and the name of what is fixed in it."""
        other = "sf" if axis == "nodes" else "nodes"
        # The default task counts and the first variant go last, so that they win a tie.
        series = sorted(
            self._runs.by_asked_counts(),
            key=lambda each: (
                each[:2] == (DEFAULT, DEFAULT),
                self._in_first_variant(each[2]).all(),
            ),
        )
        slices = (
            rows.assign(counts=self._runs.series_name(maps, reduces, rows))
            for maps, reduces, asked in series
            for _, rows in self._narrowed(asked, axis).groupby(other)
        )
        rows = _widest(slices, axis)
        first = rows.iloc[0]
        if other == "sf":
            return rows, f"{size_name(first['sf'], self._catalog)}, {first['counts']}"
        return rows, f"{counted(first['nodes'], 'node')}, {first['counts']}"

    def _in_first_variant(self, rows: pd.DataFrame) -> pd.Series:
        """Say which rows are of the run's first variant, which a figure shows if it can."""
        first = self._results.queries[list(DIMENSIONS)].iloc[0]
        return (rows[list(DIMENSIONS)] == first).all(axis="columns")

    def _narrowed(self, rows: pd.DataFrame, axis: str) -> pd.DataFrame:
        """Keep the rows of the chosen point, at any value of the figure's axis."""
        fixed = [name for name in POINT if name != axis and self._where.get(name) is not None]
        return rows.merge(self._results.timed(**self._where)[fixed].head(1)) if fixed else rows

    def _runtimes(self, axis: str, rows: pd.DataFrame, place: str) -> Figure:
        medians = statistics.medians(statistics.fully_timed(rows))
        subtitle = place + _missing_bars(rows, axis) + self._caveats(rows)
        return sweep_charts.runtimes(medians, axis, subtitle)

    def _caveats(self, rows: pd.DataFrame) -> str:
        """Return the report's warnings for a subtitle, since a figure is also used alone."""
        notes = self.scaling.notes + shared_cores_note(rows)
        return "".join(f"\n{note}" for note in notes)

    def _against_ideal(self, kind: str, figure: str) -> Figure:
        if series := self.scaling.with_speedup(kind):
            return sweep_charts.against_ideal(series, figure, self.scaling.notes)
        raise MissingData(f"this figure needs {kind} scaling over nodes that do not share cores")


def _widest(slices: Iterable[pd.DataFrame], axis: str) -> pd.DataFrame:
    """Return the last of the slices that have the most values along the axis."""

    def width(rows: pd.DataFrame) -> int:
        return statistics.fully_timed(rows)[axis].nunique()

    widest = max(reversed(list(slices)), key=width, default=None)
    if widest is None or width(widest) < 2:
        raise MissingData(f"this figure needs a sweep of --{axis}")
    return widest


def _missing_bars(rows: pd.DataFrame, axis: str | None = None) -> str:
    """Name the queries that ran and have no bar, in a line for a subtitle."""
    cell = ["query", axis] if axis else ["query"]
    drawn = set(statistics.fully_timed(rows)[cell].itertuples(index=False))
    missing = query_list(each[0] for each in set(rows[cell].itertuples(index=False)) - drawn)
    return f"\nNo bar where a repeat was wrong or failed: {missing}." if missing else ""


def _require(rows: pd.DataFrame, needed: str) -> pd.DataFrame:
    if rows.empty:
        raise MissingData(f"this figure needs {needed}")
    return rows


def _rows_of(execution: pd.Series, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["execution"] == int(execution["execution"])]
