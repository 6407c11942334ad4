"""What a comparison of two runs has shown, and what it has not, in sentences."""

import math
import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mrbench.analysis.verdicts import Verdict
from mrbench.analysis.words import label, place_name, query_list
from mrbench.queries.base import Catalog
from mrbench.records.format import POINT

#: The verdicts on a query that passed in the base and has no time in the new run, worst first.
BROKEN = {"wrong": "is now wrong", "failed": "now fails", "disturbed": "is now disturbed each time"}


def conclusion(
    table: pd.DataFrame, threshold: float, caveats: list[str], catalog: Catalog
) -> Verdict:
    """Sum up the rows' verdicts. Any of the `caveats` also keeps the level from being good."""
    rows = dict(iter(table.groupby("verdict")))
    faults = regressions(table, catalog)
    found = [change("Faster", rows["faster"], catalog)] if "faster" in rows else []
    if faults:
        return Verdict(" ".join(faults + found + caveats), "bad")
    if rows.keys() == {"unclear"}:
        text = (
            "Cannot tell whether the new run is slower. The largest change, which these repeats "
            f"cannot set apart from noise, is that {_largest_change(table, catalog)}."
        )
        return Verdict(" ".join([text, *caveats]), "unsure")
    if "unclear" in rows:
        found.append(
            f"Cannot tell for {listed(rows['unclear'])}. Among the rest, no slowdown passes the "
            f"{threshold:.0%} threshold."
        )
    elif "same" in rows:
        most = max(1, math.ceil(100 * (table["high"].max() - 1)))
        found.append(
            f"No slowdown passes the {threshold:.0%} threshold, and one of over {most}% is "
            "ruled out."
        )
    return Verdict(" ".join(found + caveats), "unsure" if caveats or "unclear" in rows else "good")


def regressions(table: pd.DataFrame, catalog: Catalog) -> list[str]:
    """Say which rows no longer pass, and which are slower."""
    rows = dict(iter(table.groupby("verdict")))
    found = [
        f"Regression: what passed before {words}: {listed(rows[status])}."
        for status, words in BROKEN.items()
        if status in rows
    ]
    if "slower" in rows:
        found.append(change("Slower", rows["slower"], catalog))
    return found


def listed(rows: pd.DataFrame) -> str:
    """Name the rows' queries, and their total if it is among them."""
    names = [query_list(rows["query"].dropna())] if rows["query"].notna().any() else []
    if rows["query"].isna().any():
        names.append("the total")
    return " and ".join(names)


def _largest_change(rows: pd.DataFrame, catalog: Catalog) -> str:
    row = rows.iloc[np.log(rows["ratio"]).abs().argmax()]
    name = "the total" if pd.isna(row["query"]) else label(row["query"])
    if len(rows[[key for key in POINT if key in rows]].drop_duplicates()) > 1:
        name += f" at {place_name(row, catalog)}"
    words = f"{name} takes {row['ratio']:.2f} times as long"
    return words if pd.isna(row.get("low")) else f"{words} ({row['low']:.2f} to {row['high']:.2f})"


def change(direction: str, rows: pd.DataFrame, catalog: Catalog) -> str:
    """Say which rows are `Slower` or `Faster`, and the largest ratio among them."""
    if rows["query"].nunique(dropna=False) == 1:
        return f"{direction}: {_largest_change(rows, catalog)}."
    return f"{direction}: {listed(rows)}. Most of all, {_largest_change(rows, catalog)}."


def reasons(table: pd.DataFrame) -> Iterator[str]:
    """Say why each query that passed before has no time now."""
    broken = table[table["verdict"].isin(BROKEN)].drop_duplicates(["query", "verdict"])
    for reason, rows in broken.groupby("reason", sort=False):
        yield f"In the new run, {listed(rows)}: {textwrap.shorten(str(reason), 300)}"


def precision(table: pd.DataFrame, noise: float, assumed: bool) -> Iterator[str]:
    """Say what the intervals mean, and what would decide the rows that are unclear.

    `noise` is that between runs, which is `assumed` unless the runs' own passes showed more.
    """
    if table["low"].notna().any():
        yield (
            "The confidence is 95% for all the intervals at once, allowing for "
            f"{noise:.1%} of noise between runs."
        )
    unclear = table[table["verdict"] == "unclear"]
    decidable = unclear["repeats_needed"].notna()
    if decidable.any():
        needed = unclear["repeats_needed"].dropna()
        half = int(needed.quantile(0.5, interpolation="higher"))
        fewer = f", or {half} for half of them" if half < needed.max() else ""
        yield (
            f"Too few repeats to tell for {listed(unclear[decidable])}: both runs need --repeat "
            f"{needed.max()}{fewer}."
        )
    if not decidable.all():
        remedy = (
            "lower --noise, if like runs differ by less" if assumed else "find a quieter machine"
        )
        yield (
            f"For {listed(unclear[~decidable])} no count of repeats up to 100 would tell, given "
            f"the noise between runs: {remedy}."
        )
