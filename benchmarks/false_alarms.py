"""Compares runs of an unchanged set-up, and then runs with a planted slowdown.

    python -m benchmarks.false_alarms DIR

Runs are kept in DIR, and one that is there is not done again.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import mrbench
from tests import planted
from tests.plans import replace_plan

SLOWED = (3, 6, 9, 12, 18)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sf", default="0.1")
    parser.add_argument("--repeat", default="5")
    parser.add_argument("--comparisons", type=int, default=20)
    arguments = parser.parse_args()

    def run(name):
        out, options = arguments.folder / name, {"sf": arguments.sf, "repeat": arguments.repeat}
        return (
            mrbench.load(out) if out.exists() else mrbench.run(out=out, progress=False, **options)
        )

    runs = [run(f"same-{number:02}") for number in range(arguments.comparisons + 1)]
    comparisons = [mrbench.compare(base, new) for base, new in pairwise(runs)]
    print(f"Alarms: {sum(each.slower for each in comparisons)} of {len(comparisons)}")
    print(pd.concat(each.table for each in comparisons)["verdict"].value_counts().to_string())

    base = runs[-1]
    medians, row = base.summary().set_index("query")["median_s"], base.queries.iloc[0]
    with pytest.MonkeyPatch.context() as patch:
        for number in SLOWED:
            mapper = planted.sleeping(0.25 * medians[number] * row["slots"] / row["maps"])
            replace_plan(patch, number, lambda plan, m=mapper: planted.with_mapper(plan, m))
        slowed = run("slowed")
    tables = pd.concat(mrbench.compare(each, slowed).table for each in runs)
    rows = tables[tables["query"].isin(SLOWED)].assign(caught=lambda t: t["verdict"] == "slower")
    rows["traced"] = rows["stage"].str.endswith("map lineitem") & (
        rows["component"] == "processing"
    )
    print(f"\nA delay of 25% in the scan of lineitem, against each of the {len(runs)} runs:")
    print(rows.groupby("query").agg({"ratio": "median", "caught": "sum", "traced": "sum"}))


if __name__ == "__main__":
    main()
