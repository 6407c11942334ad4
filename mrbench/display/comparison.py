"""A comparison of two runs, as tables and as a chart."""

from typing import Any

import pandas as pd

from mrbench.analysis.comparison import Comparison
from mrbench.analysis.comparison_notes import BROKEN
from mrbench.analysis.words import label, place_name
from mrbench.display.figure import (
    BLUE,
    DASHED,
    GREY,
    ORANGE,
    VERMILION,
    Figure,
    layer,
    nominal,
    quantitative,
    tooltip,
)
from mrbench.display.html import Html
from mrbench.display.output import Output, interval, new_table, number
from mrbench.records.format import POINT
from mrbench.records.setup import NOT_RECORDED

_COLOURS = {"slower": VERMILION, "faster": BLUE, "same": GREY, "unclear": ORANGE}


def show_comparison(comparison: Comparison, out: Output) -> None:
    _show_tables(comparison, out)
    out.line()
    out.notes(comparison.notes)


def show_with_chart(comparison: Comparison, out: Html) -> None:
    """Show the conclusion, the chart and the tables. A terminal has the conclusion last."""
    out.verdict(comparison.conclusion)
    if comparison.table["ratio"].notna().any():
        out.figure(_chart(comparison))
    _show_tables(comparison, out)
    out.heading("Notes")
    out.notes(comparison.notes[:-1])


def _show_tables(comparison: Comparison, out: Output) -> None:
    out.line(f"Base: {comparison.base.folder}\nNew:  {comparison.new.folder}")
    keys = [name for name in POINT if name in comparison.table]
    for _, rows in comparison.table.groupby(keys):
        out.heading(place_name(rows.iloc[0], comparison.base.catalog))
        table = new_table(
            ["Query"], ["Base s", "New s", "Ratio", "Interval"], ["Verdict", "Moved most"]
        )
        for row in rows.to_dict("records"):
            if pd.isna(row["query"]):
                table.add_section()
                name = f"Total of {rows['ratio'].count() - 1}"
            else:
                name = label(row["query"])
            verdict = row["verdict"]
            table.add_row(
                name,
                *(number(row[side], ".3f") for side in ("seconds_base", "seconds_new")),
                number(row["ratio"], ".2f"),
                interval(row["low"], row["high"], ".2f"),
                verdict.upper() if verdict in ["slower", *BROKEN] else verdict,
                _moved(row),
            )
        out.table(table)
    out.heading("The set-ups")
    out.notes(setup_notes(comparison))


def _moved(row: Any) -> str:
    if row["verdict"] in ["same", *BROKEN]:
        return ""
    moved = f"{row['component']} {row['moved_s']:+.3f} s"
    return moved if pd.isna(row["query"]) else f"{moved} in {row['stage']}"


def setup_notes(comparison: Comparison) -> list[str]:
    """List the differences. What a run did not record is not known to be the same."""
    rows = comparison.differences
    unknown = (rows["base"] == NOT_RECORDED) | (rows["new"] == NOT_RECORDED)
    notes = [f"{what}: {base} -> {new}" for what, base, new in rows[~unknown].to_numpy()]
    notes = notes or ["Nothing that both runs recorded differs."]
    if unknown.any():
        names = ", ".join(dict.fromkeys(rows["what"][unknown]))
        notes.append(f"Not recorded by both runs, and so perhaps different: {names}.")
    return notes


def _chart(comparison: Comparison) -> Figure:
    table = comparison.table
    keys = [name for name in POINT if name in table]
    data = table[["ratio", "low", "high", "verdict"]].assign(
        query=["Total" if pd.isna(query) else label(query) for query in table["query"]],
        point=[place_name(row, comparison.base.catalog) for row in table[keys].to_dict("records")],
    )
    queries = [*map(label, sorted(table["query"].dropna().unique()))]
    if table["query"].isna().any():
        queries.append("Total")
    limit = 1.25 * max(1.2, data["ratio"].max(), 1 / data["ratio"].min())
    scale = {"type": "log", "domain": [1 / limit, limit], "clamp": True, "nice": False}
    place = {
        "x": nominal("query", "Query", axis={"labelAngle": 0}, scale={"domain": queries}),
        "xOffset": nominal("point", None),
    }
    shades = {"domain": list(_COLOURS), "range": list(_COLOURS.values())}
    colour = nominal("verdict", "Verdict", scale=shades)
    unit = "New time over base time"
    layers = [layer("rule", DASHED, y={"datum": 1})]
    if data["low"].notna().any():
        ends = {"y": quantitative("low", unit), "y2": {"field": "high"}}
        layers.append(layer("rule", {}, "isValid(datum.low)", color=colour, **ends, **place))
    layers.append(
        layer(
            "circle",
            {"size": 60, "opacity": 1},
            "isValid(datum.ratio)",
            y=quantitative("ratio", unit, scale=scale, axis={"format": ".2~f"}),
            color=colour,
            tooltip=tooltip("query", "point", "verdict", ratio="Ratio", low="From", high="To"),
            **place,
        )
    )
    if data["ratio"].isna().any():  # a query that has no time now gets its verdict as a word
        style = {"color": VERMILION, "angle": 270, "align": "right", "fontWeight": "bold"}
        word = {"y": {"value": 4}, "text": {"field": "verdict"}}
        layers.append(layer("text", style, "!isValid(datum.ratio)", **word, **place))
    subtitle = "Above the dashed line is slower. Upright lines are intervals, cut at the edges."
    return Figure("comparison", "New against base", data, {"layer": layers}, subtitle)
