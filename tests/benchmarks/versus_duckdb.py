"""Times the 22 queries in mrbench and in DuckDB, on the same files and cores.

    python tests/benchmarks/versus_duckdb.py --sf 1 --format parquet

The two take turns, a pass each, so that a noisy machine slows both alike.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import mrbench
from mrbench import queries
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.settings import Settings
from mrbench.progress import Progress
from mrbench.validation.reference import connect


def mrbench_pass(options):
    with tempfile.TemporaryDirectory() as out:
        rows = mrbench.run(**options, repeat=1, out=out, progress=False).queries
    if not rows["status"].isin(["ok", "unchecked"]).all():
        raise SystemExit(rows[["query", "status", "reason"]].to_string())
    return dict(zip(rows["query"], rows["seconds"], strict=True))


def duckdb_pass(dataset, threads):
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch, connect(dataset, Path(scratch), threads) as db:
        for number in queries.NUMBERS:
            sql = mrbench.explain(number, sql=True)
            start = time.perf_counter()
            db.sql(sql).to_arrow_table()
            seconds[number] = time.perf_counter() - start
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sf", default="1")
    parser.add_argument("--format", default="tbl")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    options = {"sf": arguments.sf, "format": arguments.format, "nodes": arguments.cores}
    dataset = Datasets(Settings.of(**options), Progress()).get()

    passes = [
        (mrbench_pass(options), duckdb_pass(dataset, arguments.cores))
        for _ in range(arguments.passes)
    ]
    rows = {
        f"Q{number}": [
            statistics.median(each[number] for each in side) for side in zip(*passes, strict=True)
        ]
        for number in queries.NUMBERS
    }
    rows["Total"] = [sum(side) for side in zip(*rows.values(), strict=True)]
    print(f"{'':6}{'mrbench s':>10}{'DuckDB s':>10}{'ratio':>7}")
    for name, (ours, theirs) in rows.items():
        print(f"{name:6}{ours:10.3f}{theirs:10.3f}{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
