"""What a task costs the scheduler, and a block or a message the workers, in CPU time.

python -m benchmarks.unit_costs
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import mrbench
from mrbench.engines.dask.cluster.local import local_cluster
from mrbench.engines.dask.engine import DaskEngine
from mrbench.plan import Job, Scan, count, total
from mrbench.progress import Progress

_MESSAGES = 5_000
_ROWS = 2_000  # from each map task, so that every reducer gets a block


def rows(_):
    return pa.table(dict.fromkeys(["key", "a", "b", "c"], np.arange(_ROWS)))


async def echo(addresses, dask_worker):
    """Send small blocks to Dask's own echo, which is the least that a message can cost."""
    (other,) = set(addresses) - {dask_worker.address}
    for _ in range(_MESSAGES):
        await dask_worker.rpc(other).echo(data=bytes(1_000))


def main():
    mapped = Scan("region").select("r_regionkey").apply(rows)
    plan = total("all", Job("moved", [mapped.by("key")], lambda table: table), rows=count())
    with tempfile.TemporaryDirectory() as folder, local_cluster(2, Path(folder, "log")) as cluster:
        data = mrbench.generate(sf=0.001, out=Path(folder, "data"), progress=False)

        def clocks():
            workers = cluster.client.run(time.process_time)
            return np.array([time.perf_counter(), time.process_time(), sum(workers.values())])

        def cost(maps, reduces):
            before = clocks()
            answer = DaskEngine(cluster, Progress()).execute(plan, data, maps, reduces).answer
            assert answer.to_pylist() == [{"rows": maps * _ROWS}]
            return clocks() - before

        cost(50, 2)
        print("Milliseconds for each task:  wall  scheduler  workers")
        for maps in (1_000, 4_000, 16_000):
            print(f"{maps:>20,} maps: ", (1e3 * cost(maps, 2) / maps).round(2))
        # The same number of tasks, as 1,196 blocks and as 90,000.
        each = (cost(300, 300) - cost(598, 2)) / (300 * 300 - 598 * 2)
        print(f"Microseconds of the workers for each block: {1e6 * each[2]:.0f}")
        before = clocks()
        cluster.client.run(echo, list(cluster.client.nthreads()))
        print(f"And for each message: {1e6 * (clocks() - before)[2] / (2 * _MESSAGES):.0f}")


if __name__ == "__main__":
    main()
