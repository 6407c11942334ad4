"""Prints a run's results."""

from statistics import geometric_mean
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrbench import queries
from mrbench.records.format import POINT, TIMED
from mrbench.records.results import Results

_STYLES = {"ok": "green", "unchecked": "yellow", "disturbed": "yellow"}


def show(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    ticks = console.encoding.startswith("utf")
    summaries = dict(iter(results.summary().groupby(list(POINT))))
    for point, executions in results.queries.groupby(list(POINT)):
        console.print(f"\n{_heading(executions)}", style="bold", soft_wrap=True)
        console.print(_table(summaries[point], ticks))
        for note in filter(
            None, [_coarse_splits(executions), _lost(executions), _empty(executions)]
        ):
            console.print(note, soft_wrap=True)
    if changed := _changed_parameters(results.settings):
        console.print(f"\nNot the standard parameters: {changed}", soft_wrap=True)
    console.print("\nDerived from TPC-H; not comparable with published TPC-H results.")
    console.print(f"Results: {results.folder}", soft_wrap=True)


def _heading(executions: pd.DataFrame) -> str:
    first = executions.iloc[0]
    return (
        f"SF {first['sf']:g} {first['format']}, {_counted(first['slots'], 'worker')} on "
        f"{_counted(first['hosts'], 'host')}, {_counted(first['maps'], 'map')}, "
        f"{_counted(first['reduces'], 'reduce')}, {_counted(executions['repeat'].max(), 'repeat')}"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * int(count != 1)}"


def _table(summary: pd.DataFrame, ticks: bool) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Query")
    for title in ("Median s", "Min s", "Max s", "Rows"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("Answer", no_wrap=True)
    for row in summary.to_dict("records"):
        mark = {"ok": "✓ ", "wrong": "✗ "}.get(row["status"], "") if ticks else ""
        table.add_row(
            f"Q{row['query']:<3}{queries.load(row['query']).title}",
            *(_number(row[name], ".3f") for name in ("median_s", "min_s", "max_s")),
            _number(row["rows"], ",.0f"),
            Text(mark + row["status"], style=_STYLES.get(row["status"], "bold red")),
        )
    table.add_section()
    # A total over fewer queries, or with repeats missing, would pass for the real one.
    whole = summary["status"].isin(TIMED).all()
    for title, statistic in (("Total", sum), ("Geometric mean", geometric_mean)):
        table.add_row(title, f"{statistic(summary['median_s']):.3f}" if whole else "-")
    return table


def _number(value: Any, layout: str) -> str:
    return "-" if pd.isna(value) else format(value, layout)


def _coarse_splits(executions: pd.DataFrame) -> str | None:
    short = executions[executions["map_tasks"] < executions["maps"]]
    if short.empty:
        return None
    counts = (
        f"{tasks} for Q{', Q'.join(map(str, sorted(set(rows['query']))))}"
        for tasks, rows in short.groupby("map_tasks")
    )
    return (
        f"Parquet splits only between row groups, so there were fewer map tasks than "
        f"{short['maps'].iloc[0]}: {'; '.join(counts)}."
    )


def _lost(executions: pd.DataFrame) -> str | None:
    count = (executions["status"] == "disturbed").sum()
    return f"Left out as disturbed: {_counted(count, 'execution')}." if count else None


def _empty(executions: pd.DataFrame) -> str | None:
    """A filter that matches nothing looks like a fast cluster."""
    empty = ", Q".join(map(str, sorted(set(executions["query"][executions["rows"] == 0]))))
    return f"No rows from Q{empty}, so later steps had little to do." if empty else None


def _changed_parameters(settings: dict[str, Any]) -> str:
    seed = settings["seed"]
    changes = [] if seed is None else [f"seed {seed}"]
    for label, values in settings["parameters"].items():
        usual = to_jsonable_python(queries.load(int(label[1:])).parameters(seed))
        changes += [
            f"{label}.{name}={value}" for name, value in values.items() if value != usual[name]
        ]
    return ", ".join(changes)
