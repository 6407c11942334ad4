"""Charts of times across queries and points."""

import pandas as pd

from mrbench.analysis.prediction import Prediction, fit_note
from mrbench.analysis.scaling import Series
from mrbench.analysis.words import label, shown_parts
from mrbench.display.figure import (
    BLUE,
    DASHED,
    GREY,
    ORANGE,
    RAMP,
    Figure,
    Spec,
    colours,
    layer,
    nominal,
    quantitative,
    tooltip,
)

AXES = {"sf": "Scale factor", "nodes": "Nodes", "maps": "Map tasks", "reduces": "Reduce tasks"}
_HORIZONTAL = {"labelAngle": 0}
_INTERVAL = {"low": "95% interval from", "high": "to"}


def runtimes(medians: pd.DataFrame, axis: str, subtitle: str) -> Figure:
    """Draw each query's median and interval along an axis, as the paper's figures do."""
    data = medians[["query", axis, "seconds", "low", "high", "repeats"]]
    data = data.sort_values(["query", axis])
    data = data.assign(query=data["query"].map(label))
    # Two repeats give intervals that would flatten every bar.
    top = min(data[["seconds", "high"]].max().max(), 1.5 * data["seconds"].max())
    scale = {"domain": [0, float(top)], "clamp": True, "nice": True}
    place = {"x": nominal("query", "Query", axis=_HORIZONTAL)}
    place["xOffset"] = nominal(axis, None, sort="ascending")
    bars = layer(
        "bar",
        y=quantitative("seconds", "Median runtime (s)", scale=scale),
        color=colours(data[axis].sort_values(), AXES[axis]),
        tooltip=tooltip("query", **{axis: AXES[axis]}, seconds="Median (s)", **_INTERVAL),
        **place,
    )
    whiskers = layer(
        "rule",
        {"color": "#222"},
        y=quantitative("low", "Median runtime (s)"),
        y2={"field": "high"},
        **place,
    )
    cut = ", cut at the top" if data["high"].max() > top else ""
    marked = data["low"].notna().any()
    subtitle += f"\nLines are 95% intervals{cut}." if marked else "\nOne repeat: no intervals."
    name = {"sf": "data size", "nodes": "node count", "maps": "map tasks"}[axis]
    drawing = {"layer": [bars, whiskers] if marked else [bars]}
    return Figure(f"runtime-by-{axis}", f"Runtime by {name}", data, drawing, subtitle)


def split(rows: pd.DataFrame, by: str, subtitle: str) -> Figure:
    """Draw the parts of the wall time, stacked for each query or each node count."""
    labels = rows[by].map(label) if by == "query" else rows[by]
    parts = shown_parts(rows)
    data = rows.assign(**{by: labels}, total=rows["seconds"])[[by, "total", *parts]]
    data = data.rename(columns=parts).melt([by, "total"], var_name="part", value_name="seconds")
    data = data.assign(percent=100 * data["seconds"] / data["total"]).drop(columns="total")
    bars = layer(
        "bar",
        x=nominal(by, by.capitalize(), axis=_HORIZONTAL),
        y=quantitative("seconds", "Median runtime (s)" if by == "query" else "Total runtime (s)"),
        color=colours(data["part"], None),
        order={"field": "rank"},
        tooltip=tooltip(by, "part", seconds="Seconds", percent="Percent"),
    )
    bars["transform"] = [{"calculate": f"indexof({[*parts.values()]}, datum.part)", "as": "rank"}]
    bars["width"] = min(720, 90 * len(rows) + 150)
    title = f"Where the time goes, by {'query' if by == 'query' else 'node count'}"
    return Figure(f"split-by-{by}", title, data, bars, subtitle)


def _log_axis(values: pd.Series, field: str = "nodes") -> Spec:
    """Encode a field on a logarithmic axis, with ticks where there are points."""
    ticks = sorted(set(values.tolist()))
    scale = {"type": "log", "base": 2, "nice": False, "padding": 24}
    axis = {"values": ticks, "labelExpr": "datum.value", "labelOverlap": "greedy"}
    return quantitative(field, AXES[field], scale=scale, axis=axis)


def against_ideal(series: list[Series], kind: str, notes: list[str]) -> Figure:
    """Draw the series beside the ideal. `kind` is speedup, efficiency or weak."""
    tables = (each.table.assign(series=each.title.partition(" at ")[2]) for each in series)
    rows = pd.concat(tables, ignore_index=True).dropna(subset="speedup")
    multiple = rows["nodes"] / rows["baseline"]
    speedups = rows[["speedup", "speedup_low", "speedup_high"]]
    data = rows[["series", "sf", "nodes", "baseline"]].copy()
    drawn = ["value", "low", "high"]
    if kind == "speedup":
        name, title, unit = "strong-scaling", "Strong scaling", "Speed-up"
        data[drawn] = speedups
        data["ideal"] = multiple
    elif kind == "efficiency":
        name, title, unit = "efficiency", "Efficiency", "Efficiency (%)"
        data[drawn] = (100 * speedups).div(multiple, axis="index")
        data["ideal"] = 100
    else:
        name, title, unit = "weak-scaling", "Weak scaling", "Total runtime (s)"
        data[drawn] = rows[["seconds", "low", "high"]]
        data["ideal"] = rows["seconds"] * rows["efficiency"]
    x = _log_axis(data["nodes"])
    colour = colours(data["series"], None)
    top = 1.1 * float(data[["value", "ideal"]].max().max())
    scale = {"domain": [0, top], "clamp": True}
    if kind == "speedup":  # so that the ideal is a straight line
        x = quantitative(
            "nodes", "Nodes", axis=x["axis"], scale={"zero": False, "nice": False, "padding": 24}
        )
    tips = tooltip("series", nodes="Nodes", value=unit, **_INTERVAL, ideal="Ideal")
    layers = [
        layer(
            "line",
            DASHED,
            x=x,
            y=quantitative("ideal", unit, scale=scale),
            detail={"field": "series"},
        ),
        layer(
            "line",
            {"point": {"size": 60}},
            x=x,
            y=quantitative("value", unit),
            color=colour,
            tooltip=tips,
        ),
    ]
    bases = " and ".join(map(str, sorted(set(data["baseline"]))))
    nodes = "node" if bases == "1" else "nodes"
    subtitle = f"Against a baseline of {bases} {nodes}. The dashed line is the ideal."
    if data["low"].notna().any():
        subtitle += " Upright lines are 95% intervals."
        layers.append(
            layer("rule", x=x, y=quantitative("low", unit), y2={"field": "high"}, color=colour)
        )
    subtitle = "\n".join([subtitle, *dict.fromkeys(each.coverage for each in series), *notes])
    return Figure(name, title, data, {"layer": layers, "width": 520}, subtitle)


def model(prediction: Prediction, axis: str, subtitle: str) -> Figure:
    """Draw the measured totals, the fit through them and the prediction beyond them."""
    fitted = prediction.table.rename(columns=lambda name: name.removeprefix("predicted_"))
    fitted = fitted.rename(columns={"seconds_low": "low", "seconds_high": "high"})
    places = [rows[["sf", "nodes"]].map("{:.4g}".format) for rows in (prediction.measured, fitted)]
    on_the_curve = pd.MultiIndex.from_frame(places[0]).isin(pd.MultiIndex.from_frame(places[1]))
    measured = prediction.measured[on_the_curve]
    edge = float(prediction.measured[axis].max())
    kinds = (fitted[axis] > edge).map({True: "Predicted", False: "Fitted"})
    data = pd.concat([measured.assign(kind="Measured"), fitted.assign(kind=kinds)])
    data = data[["kind", "sf", "nodes", "seconds", "low", "high"]]
    unit = "Total runtime (s)"
    x = _log_axis(data[axis], axis)
    y = quantitative("seconds", unit, scale={"type": "log", "nice": False, "padding": 16})
    shades = {"domain": ["Measured", "Predicted"], "range": [BLUE, ORANGE]}
    ahead = f"datum.kind != 'Measured' && datum.{axis} >= {edge}"
    size = AXES["sf"] if prediction.catalog.has_scale_factor else "Size (GB)"
    tips = tooltip("kind", sf=size, nodes="Nodes", seconds="Seconds", low="From", high="To")
    layers = [
        layer(
            "area",
            {"color": ORANGE, "opacity": 0.2},
            ahead,
            x=x,
            y=quantitative("low", unit),
            y2={"field": "high"},
        ),
        layer("line", {"color": GREY}, "datum.kind == 'Fitted'", x=x, y=y),
        layer("line", DASHED | {"color": ORANGE}, ahead, x=x, y=y),
        layer(
            "point",
            {"size": 70, "filled": True, "opacity": 1},
            "datum.kind != 'Fitted'",
            x=x,
            y=y,
            color=nominal("kind", None, scale=shades),
            shape=nominal(
                "kind",
                None,
                scale={"domain": shades["domain"], "range": ["circle", "diamond"]},
            ),
            tooltip=tips,
        ),
    ]
    subtitle += (
        "\nThe grey line is the fit, the dashed one a prediction, and the band its 90% range."
        f"\n{fit_note(prediction.model)}"
    )
    return Figure("model", "The fitted model", data, {"layer": layers, "width": 520}, subtitle)


def heat_map(totals: pd.DataFrame, subtitle: str) -> Figure:
    data = totals[["maps", "reduces", "seconds", "low", "high", "ratio"]]
    place = {"x": nominal("maps", AXES["maps"], sort="ascending", axis=_HORIZONTAL)}
    place["y"] = nominal("reduces", AXES["reduces"], sort="descending")
    tips = tooltip(
        maps="Maps", reduces="Reduces", seconds="Total (s)", **_INTERVAL, ratio="To the best"
    )
    dark = f"datum.seconds > {0.65 * data['seconds'].min() + 0.35 * data['seconds'].max()}"
    ink = {"condition": {"test": dark, "value": "white"}, "value": "black"}
    layers = [
        layer(
            "rect",
            color=quantitative("seconds", "Total (s)", scale={"range": RAMP}),
            tooltip=tips,
            **place,
        ),
        layer(
            "text",
            text=quantitative("seconds", None, format=".3r"),
            color=ink,
            tooltip=tips,
            **place,
        ),
    ]
    drawing = {"layer": layers, "width": {"step": 64}, "height": {"step": 40}}
    return Figure("task-counts", "Total runtime by task counts", data, drawing, subtitle)


def hosts(speeds: pd.DataFrame, subtitle: str) -> Figure:
    data = speeds.reset_index()[["host", "ratio", "tasks", "work", "bytes_in"]]
    data = data.rename(columns={"work": "work_s"})
    unit = "Time for each input byte, over its peers'"
    tips = tooltip("host", ratio="Ratio", tasks="Tasks", work_s="Work (s)", bytes_in="Input bytes")
    axis = {"labelAngle": -90 if len(data) > 8 else 0, "labelOverlap": len(data) > 70}
    layers = [
        layer(
            "bar",
            {"color": BLUE},
            x=nominal("host", "Host", axis=axis),
            y=quantitative("ratio", unit),
            tooltip=tips,
        ),
        layer("rule", DASHED | {"color": "#222"}, y={"datum": 1}),
    ]
    drawing = {"layer": layers, "width": min(840, 80 * len(data) + 120)}
    return Figure("hosts", "Hosts side by side", data, drawing, f"{subtitle}\nHigher is slower.")
