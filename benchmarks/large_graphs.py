"""Builds Q9's and Q21's graphs for a cluster that is not there, over files that are not there.

python -m benchmarks.large_graphs --sf 1000 --workers 1024
"""

import argparse
import pickle
import resource
import time
from pathlib import Path

from mrbench.engines import sizing
from mrbench.engines.dask.stages import Graph
from mrbench.engines.layout import Layout
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.queries.tpch.data.definition import definition_of
from mrbench.queries.tpch.schema import FIXED_SIZE, ROWS_PER_SF, TABLES
from mrbench.storage.dataset import Dataset, Dialect, TableFile

_LINE_BYTES = {"lineitem": 127, "orders": 115, "partsupp": 149, "part": 121, "customer": 162}


def graph_without_data(number, sf, workers, threads):
    """Return the tasks as the scheduler would get them, with the default task counts."""

    def files(table):
        count = 1 if table in FIXED_SIZE else 1024
        rows = FIXED_SIZE.get(table) or sf * ROWS_PER_SF[table]
        size = rows * _LINE_BYTES.get(table, 141) // count
        names = tuple(TABLES[table].names)
        dialect = Dialect("|", False, 0, 0, None)
        paths = (Path(f"/nowhere/{table}.{at}.tbl") for at in range(count))
        definition = definition_of(table)
        return tuple(TableFile(definition, path, size, "", size, names, dialect) for path in paths)

    data = Dataset(Path("/nowhere"), sf, {table: files(table) for table in TABLES})
    plan = QUERIES[number].plan()
    budget = sizing.MemoryBudget.of(data, workers * threads, 4e9)
    splits = sizing.plan_splits(plan, data, budget.maps)
    addresses = [f"tls://10.0.{at // 256}.{at % 256}:40000" for at in range(workers)]
    return Graph(Layout(plan, data, splits, budget.reduces, budget, "0" * 32), addresses, threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sf", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=1024)
    arguments = parser.parse_args()
    for number in (9, 21):
        start = time.perf_counter()
        graph = graph_without_data(number, arguments.sf, arguments.workers)
        built = time.perf_counter()
        size = len(pickle.dumps(graph))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"Q{number}: {len(graph):,} tasks, built in {built - start:.1f} s and pickled to "
            f"{size / 1e6:.0f} MB in {time.perf_counter() - built:.1f} s; peak {peak:.0f} MiB"
        )


if __name__ == "__main__":
    main()
