"""A streams run: its metrics, and who ran when."""

from dataclasses import replace

import pandas as pd
from rich.table import Table

from mrbench.analysis.throughput import Throughput
from mrbench.analysis.unfinished import unfinished_note
from mrbench.analysis.words import (
    counted,
    floor_note,
    label,
    parser_note,
    point_name,
    query_list,
    shared_cores_note,
    unchecked_note,
)
from mrbench.analysis.workload import query_titles
from mrbench.display.figure import (
    BLUE,
    DASHED,
    PALETTE,
    Figure,
    layer,
    nominal,
    quantitative,
    tooltip,
)
from mrbench.display.output import Output, new_table, number, query_name
from mrbench.queries.base import Catalog
from mrbench.records.format import MODIFICATIONS, TIMED


def show_streams(found: Throughput, out: Output) -> None:
    if not found.metrics:
        return
    rows = found.executions
    count = int(found.rounds["streams"].iloc[0])
    queries = rows[~rows["query"].isin(MODIFICATIONS)]
    out.heading(
        f"{point_name(queries, found.results.catalog)}, {counted(len(found.rounds), 'round')}"
    )
    out.table(_queries(found, out))
    out.heading(f"One stream alone, and {count} together")
    out.table(_metrics(found))
    out.heading("The concurrent streams")
    table = new_table([], ["Stream", "Seconds", "Queries per hour"])
    for stream, own in found.streams.groupby("stream"):
        table.add_row(
            str(stream), f"{own['seconds'].median():,.2f}", f"{own['per_hour'].median():,.0f}"
        )
    out.table(table)
    notes = ["The rates alone and together include the time of the modifications."]
    if late := found.rounds["trailing"].sum():
        notes.append(
            f"{late} of {2 * count * len(found.rounds)} modifications began after the last query. "
            "They lower the rate together, and are left out of the slowdowns."
        )
    notes.append("Each stream has its own parameters, which also move a query's time a little.")
    if empty := query_list(queries["query"][queries["rows"] == 0]):
        notes.append(f"No rows from {empty} in some stream, so later steps had little to do.")
    if len(found.rounds) == 1:
        notes.append("One round shows no spread: raise --repeat.")
    out.notes(notes + floor_note(rows) + shared_cores_note(rows) + parser_note(found.results))


def _queries(found: Throughput, out: Output) -> Table:
    table = new_table(["Query"], ["Floor s", "Alone s", "Together s", "Slowest s", "Slowdown"])
    for row in found.queries.to_dict("records"):
        if row["query"] == min(MODIFICATIONS):
            table.add_section()
        names = ("floor_s", "alone_s", "together_s", "slowest_s")
        times = (number(row[name], ".3f") for name in names)
        table.add_row(
            query_name(row["query"], query_titles(found.results), out.width),
            *times,
            number(row["slowdown"], ".2f"),
        )
    return table


def _metrics(found: Throughput) -> Table:
    several = len(found.rounds) > 1
    table = new_table(["Metric"], ["Median", "Least", "Most"] if several else ["Value"])
    for name, title, layout in [
        ("alone_per_hour", "Queries per hour, alone", ",.0f"),
        ("together_per_hour", "Queries per hour, together", ",.0f"),
        ("gain", "Together over alone", ".2f"),
        ("alone_geomean_s", "Geometric mean of all executions alone, s", ".3f"),
        ("slowdown", "Geometric mean of the queries' slowdowns", ".2f"),
        ("fairness", "Fairness, 1 at best", ".3f"),
    ]:
        values = found.rounds[name].agg(["median", "min", "max"] if several else ["median"])
        table.add_row(title, *(format(value, layout) for value in values))
    return table


def figures(found: Throughput) -> list[Figure]:
    """Draw the timeline of the last round that ended, even with a fault, and the slowdowns."""
    rows = found.results.whole_rounds()
    drawn = []
    if len(rows):
        drawn.append(timeline(rows[rows["round"] == rows["round"].max()], found.results.catalog))
    if found.metrics:
        drawn.append(slowdowns(found))
    notes = unfinished_note(found.results)
    return [replace(each, subtitle="\n".join([each.subtitle, *notes])) for each in drawn]


def timeline(rows: pd.DataFrame, catalog: Catalog) -> Figure:
    rows = rows.sort_values(["stream", "start_s"])
    changes = rows["query"].isin(MODIFICATIONS)
    lanes = rows["stream"].map("Stream {}".format).mask(changes, "Modifications")
    data = pd.DataFrame(
        {
            "stream": lanes.mask(rows["stream"] == 0, "Alone"),
            "name": rows["query"].map(label),
            "kind": rows["query"].map(MODIFICATIONS).fillna("Query"),
            "data_version": rows["data_version"],
            "start": rows["start_s"],
            "end": rows["start_s"] + rows["elapsed_s"],
            "seconds": rows["elapsed_s"],
        }
    )
    data["kind"] = data["kind"].where(rows["status"].isin(TIMED), "Wrong or failed")
    kinds = ["Query", *MODIFICATIONS.values()]
    if not rows["status"].isin(TIMED).all():
        kinds.append("Wrong or failed")
    lane = nominal("stream", None)
    whole = float(data["end"].max())
    bars = layer(
        "bar",
        {"stroke": "white", "strokeWidth": 0.6},
        x=quantitative("start", "Time (s)", scale={"domain": [0, whole], "nice": False}),
        x2={"field": "end"},
        y=lane,
        color=nominal("kind", None, scale={"domain": kinds, "range": PALETTE}),
        tooltip=tooltip(
            "stream", "name", data_version="Data version", start="From (s)", seconds="Seconds"
        ),
    )
    names = layer(
        "text",
        {"color": "white", "fontSize": 9, "align": "left", "dx": 2},
        f"datum.seconds > {whole} / 32 && datum.kind == 'Query'",
        x=quantitative("start", "Time (s)"),
        y=lane,
        text={"field": "name"},
    )
    drawing = {
        "layer": [bars, names],
        "height": {"step": 30 if data["stream"].nunique() < 16 else 12},
    }
    subtitle = f"{point_name(rows[~changes], catalog)}; round {rows['round'].iloc[0]}"
    subtitle = "\n".join([subtitle, *unchecked_note(rows)])
    return Figure("timeline-by-stream", "Executions by stream", data, drawing, subtitle)


def slowdowns(found: Throughput) -> Figure:
    data = found.queries.assign(query=found.queries["query"].map(label))
    count = int(found.rounds["streams"].iloc[0])
    bars = layer(
        "bar",
        {"color": BLUE},
        x=nominal("query", None, axis={"labelAngle": -45}),
        y=quantitative("slowdown", "Median time together, over time alone"),
        tooltip=tooltip(
            "query", alone_s="Alone (s)", together_s="Together (s)", slowdown="Slowdown"
        ),
    )
    equal = layer("rule", DASHED, y={"datum": count})
    subtitle = (
        f"The line is at {count}, which equal shares of workers that one query fills would give."
    )
    subtitle = "\n".join([subtitle, *unchecked_note(found.executions)])
    return Figure(
        "slowdown-by-query", "Slowdown under contention", data, {"layer": [bars, equal]}, subtitle
    )
