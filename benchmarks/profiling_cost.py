"""Times each query with and without the workers' journals, in pairs on the same workers.

python -m benchmarks.profiling_cost --sf 1 --format tbl
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from mrbench.engines.dask.cluster.local import local_cluster
from mrbench.engines.dask.engine import DaskEngine
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.grid import Input
from mrbench.experiment.options.groups import DataOptions, default_cache
from mrbench.profiler import journal
from mrbench.progress import Progress
from mrbench.queries import load_workload
from mrbench.queries.tpch.catalog import QUERIES


def set_profiling(on):
    journal.of = journal._journals.get if on else lambda _: None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sf", default="1")
    parser.add_argument("--format", default="tbl")
    parser.add_argument("--passes", type=int, default=4)
    arguments = parser.parse_args()
    options = DataOptions(sf=arguments.sf, format=arguments.format)
    data = Datasets(options, default_cache(), load_workload("tpch"), Progress()).open(
        Input(options.sf[0], options.format[0])
    )
    seconds = {True: [], False: []}
    with tempfile.TemporaryDirectory() as logs, local_cluster(2, Path(logs, "log")) as cluster:
        engine = DaskEngine(cluster, Progress())
        engine.warm_up(QUERIES[9].plan(), data)
        maps, reduces = engine.memory_budget(data).maps, engine.memory_budget(data).reduces
        for turn in range(arguments.passes):
            for number in QUERIES:
                for on in (True, False) if (turn + number) % 2 else (False, True):
                    cluster.client.run(set_profiling, on)
                    outcome = engine.execute(QUERIES[number].plan(), data, maps, reduces)
                    recorded = any(len(p.entries) for p in outcome.records.journals.values())
                    assert (outcome.error, recorded) == (None, on)
                    seconds[on].append(outcome.records.seconds)
    differences = [on - off for on, off in zip(seconds[True], seconds[False], strict=True)]
    mean = statistics.mean(seconds[False])
    error = 2 * statistics.stdev(differences) / len(differences) ** 0.5
    print(f"A pass takes {mean * 22:.2f} s without profiling. With it:")
    print(f"{statistics.mean(differences) / mean:+.1%} ± {error / mean:.1%} (two standard errors)")


if __name__ == "__main__":
    main()
