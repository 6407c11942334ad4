"""What Q9 costs the scheduler and the driver on a large cluster, with a site's default layout.

python -m benchmarks.large_cluster --nodes 16 --cores 128 --sf 1000 10000

The scheduler, the graph, the worker processes and their messages to the scheduler are real. The
files are not there, and each task only records itself, so that two cores can play all the workers.
"""

import argparse
import asyncio
import multiprocessing
import resource
import statistics
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import numpy as np
import pyarrow as pa
from distributed import Security, Worker

from mrbench.cluster import keys
from mrbench.cluster.site import HTTP_ADDRESS, default_threads
from mrbench.engines.base import Limits
from mrbench.engines.dask import dask_settings
from mrbench.engines.dask.cluster.base import DaskCluster
from mrbench.engines.dask.cluster.scheduler import own_scheduler
from mrbench.engines.dask.engine import DaskEngine
from mrbench.engines.dask.private import worker as private_worker
from mrbench.engines.pipelines import PipelineRunner
from mrbench.profiler.journal import recording
from mrbench.profiler.tables import tabulate
from mrbench.progress import Progress
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.queries.tpch.data.definition import definition_of
from mrbench.queries.tpch.schema import FIXED_SIZE, ROWS_PER_SF, TABLES
from mrbench.records.store import Execution, open_store
from mrbench.storage.dataset import Dataset
from mrbench.storage.table import Dialect, TableFile

_LINE_BYTES = {"lineitem": 127, "orders": 115, "partsupp": 149, "part": 121, "customer": 162}
_FILE_BYTES = 10**9
_IDLE_S = 10
_MEMORY_PER_CORE = 2 * 10**9
# Hundreds of idle workers would otherwise fill two cores with watching themselves.
_QUIET = {
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.tick.cycle": "60s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.worker.memory.monitor-interval": "60s",
}


def absent_data(sf):
    """Return TPC-H's tables as text files of about a gigabyte, which do not exist."""

    def files(table):
        rows = FIXED_SIZE.get(table) or sf * ROWS_PER_SF[table]
        total = rows * _LINE_BYTES.get(table, 141)
        count = 1 + total // _FILE_BYTES
        size = total // count
        names = tuple(TABLES[table].names)
        dialect = Dialect("|", False, 0, 0, None)
        paths = (Path(f"/nowhere/{table}.{at}.tbl") for at in range(count))
        definition = definition_of(table)
        return tuple(TableFile(definition, path, size, "", size, names, dialect) for path in paths)

    return Dataset(Path("/nowhere"), sf, {table: files(table) for table in TABLES})


def only_record(_, pipeline, index, split=None):
    stages = [pipeline.source.receive, pipeline.source.id] if pipeline.source else []
    for stage in pipeline.maps:
        stages += [stage.id, stage.send.id]
    for stage in stages:
        with recording(stage, index) as task, task.doing("map"):
            task.entry.update(rows_in=index, rows_out=index)
    return pa.table({})


def stand_in_worker(folder, host, threads):
    async def work():
        key, certificate = (str(folder / name) for name in (keys.KEY, keys.CERTIFICATE))
        security = Security(
            True, tls_ca_file=certificate, tls_worker_cert=certificate, tls_worker_key=key
        )
        async with Worker(
            scheduler_file=folder / "scheduler.json",
            host=host,
            dashboard_address=HTTP_ADDRESS,
            security=security,
            nthreads=threads,
            memory_limit=threads * _MEMORY_PER_CORE,
            local_directory=folder,
            silence_logs=50,
        ) as worker:
            await worker.finished()

    PipelineRunner.run = PipelineRunner.output = only_record
    # Thousands of threads that wait for a GIL would fill two cores with waking up.
    private_worker.thread_count = lambda _: 1
    warnings.filterwarnings("ignore", "Creating scratch directories")
    with dask.config.set(dask_settings.OURS | _QUIET):
        asyncio.run(work())


@contextmanager
def stand_in_cluster(folder, nodes, workers, threads):
    keys.write(folder)
    listening = {"host": "127.0.0.1", "scheduler_file": str(folder / "scheduler.json")}
    with own_scheduler(folder, listening, folder / "log") as connect, ExitStack() as stack:
        for number in range(workers):  # forked, so that they share the memory of their libraries
            process = multiprocessing.get_context("fork").Process(
                target=stand_in_worker, args=(folder, f"127.0.1.{1 + number % nodes}", threads)
            )
            process.start()
            stack.callback(process.kill)
        client = connect()
        client.wait_for_workers(workers)
        yield DaskCluster(client, "local", workers, workers)


def clocks(engine):
    """Return the wall time, and the CPU time of the scheduler and of the driver."""
    scheduler = engine.client.run_on_scheduler(time.process_time)
    return np.array([time.perf_counter(), scheduler, time.process_time()])


def idle_load(engine):
    """Return the share of a core that the scheduler takes with no work."""
    start = clocks(engine)
    time.sleep(_IDLE_S)
    seconds, scheduler, _ = clocks(engine) - start
    return scheduler / seconds


def stop_heartbeats(client):
    """Stop what follows the wall time, which is far longer on two cores than on a cluster."""
    client.run_on_scheduler(
        lambda dask_scheduler: dask_scheduler.periodic_callbacks["worker-ttl"].stop()
    )
    client.run(lambda dask_worker: dask_worker.periodic_callbacks["heartbeat"].stop())


def measure(engine, data, store, idle=0.0):
    """Return the CPU seconds of the scheduler and driver during an execution, and after it.

    `idle` is the share of a core that the scheduler takes with no work, which is left out.
    """
    budget = engine.memory_budget(data)
    with engine.execution_group(1, Limits(memory=budget)) as group:
        start = clocks(engine)
        outcome = group.execute(QUERIES[9].plan(), data, budget.maps, budget.reduces)
        stop = clocks(engine)
    assert outcome.error is None, outcome.error
    tables = tabulate(outcome.records, dict.fromkeys(engine.workers, "host"), engine.slots)
    assert len(tables.tasks) == sum(stage.tasks for stage in outcome.records.stages)
    store.add(Execution({"query": 9}, tables.stages, tables.tasks, outcome.answer, {}))
    seconds, scheduler, driver = stop - start
    seconds_after, *cpu_after = clocks(engine) - stop
    records = sum(cpu_after) - idle * seconds_after
    return scheduler - idle * seconds, driver, records, len(tables.tasks)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=16)
    parser.add_argument("--cores", type=int, default=128)
    parser.add_argument("--sf", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    threads = default_threads(arguments.cores)
    workers = arguments.nodes * arguments.cores // threads
    with (
        tempfile.TemporaryDirectory() as folder,
        stand_in_cluster(Path(folder), arguments.nodes, workers, threads) as cluster,
        open_store(Path(folder, "results"), {}, merging=False) as store,
    ):
        engine = DaskEngine(cluster, Progress())
        measure(engine, absent_data(arguments.sf[0]), store)  # which opens connections
        load = idle_load(engine)
        stop_heartbeats(engine.client)
        idle = idle_load(engine)
        print(f"{workers} workers of {threads} threads. Heartbeats take {load:.1%} of a core.")
        print("Median CPU seconds beside those:")
        print("    SF  Scheduler  Driver  Records, both  Task rows  Driver's peak MiB")
        for sf in arguments.sf:
            repeats = [
                measure(engine, absent_data(sf), store, idle) for _ in range(arguments.repeat)
            ]
            scheduler, driver, records, rows = map(statistics.median, zip(*repeats, strict=True))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            times = f"{scheduler:>9.2f}  {driver:>6.2f}  {records:>13.2f}"
            print(f"{sf:>6}  {times}  {rows:>9,.0f}  {peak:>17,.0f}", flush=True)


if __name__ == "__main__":
    main()
