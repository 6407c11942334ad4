"""Keeps a cluster's workers ready to be timed, and says what they are."""

import os
import platform
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl
import psutil
import pyarrow as pa
from distributed import KilledWorker, Worker, get_worker

from mrbench.cgroups import usable_cores
from mrbench.engines import host_setup
from mrbench.engines.base import MOST_LOSSES, UNSTEADY, Engine, Limits, WorkerLost
from mrbench.engines.cpu import cpu_model
from mrbench.engines.dask.cluster.base import DaskCluster
from mrbench.engines.dask.execute import DaskExecutionGroup
from mrbench.engines.dask.watch import WorkerWatch
from mrbench.errors import MrbenchError
from mrbench.progress import Progress
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

_FETCH_S = 60


class DaskEngine(Engine):
    name = "dask"

    def __init__(self, cluster: DaskCluster, progress: Progress) -> None:
        self.client, self._cluster, self._progress = cluster.client, cluster, progress
        self.workers = {}
        self.wait_for_workers()

    def execution_group(self, count: int, limits: Limits) -> DaskExecutionGroup:
        return DaskExecutionGroup(self.client, count, limits)

    def on_each_worker(self, function: Callable[..., object], argument: object) -> None:
        with suppress(OSError):  # a lost cluster has its own error on the way
            self.client.run(function, argument, on_error="ignore")

    def with_resources(self, function: Callable[Concatenate[Resources, P], U]) -> Callable[P, U]:
        return partial(_with_resources, function)

    def setup(self, dataset: Dataset) -> dict[str, Any]:
        first_files = [files[0].local_path for files in dataset.tables.values()]
        return {
            "scheduler": self.client.run_on_scheduler(host_setup.of_scheduler),
            "host_setups": self.on_each_host(host_setup.of_worker, first_files),
        }

    def call(self, worker: str, function: Callable[..., U], *arguments: object) -> U:
        """As a task on that one worker."""
        future = self.client.submit(function, *arguments, workers=[worker], pure=False)
        roll = WorkerWatch(self.client)
        try:
            while worker in roll.call():
                with suppress(TimeoutError):
                    result: U = future.result(timeout=1)
                    return result
        except KilledWorker:
            pass
        finally:
            future.cancel()
        raise WorkerLost

    def map(self, function: Callable[[T], U], items: Sequence[T], title: str) -> list[U]:
        """Untimed work, spread over the workers. All of it is over when this returns."""
        futures = self.client.map(function, items, pure=False)
        results: dict[int, U] = {}
        losses, roll = 0, WorkerWatch(self.client)
        try:
            with self._progress.bar(title, len(futures)) as update:
                while len(results) < len(futures) and losses < MOST_LOSSES:
                    time.sleep(0.1)
                    if roll.call() != self.workers.keys():
                        losses += 1
                        self.wait_for_workers()
                    ready = (at for at, f in enumerate(futures) if at not in results and f.done())
                    with suppress(TimeoutError):  # its worker has died since
                        results |= {at: futures[at].result(_FETCH_S) for at in ready}
                    update(len(results), "")
        except KilledWorker:
            pass
        finally:
            self.client.cancel(futures)
        if len(results) < len(futures):
            raise MrbenchError(f"{title}: workers keep dying; see their logs in the results folder")
        return [results[at] for at in range(len(futures))]

    def on_each_host(self, function: Callable[..., U], argument: object) -> list[U]:
        """Calls a function on one worker of each host, and gives the replies."""
        chosen = {each["host"]: address for address, each in self.workers.items()}
        replies = self.client.run(function, argument, workers=[*chosen.values()], on_error="return")
        for host, address in chosen.items():
            reply = replies.get(address)
            if isinstance(reply, MrbenchError):
                raise reply
            # A worker that has just left disturbs the execution anyway.
            if isinstance(reply, Exception) and address in self.client.nthreads():
                raise MrbenchError(f"on {host}: {reply}")
        return [reply for reply in replies.values() if not isinstance(reply, Exception)]

    def wait_for_workers(self) -> None:
        """Returns once all the workers are there, and `workers` describes them."""
        for _ in range(MOST_LOSSES):
            if self.workers and self.client.nthreads().keys() == self.workers.keys():
                return
            self._cluster.restore()
            details = self.client.run(_describe, on_error="ignore")
            self.workers = details if len(details) == self._cluster.workers else {}
        raise MrbenchError(UNSTEADY)


def _with_resources(function: Callable[..., U], *arguments: Any, **options: Any) -> U:
    worker = get_worker()
    memory = (worker.memory_manager.memory_limit or 0) // worker.state.nthreads
    return function(Resources(1, memory, Path(worker.local_directory)), *arguments, **options)


def _describe(dask_worker: Worker) -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "machine": _boot_id() or socket.gethostname(),
        "pid": os.getpid(),
        "platform": platform.platform(),
        "cpu": cpu_model(),
        "host_cpus": psutil.cpu_count(),
        "usable_cores": usable_cores(),
        "affinity": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
        "threads": dask_worker.state.nthreads,
        "arrow_threads": pa.cpu_count(),
        "parser_threads": pl.thread_pool_size(),
        "memory": dask_worker.memory_manager.memory_limit or psutil.virtual_memory().total,
        "scratch": dask_worker.local_directory,
    }


def _boot_id() -> str | None:
    """Containers and namespaces with names of their own have the same one as their machine."""
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else None
