"""Scaling, predictions and rankings, as tables."""

from typing import Any

import pandas as pd

from mrbench.analysis.prediction import Prediction
from mrbench.analysis.scaling import Scaling, Series
from mrbench.analysis.tuning import Ranking, Tuning
from mrbench.analysis.winners import VariantRanking
from mrbench.analysis.words import counted, short_name, shown_parts
from mrbench.analysis.workload import size_heading, size_value
from mrbench.display.input_rates import show_input_rates
from mrbench.display.output import Output, byte_size, interval, new_table, number
from mrbench.queries.base import Catalog
from mrbench.records.format import COMPONENTS

_TOTAL = ["Total s", "95% interval", "Floor s"]


def show_scaling(scaling: Scaling, out: Output) -> None:
    for series in scaling.series:
        out.heading(series.title)
        if len(series.table):
            show_table = _by_size if series.kind == "size" else _by_nodes
            show_table(series, scaling.catalog, out)
            show_input_rates(series.table, scaling.catalog, out)
        out.notes(series.notes)
    for ranking in scaling.rankings:
        _ranking(ranking, ranking.notes, out)
    for variants in scaling.variants:
        _variants(variants, out)
    out.heading("Node-hours")
    table = new_table([], ["Nodes", "Measured", "Held"])
    for row in scaling.node_hours.to_dict("records"):
        table.add_row(str(row["nodes"]), _hours(row["measured"]), _hours(row["held"]))
    table.add_section()
    table.add_row("All", *(_hours(scaling.node_hours[name].sum()) for name in ("measured", "held")))
    out.table(table)
    out.notes(scaling.notes)


def _hours(value: float) -> str:
    if value >= 100:
        return f"{value:,.1f}"
    return f"{value:#.3g}" if value >= 0.001 else f"{value:.6f}"


def _total(row: Any) -> list[str]:
    bounds = interval(row["low"], row["high"], ",.3f")
    return [f"{row['seconds']:,.3f}", bounds, number(row["floor_s"], ",.3f")]


def _by_size(series: Series, catalog: Catalog, out: Output) -> None:
    table = new_table([], [size_heading(catalog), *_TOTAL, "Data x", "Time x", "Node-hours"])
    for row in series.table.to_dict("records"):
        ratios = (f"{row[name]:.2f}" for name in ("sf_ratio", "seconds_ratio"))
        table.add_row(
            size_value(row["sf"], catalog), *_total(row), *ratios, _hours(row["node_hours"])
        )
    out.table(table)


def _by_nodes(series: Series, catalog: Catalog, out: Output) -> None:
    headings = ["Speed-up", "95% interval", "Efficiency", "Serial", "Node-hours"]
    is_weak = series.kind == "weak"  # the title of a strong series has its one size
    places = ["Nodes", size_heading(catalog)] if is_weak else ["Nodes"]
    table = new_table([], [*places, *_TOTAL, *headings])
    parts = new_table(["Part"], ["Nodes", "Seconds", "Speed-up", "Efficiency", "Serial"])
    rows = series.table.to_dict("records")

    def scaled(row: Any, prefix: str = "") -> list[str]:
        layouts = {"speedup": ".2f", "efficiency": ".0%", "serial_fraction": ".1%"}
        return [number(row[prefix + name], layout) for name, layout in layouts.items()]

    for row in rows:
        speedup, *others = scaled(row)
        bounds = interval(row["speedup_low"], row["speedup_high"], ".2f")
        place = [str(row["nodes"])]
        if is_weak:
            place.append(size_value(row["sf"], catalog))
        table.add_row(*place, *_total(row), speedup, bounds, *others, _hours(row["node_hours"]))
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
    table = new_table([], ["Maps", "Reduces", "Passes", *_TOTAL, "Ratio"], ["", ""])
    for row in ranking.table.to_dict("records"):
        counts = (str(row[name]) for name in ("maps", "reduces", "repeats"))
        marks = row["verdict"], "default" if row["default"] else ""
        table.add_row(*counts, *_total(row), f"{row['ratio']:.2f}", *marks)
    out.heading(ranking.title)
    out.table(table)
    out.notes([*notes, f"Use: {ranking.options}"])


def _variants(ranking: VariantRanking, out: Output) -> None:
    table = new_table([""], ["Passes", *_TOTAL, "Ratio"], [""])
    for row in ranking.table.to_dict("records"):
        figures = str(row["repeats"]), *_total(row), f"{row['ratio']:.2f}"
        table.add_row(row["variant"], *figures, row["verdict"])
    out.heading(ranking.title)
    out.table(table)
    out.notes([*ranking.notes, ranking.conclusion])


def show_prediction(prediction: Prediction, out: Output) -> None:
    catalog = prediction.catalog
    headings = [size_heading(catalog), "Nodes", "Total s", "90% range", "Floor s"]
    headings += ["Node-hours", "90% range"]
    if "predicted_efficiency" in prediction.table:
        headings.append("Efficiency")
    table = new_table([""], headings)
    for row in prediction.measured.to_dict("records"):
        hours = _hours(row["seconds"] * row["nodes"] / 3600)
        place = size_value(row["sf"], catalog), str(row["nodes"])
        floor = number(row["floor_s"], ",.2f")
        table.add_row("measured", *place, f"{row['seconds']:,.2f}", "", floor, hours)
    table.add_section()
    predicted = prediction.table.rename(columns=lambda name: name.removeprefix("predicted_"))
    for row in predicted.to_dict("records"):
        cells = [
            size_value(row["sf"], catalog),
            str(row["nodes"]),
            f"{row['seconds']:,.2f}",
            interval(row["seconds_low"], row["seconds_high"], ",.2f"),
            number(row["floor_s"], ",.2f"),
            _hours(row["node_hours"]),
            f"{_hours(row['node_hours_low'])} to {_hours(row['node_hours_high'])}",
        ]
        if "efficiency" in row:
            cells.append(f"{row['efficiency']:.0%}")
        table.add_row("predicted", *cells)
    out.table(table)
    if prediction.campaign is not None:
        _campaign(prediction.campaign, catalog, out)
    out.notes(prediction.notes)


def _campaign(campaign: pd.DataFrame, catalog: Catalog, out: Output) -> None:
    out.heading(
        f"A campaign of {counted(campaign['runs'].iloc[0], 'run')} of each query, predicted"
    )
    headings = [size_heading(catalog), "Nodes", "Cores", "Core-hours", "90% range"]
    table = new_table([], [*headings, "Input", "Results", "Scratch on a node"])
    rows = campaign.rename(columns=lambda name: name.removeprefix("predicted_"))
    for row in rows.to_dict("records"):
        table.add_row(
            size_value(row["sf"], catalog),
            *(f"{row[name]:,}" for name in ("nodes", "cores")),
            _hours(row["core_hours"]),
            f"{_hours(row['core_hours_low'])} to {_hours(row['core_hours_high'])}",
            *(byte_size(round(row[f"{name}_bytes"])) for name in ("input", "results", "scratch")),
        )
    out.table(table)
