"""Scaling, predictions, rankings and selections, as tables."""

from pathlib import Path
from typing import Any

from mrbench.analysis.prediction import Prediction
from mrbench.analysis.scaling import Scaling, Series
from mrbench.analysis.selection import BOUNDS, Selection
from mrbench.analysis.tuning import Ranking, Tuning
from mrbench.analysis.words import VISIBLE_SHARE, place_name, query_list, short_name, shown_parts
from mrbench.analysis.workload import has_scale_factor, size_heading, size_value
from mrbench.display.output import Output, grid, number, query_name, span
from mrbench.queries.base import Catalog
from mrbench.records.format import COMPONENTS, POINT


def show_scaling(scaling: Scaling, out: Output) -> None:
    for series in scaling.series:
        out.heading(series.title)
        if len(series.table):
            (_by_size if series.kind == "size" else _by_nodes)(series, scaling.catalog, out)
        out.notes(series.notes)
    for ranking in scaling.rankings:
        _ranking(ranking, ranking.notes, out)
    out.heading("Node-hours")
    table = grid([], ["Nodes", "Measured", "Held"])
    for row in scaling.node_hours.to_dict("records"):
        table.add_row(str(row["nodes"]), _hours(row["measured"]), _hours(row["held"]))
    table.add_section()
    table.add_row("All", *(_hours(scaling.node_hours[name].sum()) for name in ("measured", "held")))
    out.table(table)
    out.notes(scaling.notes)


def _hours(value: float) -> str:
    return (
        f"{value:,.1f}" if value >= 100 else f"{value:#.3g}" if value >= 0.001 else f"{value:.6f}"
    )


def _total(row: Any) -> list[str]:
    return [f"{row['seconds']:,.3f}", span(row["low"], row["high"], ",.3f")]


def _by_size(series: Series, catalog: Catalog, out: Output) -> None:
    table = grid(
        [], [size_heading(catalog), "Total s", "95% interval", "Data x", "Time x", "Node-hours"]
    )
    for row in series.table.to_dict("records"):
        ratios = (f"{row[name]:.2f}" for name in ("sf_ratio", "seconds_ratio"))
        table.add_row(
            size_value(row["sf"], catalog), *_total(row), *ratios, _hours(row["node_hours"])
        )
    out.table(table)


def _by_nodes(series: Series, catalog: Catalog, out: Output) -> None:
    figures = ["Speed-up", "95% interval", "Efficiency", "Serial", "Node-hours"]
    table = grid([], ["Nodes", size_heading(catalog), "Total s", "95% interval", *figures])
    parts = grid(["Part"], ["Nodes", "Seconds", "Speed-up", "Efficiency", "Serial"])
    rows = series.table.to_dict("records")

    def scaled(row: Any, prefix: str = "") -> list[str]:
        layouts = {"speedup": ".2f", "efficiency": ".0%", "serial_fraction": ".1%"}
        return [number(row[prefix + name], layout) for name, layout in layouts.items()]

    for row in rows:
        speedup, *others = scaled(row)
        interval = span(row["speedup_low"], row["speedup_high"], ".2f")
        place = str(row["nodes"]), size_value(row["sf"], catalog)
        table.add_row(*place, *_total(row), speedup, interval, *others, _hours(row["node_hours"]))
    for name in shown_parts(series.table):
        for at, row in enumerate(rows):
            # Time without a known cause has no speed-up to speak of.
            gains = scaled(row, name.removesuffix("s")) if name in COMPONENTS else []
            label = "" if at else short_name(name)
            parts.add_row(label, str(row["nodes"]), number(row[name], "z,.3f"), *gains)
    out.table(table)
    out.line()
    out.table(parts)


def show_tuning(tuning: Tuning, out: Output) -> None:
    _ranking(tuning.ranking, tuning.notes, out)


def _ranking(ranking: Ranking, notes: list[str], out: Output) -> None:
    table = grid([], ["Maps", "Reduces", "Passes", "Total s", "95% interval", "Ratio"], ["", ""])
    for row in ranking.table.to_dict("records"):
        counts = (str(row[name]) for name in ("maps", "reduces", "repeats"))
        marks = row["verdict"], "default" * row["default"]
        table.add_row(*counts, *_total(row), f"{row['ratio']:.2f}", *marks)
    out.heading(ranking.title)
    out.table(table)
    out.notes([*notes, f"Use: {ranking.options}"])


def show_prediction(prediction: Prediction, out: Output) -> None:
    catalog = prediction.catalog
    efficient = "predicted_efficiency" in prediction.table
    figures = ["Total s", "90% range", "Node-hours", "90% range", *["Efficiency"] * efficient]
    table = grid([""], [size_heading(catalog), "Nodes", *figures])
    for row in prediction.measured.to_dict("records"):
        hours = _hours(row["seconds"] * row["nodes"] / 3600)
        place = size_value(row["sf"], catalog), str(row["nodes"])
        table.add_row("measured", *place, f"{row['seconds']:,.2f}", "", hours)
    table.add_section()
    for row in prediction.table.to_dict("records"):
        seconds, hourly = (
            [row[f"predicted_{name}{end}"] for end in ("", "_low", "_high")]
            for name in ("seconds", "node_hours")
        )
        table.add_row(
            "predicted",
            size_value(row["sf"], catalog),
            str(row["nodes"]),
            f"{seconds[0]:,.2f}",
            span(seconds[1], seconds[2], ",.2f"),
            _hours(hourly[0]),
            f"{_hours(hourly[1])} to {_hours(hourly[2])}",
            *([f"{row['predicted_efficiency']:.0%}"] if efficient else []),
        )
    out.table(table)
    out.notes(prediction.notes)


def show_selection(selection: Selection, out: Output) -> None:
    catalog = selection.catalog
    for _, rows in selection.table.groupby(["folder", *POINT]):
        out.heading(_folder_and_place(rows.iloc[0], catalog))
        classes = list(BOUNDS)
        if (rows["unexplained"].abs() >= VISIBLE_SHARE).any():
            classes.append("unexplained")
        table = grid(["Query"], ["Median s", *map(str.capitalize, classes)], ["Bound by", ""])
        for row in rows.to_dict("records"):
            shares = (number(row[name], "z.0%") for name in classes)
            marks = row["bound"], "too small" * row["too_small"]
            table.add_row(
                query_name(row["query"], selection.titles, out.width),
                f"{row['seconds']:.3f}",
                *shares,
                *marks,
            )
        out.table(table)
        if small := query_list(rows["query"][rows["too_small"]]):
            why = "with over a third of their time in the scheduler"
            advice = "Raise --sf." if has_scale_factor(catalog) else "Use more data."
            out.notes([f"Too small to measure the cluster, {why}: {small}. {advice}"])
    if selection.weights:
        if selection.weights.keys() <= catalog.queries.keys():
            subset = f"--queries {','.join(map(str, selection.weights))}"
        else:  # the user's own plans are chosen by their files
            subset = query_list(selection.weights)
        out.heading(f"A subset for these results: {subset}")
        table = grid(["Query"], ["Weight"], ["Stands for"])
        for query, weight in selection.weights.items():
            others = selection.table["query"][selection.table["stand_in"] == query]
            table.add_row(
                query_name(query, selection.titles, out.width), f"{weight:.2f}", query_list(others)
            )
        out.table(table)
    if len(selection.quick):
        out.heading(f"--queries quick is {query_list(catalog.quick)}")
        table = grid(["Point"], ["Measured s", "Predicted s", "Error"])
        for row in selection.quick.to_dict("records"):
            times = f"{row['seconds']:,.2f}", f"{row['predicted']:,.2f}"
            table.add_row(
                _folder_and_place(row, catalog),
                *times,
                f"{row['predicted'] / row['seconds'] - 1:+.1%}",
            )
        out.table(table)
    out.notes(selection.notes)


def _folder_and_place(row: Any, catalog: Catalog) -> str:
    return f"{Path(row['folder']).name}: {place_name(row, catalog)}"
