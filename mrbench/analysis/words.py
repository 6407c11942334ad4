"""Phrases that tables, findings and reports share."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from mrbench.analysis.workload import size_name
from mrbench.queries.base import Catalog
from mrbench.records.format import MODIFICATIONS

PARTS = {"processing_s": "Processing", "data_s": "Data management", "system_s": "System management"}
VISIBLE_SHARE = 0.005  # the least share that does not round to 0%
COARSE = "Parquet splits only between row groups, and compressed text only between files"
SHARED_CORES = "The workers shared one machine's cores, so these times say nothing about scaling."


def shown_parts(split: pd.DataFrame) -> dict[str, str]:
    """Gives the parts of the wall time, with the unexplained one if any row has enough to see."""
    if (split["unexplained_s"].abs() >= VISIBLE_SHARE * split["seconds"]).any():
        return PARTS | {"unexplained_s": "Unexplained"}
    return PARTS


def short_name(part: str) -> str:
    """Turns the name of a part's column into a heading: `data_s` into `Data`."""
    return part.removesuffix("_s").capitalize()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def label(query: Any) -> str:
    return MODIFICATIONS.get(query, f"Q{query}")


def query_list(numbers: Iterable[int]) -> str:
    return ", ".join(map(label, sorted(set(numbers))))


def coverage(queries: list[int], left_out: list[int], catalog: Catalog) -> str:
    if queries and set(queries) == catalog.queries.keys():
        covered = f"all {len(queries)} queries"
    else:
        covered = query_list(queries) or "no query"
    missing = f" Left out everywhere, for lacking a time somewhere: {query_list(left_out)}."
    return f"Totals cover {covered}.{missing * bool(left_out)}"


def not_checked(executions: pd.DataFrame) -> list[str]:
    """Gives a note on the queries whose answers were not checked, if there are any."""
    rows = executions[~executions["query"].isin(MODIFICATIONS)]
    unchecked = rows["query"][rows["status"] == "unchecked"]
    if unchecked.empty:
        return []
    if (rows["status"] == "ok").any():
        return [f"Some answers were not checked: {query_list(unchecked)}."]
    return ["The answers were not checked."]


def point_name(executions: pd.DataFrame, catalog: Catalog) -> str:
    first = executions.iloc[0]
    return (
        f"{size_name(first['sf'], catalog)} {first['format']}, "
        f"{counted(first['slots'], 'worker')} on "
        f"{counted(first['hosts'], 'host')}, {counted(first['maps'], 'map')}, "
        f"{counted(first['reduces'], 'reduce')}"
    ) + ", broadcast joins" * bool(first["joins"] == "broadcast")


def place_name(row: Any, catalog: Catalog) -> str:
    """Names a point by those of its size, nodes and task counts that the row has."""
    counts = (counted(int(row[n]), n[:-1]) for n in ("nodes", "maps", "reduces") if n in row)
    return ", ".join([size_name(row["sf"], catalog), *counts])


def stage_name(stage: Any) -> str:
    """Of a row of `stages` or `tasks`: `sales: map lineitem`, `sales: shuffle`."""
    source = f" {stage['input']}" if stage["kind"] == "map" else ""
    return f"{stage['job']}: {stage['kind']}{source}"
