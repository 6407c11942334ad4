"""A dry run's plan."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from rich.table import Table

from mrbench.analysis.planning import RunPlan
from mrbench.analysis.words import counted
from mrbench.analysis.workload import size_heading, size_value
from mrbench.display.output import Output, byte_size, new_table, variant_headings
from mrbench.records.dimensions import DIMENSIONS, varied


def show_plan(plan: RunPlan, out: Output) -> None:
    out.notes(_opening(plan.table))
    out.heading("What each point needs")
    out.table(_needs(plan))
    out.notes(["Workers are processes x threads. Scratch and memory are estimates, for each node."])
    out.heading("What each point takes (estimates)")
    out.table(_times(plan))
    out.notes(
        [
            "A pass is every query once. Its floor is mrbench's own cost, over almost no data. "
            "The hours are those of all the point's executions, floors included."
        ]
    )
    out.heading("The whole run (estimates)")
    out.table(_phases(plan))
    out.line()
    out.notes(_closing(plan))
    for heading, lines in [
        ("A run would be refused", plan.refusals),
        ("A run would warn of this, by the estimates", plan.warnings),
        ("Notes", plan.notes),
    ]:
        if lines:
            out.heading(heading)
            out.notes(lines, bullet="- ")


def _opening(points: pd.DataFrame) -> list[str]:
    total = f"{counted(len(points), 'point')}, {counted(points['executions'].sum(), 'execution')}"
    due = points[points["executions"] > 0]
    if due.empty:
        return [f"{counted(len(points), 'point')}, with no execution left to time."]
    *earlier, last = due["nodes"].unique()
    starts = ", then ".join([*map(str, earlier), counted(last, "node")])
    largest = due["on"].iloc[int(due["nodes"].argmax())]
    runs_on = f"up to {largest}" if earlier else largest
    return [f"{total}. Workers start for {starts}.", f"It runs on {runs_on}."]


def _needs(plan: RunPlan) -> Table:
    headings = ["Nodes", "Workers", "Maps", "Reduces", "Input", "Scratch", "Memory"]
    table = new_table(
        variant_headings(plan.table), [size_heading(plan.catalog), *headings], ["Checked by"]
    )
    for row in plan.table.to_dict("records"):
        sizes = (row[f"{name}_bytes"] for name in ("input", "scratch", "memory"))
        table.add_row(
            *(row[name] for name in varied(plan.table)),
            size_value(row["sf"], plan.catalog),
            f"{row['nodes']:,}",
            f"{row['workers']:,} x {row['threads']}",
            f"{row['maps']:,}",
            f"{row['reduces']:,}",
            *("-" if pd.isna(size) else byte_size(int(size)) for size in sizes),
            row["checks"].replace("unchecked", "nothing"),
        )
    return table


def _times(plan: RunPlan) -> Table:
    counts = ["nodes"]
    if plan.table.duplicated(["sf", "nodes", *DIMENSIONS]).any():
        counts += ["maps", "reduces"]
    headings = ["Floor", "One pass", "Range", "In all", "Node-hours", "Core-hours"]
    table = new_table(
        variant_headings(plan.table),
        [size_heading(plan.catalog), *map(str.capitalize, counts), *headings],
    )
    for row in plan.table.to_dict("records"):
        table.add_row(
            *(row[name] for name in varied(plan.table)),
            size_value(row["sf"], plan.catalog),
            *(f"{row[name]:,}" for name in counts),
            _duration(row["floor_s"]),
            *_estimate(row, "pass_seconds", _duration),
            _duration(row["estimated_seconds"]),
            _figure(row["estimated_node_hours"]),
            _figure(row["estimated_core_hours"]),
        )
    return table


def _phases(plan: RunPlan) -> Table:
    table = new_table([""], ["Likely", "Range"])
    for row in plan.phases.to_dict("records"):
        table.add_row(row["phase"], *_estimate(row, "seconds", _duration))
    table.add_section()
    table.add_row("Total", *_estimate(plan.totals, "seconds", _duration))
    table.add_row("Node-hours held", *_estimate(plan.totals, "node_hours", _figure))
    table.add_row("Core-hours held", *_estimate(plan.totals, "core_hours", _figure))
    return table


def _closing(plan: RunPlan) -> list[str]:
    if plan.walltime_s is None:
        return ["Walltime to ask for: unknown."]
    hours, minutes = divmod(plan.walltime_s // 60, 60)
    covers = ""
    if plan.table["nodes"].nunique() > 1:
        covers = ", for all the node counts together"
        if not plan.one_walltime:
            covers = ", for the longest node count, since each has its own jobs"
            covers += ". With `submit`, one job must last for the total"
    return [f"Walltime to ask for: {hours:02}:{minutes:02}:00{covers}."]


def _estimate(row: Mapping[Any, Any], name: str, spell: Callable[[float], str]) -> list[str]:
    """Return a figure and its range."""
    likely, low, high = (row[f"estimated_{name}{end}"] for end in ("", "_low", "_high"))
    return [spell(likely), "-" if pd.isna(likely) else f"{spell(low)} to {spell(high)}"]


def _duration(seconds: float) -> str:
    if pd.isna(seconds):
        return "-"
    if seconds < 100:
        return f"{_figure(seconds)} s"
    return f"{_figure(seconds / 60)} min" if seconds < 6000 else f"{_figure(seconds / 3600)} h"


def _figure(value: float) -> str:
    """Round to two digits, which is all that an estimate has."""
    if pd.isna(value):
        return "-"
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.5f}".rstrip("0").removesuffix(".")
