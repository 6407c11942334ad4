"""The CPU time of one execution of Q9 at SF0.1, with a map and a reduce task for every slot.

python -m benchmarks.harness_cost --workers 16 --threads 128

It counts everything from one execution's submission to the next one's, so also storing the
records. CPU time does not depend on having the cores.
"""

import argparse
import json
import logging
import os
import sys
import time

import psutil
from distributed import Client, LocalCluster, SchedulerPlugin

import mrbench


class Clocks(SchedulerPlugin):
    """Reads the CPU time of this process and of the workers whenever a graph arrives."""

    def __init__(self, workers):
        self.workers = [psutil.Process(pid) for pid in workers]
        self.readings = []

    def update_graph(self, *_, **__):
        workers = sum(sum(each.cpu_times()[:2]) for each in self.workers)
        self.readings.append((time.time(), time.process_time(), workers))


def measure(workers, threads, repeat):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=threads, memory_limit="16GiB", **local
        ) as cluster,
        Client(cluster) as client,
    ):
        clocks = Clocks(client.run(os.getpid).values())
        cluster.scheduler.add_plugin(clocks)
        tasks = workers * threads
        options = {"sf": 0.1, "queries": [9], "maps": tasks, "reduces": tasks, "repeat": repeat}
        # The release gives DuckDB one slot's memory, which is too little here.
        results = mrbench.run(client=client, validate="off", progress=False, **options)
    assert set(results.queries["rows"]) == {175}
    began = results.queries["started"].iloc[-2].timestamp()
    before, after = (reading for reading in clocks.readings if reading[0] > began)
    print(json.dumps([after[1] - before[1], after[2] - before[2]]))


def main():
    from benchmarks.checkouts import RELEASED, checkouts, measured_in

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--threads", type=int, default=128)
    parser.add_argument("--beside", default=RELEASED, help="a commit, or '' for none")
    arguments = parser.parse_args()
    print("CPU seconds  Driver and scheduler  All workers")
    with checkouts(arguments.beside) as versions:
        for name, folder in versions.items():
            repeat = 2 if name == RELEASED else 4  # since the first ones are followed by floors
            layout = arguments.workers, arguments.threads
            driver, workers = measured_in(folder, __file__, *layout, repeat)
            print(f"{name:<11}  {driver:>20.2f}  {workers:>11.1f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(*map(int, sys.argv[2:]))
    else:
        main()
