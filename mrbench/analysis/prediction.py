"""Times and node-hours at points that were not run."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.model import Model, determines
from mrbench.analysis.noise import ASSUMED_SPREAD
from mrbench.analysis.runs import DEFAULT, Runs, Sources, counts_name
from mrbench.analysis.verdicts import doubts_about
from mrbench.analysis.words import SHARED_CORES, counted, query_list
from mrbench.analysis.workload import has_scale_factor, size_name
from mrbench.errors import UsageError
from mrbench.options import as_list, number
from mrbench.queries.base import Catalog
from mrbench.shown import Shown

_Sizes = float | Iterable[float] | str | None
_Counts = int | Iterable[int] | str | None

_AXES = {"data": "sf", "nodes": "nodes"}
_MOST_NODES = 10_000
_REACH = 16  # times the most nodes measured: no limit of efficiency is placed beyond that
_VAGUE = 10  # the ratio of a range's ends beyond which its figure means little


@dataclass(frozen=True)
class Prediction(Shown):
    #: A row for each point asked for. Every figure's name starts with `predicted_`.
    table: pd.DataFrame
    #: The totals that the model was fitted to.
    measured: pd.DataFrame
    model: Model
    #: At the largest size asked for, the most nodes that reach the efficiency, if that is known.
    efficient_nodes: int | None
    notes: list[str]
    coverage: str  # which queries the totals cover; also among the notes
    catalog: Catalog = field(repr=False)


def predict(
    results: Sources,
    *,
    sf: _Sizes = None,
    nodes: _Counts = None,
    efficiency: float | str | None = None,
) -> Prediction:
    """The suite's total at each combination of `sf` and `nodes`, from one run or several like ones.

    Raises MrbenchError, naming the points to run, if those stored do not determine it.
    """
    runs = Runs(results)
    level = number("efficiency", 0.5 if efficiency is None else efficiency, 0.01, 0.99)
    maps, reduces, executions = max(runs.by_asked_counts(), key=_breadth)
    totals = statistics.totals(executions)
    if not totals.queries:
        raise UsageError("no query has a time at every point, so there is no total to fit")
    targets = _targets(runs, totals.table, sf, nodes)
    sizes, counts = [size for size, _ in targets], [count for _, count in targets]
    measured = _usable(totals.table, counts)
    most = _most_nodes(runs, measured, maps, reduces, max(counts))
    if missing := _points_to_run(measured, targets, most, runs.catalog):
        raise UsageError(
            f"{counted(len(measured), 'measured point')} cannot support that prediction. Also run "
            f"{missing} with the same site and queries, and give all the folders"
        )

    errors = np.hypot(measured["error"].fillna(ASSUMED_SPREAD), measured["run_error"])
    error = float(np.sqrt(np.mean(errors**2)))
    model = Model(measured["sf"], measured["nodes"], measured["seconds"], error)
    table = pd.DataFrame(targets, columns=["sf", "nodes"])
    places = table["sf"], table["nodes"]
    times = dict(
        zip(["", "_low", "_high"], [model.seconds(*places), *model.range(*places)], strict=True)
    )
    base = int(measured["nodes"].min())
    table = table.assign(
        **{f"predicted_seconds{end}": each for end, each in times.items()},
        **{f"predicted_node_hours{end}": each * places[1] / 3600 for end, each in times.items()},
    )
    table = table.assign(queries=len(totals.queries), left_out=query_list(totals.left_out))
    notes = [
        f"Predictions, not measurements. The model is fitted to {counted(len(measured), 'point')} "
        f"with {counts_name(maps, reduces)}. {fit_note(model)}",
        totals.coverage(runs.catalog),
        *doubts_about(runs.results),
        *_cautions(measured, model, table),
    ]
    knee = None
    tried = measured["sf"], measured["nodes"]
    if all(determines(*tried, size, n) for size in sizes for n in (base, 2 * tried[1].max())):
        costs = model.seconds(places[0], base) * base / (times[""] * places[1])
        table["predicted_efficiency"] = costs
        reach = min(most, _REACH * int(tried[1].max()))
        knee, note = _limit_of_efficiency(model, max(sizes), base, reach, level, runs.catalog)
        notes.insert(1, note)
    return Prediction(
        table, measured, model, knee, notes, totals.coverage(runs.catalog), runs.catalog
    )


def fit_note(model: Model) -> str:
    """Says how well the model fits, where its points can show that."""
    if model.is_tested:
        return f"The fit misses no point by over {model.misfit:.1%}."
    return (
        "The fit has as many terms as points, so its error is unknown, and the range holds only if "
        "the model's shape is right. Measure another point to test it."
    )


def _breadth(series: tuple[int, int, pd.DataFrame]) -> tuple[int, bool]:
    maps, reduces, rows = series
    return len(rows[["sf", "nodes"]].drop_duplicates()), maps == reduces == DEFAULT


def _targets(
    runs: Runs, measured: pd.DataFrame, sf: _Sizes, nodes: _Counts
) -> list[tuple[float, int]]:
    """By default, onwards along what was varied. In a weak sweep, the size follows the nodes."""
    weak = all(each.settings["weak"] for each in runs.results)
    smallest = 0.0001 if has_scale_factor(runs.catalog) else 1e-9
    largest, most = float(measured["sf"].max()), int(measured["nodes"].max())
    if sf is None and nodes is None:
        if measured["sf"].nunique() > measured["nodes"].nunique() and not weak:
            return [(3 * largest, most), (10 * largest, most)]
        nodes = [2 * most, 4 * most]
    sizes = [number("sf", each, smallest) for each in as_list(largest if sf is None else sf)]
    given = as_list(most if nodes is None else nodes)
    counts = [int(number("nodes", each, 1, _MOST_NODES, whole=True)) for each in given]
    if not sizes or not counts:
        raise UsageError("--sf and --nodes need at least one value")
    if weak and sf is None:
        return [(largest * count / most, count) for count in counts]
    return list(itertools.product(sizes, counts))


def _usable(measured: pd.DataFrame, counts: list[int]) -> pd.DataFrame:
    """Points on shared cores can only speak for other sizes on as many nodes."""
    shared = measured["nodes"][measured["shared_cores"]]
    if len(set(counts)) == 1 and counts[0] in set(shared):
        return measured[measured["nodes"] == counts[0]]
    if max(counts) >= shared.min() or measured["shared_cores"].all():
        raise UsageError(
            f"no prediction for {max(counts)} nodes. At {shared.min()}: {SHARED_CORES}"
        )
    return measured[~measured["shared_cores"]]


def _most_nodes(runs: Runs, measured: pd.DataFrame, maps: int, reduces: int, asked: int) -> int:
    """Past which the model is known not to hold."""
    tried, slots = int(measured["nodes"].max()), (measured["slots"] / measured["nodes"]).max()
    limits = {"that is the most that mrbench runs": _MOST_NODES}
    if cores := runs.local_cores:
        limits["these nodes are processes on one machine: measure a cluster with --site"] = cores
    if maps or reduces:
        tasks = min(count for count in (maps, reduces) if count)
        limits[f"{tasks} tasks would leave workers idle: measure with the defaults"] = (
            tasks // slots
        )
    reason = min(limits, key=limits.__getitem__)
    most = max(tried, int(limits[reason]))
    if asked > most:
        raise UsageError(f"no prediction past {counted(most, 'node')}, since {reason}")
    return most


def _points_to_run(
    measured: pd.DataFrame, targets: list[tuple[float, int]], most: int, catalog: Catalog
) -> str:
    """Gives the fewest and cheapest further points that would do, on up to `most` nodes."""
    tried = list(measured[["sf", "nodes"]].itertuples(index=False, name=None))

    def suffices(points: list[tuple[float, int]]) -> bool:
        sizes, counts = zip(*points, strict=True)
        return all(determines(sizes, counts, *target) for target in targets)

    if suffices(tried):
        return ""
    sf, nodes = max(size for size, _ in tried), max(count for _, count in tried)
    sizes = {sf / 4, sf / 2, *(size for size, _ in tried)}
    counts = {max(1, nodes // 4), max(1, nodes // 2), 2 * nodes, 4 * nodes, *(n for _, n in tried)}
    if max(counts) > most:  # where fewer than three counts may be left, a target's own will do
        counts = {count for count in counts if count <= most} | {count for _, count in targets}
    points = sorted(
        itertools.product(sizes, counts), key=lambda p: (max(p[1], nodes), -p[0], -p[1])
    )
    kept = [point for point in points if point not in tried]
    for point in reversed(kept.copy()):
        if suffices([*tried, *(each for each in kept if each != point)]):
            kept.remove(point)
    commands = []
    for size, same_size in itertools.groupby(sorted(kept), key=lambda point: point[0]):
        option = "--nodes " + ",".join(str(count) for _, count in same_size)
        if has_scale_factor(catalog):
            commands.append(f"`--sf {size:g} {option}`")
        else:
            commands.append(f"`{option}` on {size_name(size, catalog)} of data")
    return " and ".join(commands)


def _cautions(measured: pd.DataFrame, model: Model, predicted: pd.DataFrame) -> Iterator[str]:
    beyond = {name: predicted[axis].max() / measured[axis].max() for name, axis in _AXES.items()}
    reach = [f"{_factor(times)} times the {name}" for name, times in beyond.items() if times > 1]
    if reach:
        yield (
            f"This reaches to {' and '.join(reach)} measured. The range cannot foresee a limit "
            "that the measured points did not meet, such as memory, a switch or the file system."
        )
    width = (predicted["predicted_seconds_high"] / predicted["predicted_seconds_low"]).max()
    if width > _VAGUE:
        yield (
            f"The range spans a factor of {_factor(width)}, since the measured times hardly show "
            "the trend: measure points nearer to this one."
        )
    if model.fits_poorly:
        yield "The model fits poorly, so trust the range and not the figure."
    if measured["shared_cores"].any():
        yield SHARED_CORES


def _factor(times: float) -> str:
    return f"{times:,.0f}" if times >= 100 else f"{times:.3g}"


def _limit_of_efficiency(
    model: Model, sf: float, base: int, reach: int, level: float, catalog: Catalog
) -> tuple[int | None, str]:
    fitted, low, high = model.last_efficient(sf, base, reach, level)
    lead = (
        f"At {size_name(sf, catalog)}, efficiency against {counted(base, 'node')} is predicted to"
    )
    if fitted >= reach:
        return None, f"{lead} stay above {level:.0%} up to {reach} nodes (at least {low})."
    upper = f"over {reach}" if high >= reach else high
    return fitted, f"{lead} fall under {level:.0%} beyond {fitted} nodes (range {low} to {upper})."
