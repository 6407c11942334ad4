"""Prints a run's results."""

from statistics import geometric_mean
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python
from rich.table import Table
from rich.text import Text

from mrbench import queries
from mrbench.analysis.profile import median_split
from mrbench.analysis.words import counted, point_name, query_list
from mrbench.cli.output import Output, grid, number
from mrbench.records.format import COMPONENTS, POINT, TIMED
from mrbench.records.results import Results

_STYLES = {"ok": "green", "unchecked": "yellow", "disturbed": "yellow"}


def show(results: Results) -> None:
    out = Output()
    summary = results.summary().merge(median_split(results.timed()), how="left")
    summaries = dict(iter(summary.groupby(list(POINT))))
    for point, executions in results.queries.groupby(list(POINT)):
        out.heading(f"{point_name(executions)}, {counted(executions['repeat'].max(), 'repeat')}")
        out.table(_table(summaries[point], out))
        for note in filter(
            None, [_coarse_splits(executions), _lost(executions), _empty(executions)]
        ):
            out.line(note)
    if changed := _changed_parameters(results.settings):
        out.line(f"\nNot the standard parameters: {changed}")
    out.line("\nDerived from TPC-H; not comparable with published TPC-H results.")
    out.line(f"Results: {results.folder}")


def _table(summary: pd.DataFrame, out: Output) -> Table:
    figures = ["Median s", "Min s", "Max s", "Processing", "Data", "System", "Rows"]
    table = grid(["Query"], figures, ["Answer"])
    for row in summary.to_dict("records"):
        mark = {"ok": "✓ ", "wrong": "✗ "}.get(row["status"], "") if out.unicode else ""
        table.add_row(
            out.query(row["query"]),
            *(number(row[name], ".3f") for name in ("median_s", "min_s", "max_s")),
            *_shares(row),
            number(row["rows"], ",.0f"),
            Text(mark + row["status"], style=_STYLES.get(row["status"], "bold red")),
        )
    table.add_section()
    # A total over fewer queries, or with repeats missing, would pass for the real one.
    if summary["status"].isin(TIMED).all():
        total = summary.sum(numeric_only=True)
        table.add_row("Total", f"{total['median_s']:.3f}", "", "", *_shares(total))
        table.add_row("Geometric mean", f"{geometric_mean(summary['median_s']):.3f}")
    else:
        table.add_row("Total", "-")
        table.add_row("Geometric mean", "-")
    return table


def _shares(row: Any) -> list[str]:
    return [number(row[name] / row["seconds"], ".0%") for name in COMPONENTS]


def _coarse_splits(executions: pd.DataFrame) -> str | None:
    short = executions[executions["map_tasks"] < executions["maps"]]
    if short.empty:
        return None
    counts = (
        f"{tasks} for {query_list(rows['query'])}" for tasks, rows in short.groupby("map_tasks")
    )
    return (
        f"Parquet splits only between row groups, so there were fewer map tasks than "
        f"{short['maps'].iloc[0]}: {'; '.join(counts)}."
    )


def _lost(executions: pd.DataFrame) -> str | None:
    count = (executions["status"] == "disturbed").sum()
    return f"Left out as disturbed: {counted(count, 'execution')}." if count else None


def _empty(executions: pd.DataFrame) -> str | None:
    """A filter that matches nothing looks like a fast cluster."""
    empty = query_list(executions["query"][executions["rows"] == 0])
    return f"No rows from {empty}, so later steps had little to do." if empty else None


def _changed_parameters(settings: dict[str, Any]) -> str:
    seed = settings["seed"]
    changes = [] if seed is None else [f"seed {seed}"]
    for label, values in settings["parameters"].items():
        usual = to_jsonable_python(queries.load(int(label[1:])).parameters(seed))
        changes += [
            f"{label}.{name}={value}" for name, value in values.items() if value != usual[name]
        ]
    return ", ".join(changes)
