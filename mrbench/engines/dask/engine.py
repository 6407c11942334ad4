"""Keeps a cluster's workers ready to be timed, and runs untimed work on them."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dask
import pyarrow as pa
from distributed import Future, KilledWorker, Worker

from mrbench.engines import host_setup
from mrbench.engines.base import MOST_LOSSES, UNSTEADY, Engine, Host, Limits
from mrbench.engines.dask.cluster.base import DaskCluster
from mrbench.engines.dask.execute import NO_LARGE_GRAPH_WARNING, DaskExecutionGroup, WorkerWatch
from mrbench.engines.dask.private.calls import call_each, call_from_worker
from mrbench.engines.dask.private.cluster_network import ip_for_peers
from mrbench.engines.dask.private.cluster_workers import in_thread, thread_count
from mrbench.engines.dask.private.config import changed_settings
from mrbench.engines.dask.private.links import run_streams
from mrbench.engines.dask.private.worker import memory_limit_of
from mrbench.engines.network.survey import NetworkRates, measure_network
from mrbench.errors import MrbenchError, WorkerLost
from mrbench.plan import Job
from mrbench.progress import Progress
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset
from mrbench.storage.node_disk import Caller

T = TypeVar("T")
U = TypeVar("U")

_FETCH_S = 60


class DaskEngine(Engine):
    """The workers of a Dask cluster."""

    name = "dask"

    def __init__(self, cluster: DaskCluster, progress: Progress) -> None:
        self.client = cluster.client
        self.workers = {}
        self._cluster = cluster
        self._progress = progress
        self.wait_for_workers()

    def wait_for_workers(self) -> None:
        for _ in range(MOST_LOSSES):
            if self.workers and self.client.nthreads().keys() == self.workers.keys():
                return
            self._cluster.restore()
            described = self.client.run(in_thread, _describe_worker, on_error="ignore")
            self.workers = described if len(described) == self._cluster.workers else {}
        raise MrbenchError(UNSTEADY)

    def execution_group(self, count: int, limits: Limits) -> DaskExecutionGroup:
        threads = min(each["threads"] for each in self.workers.values())
        hosts = {address: each["host"] for address, each in self.workers.items()}
        return DaskExecutionGroup(self.client, threads, hosts, count, limits)

    def map(
        self,
        function: Callable[[T], U],
        items: Sequence[T],
        title: str,
        workers: Sequence[str] = (),
    ) -> list[U]:
        if workers:
            pinned = zip(workers, items, strict=True)
            futures = [self._submit(worker, function, item) for worker, item in pinned]
        else:
            with dask.config.set(NO_LARGE_GRAPH_WARNING):
                futures = self.client.map(function, items, pure=False)
        watch = WorkerWatch(self.client)
        results: dict[int, U] = {}
        losses = 0
        try:
            with suppress(KilledWorker), self._progress.bar(title, len(futures)) as update:
                while len(results) < len(futures) and losses < MOST_LOSSES:
                    time.sleep(0.1)
                    if watch.addresses() != self.workers.keys():
                        losses += 1
                        self.wait_for_workers()
                    if not self.workers.keys() >= set(workers):
                        raise WorkerLost
                    with suppress(TimeoutError):  # a result's worker has died since
                        for index, future in enumerate(futures):
                            if index not in results and future.done():
                                results[index] = future.result(_FETCH_S)
                    update(len(results), "")
        finally:
            self.client.cancel(futures)
        if len(results) < len(futures):
            raise MrbenchError(f"{title}: workers keep dying; see their logs in the results folder")
        return [results[index] for index in range(len(futures))]

    def map_on_hosts(
        self, function: Callable[[Resources, T], U], items: Sequence[T], title: str
    ) -> Generator[tuple[int, U], None, None]:
        left = set(range(len(items)))
        with self._progress.bar(title, len(items)) as update:
            for _ in range(MOST_LOSSES):
                self.wait_for_workers()
                waiting = {place: items[place] for place in sorted(left)}
                with closing(self._until_a_host_is_lost(function, waiting)) as results:
                    for place, result in results:
                        left.remove(place)
                        update(len(items) - len(left), "")
                        yield place, result
                if not left:
                    return
        raise MrbenchError(f"{title}: workers keep dying; see their logs in the results folder")

    def _until_a_host_is_lost(
        self, function: Callable[[Resources, T], U], items: dict[int, T]
    ) -> Generator[tuple[int, U], None, None]:
        """Keep each host busy with an item. After a loss, only finish those that have begun."""
        waiting = deque(items)
        idle = list(self.hosts().values())
        running: dict[Future[U], tuple[int, Host]] = {}
        watch = WorkerWatch(self.client)
        try:
            while waiting or running:
                while waiting and idle:
                    place, host = waiting.popleft(), idle.pop()
                    future = self._submit(host.worker, function, host.resources, items[place])
                    running[future] = place, host
                with suppress(TimeoutError):
                    next(iter(running)).exception(timeout=0.1)  # waits for the oldest
                present = watch.addresses()
                for future, (place, host) in list(running.items()):
                    if host.worker not in present:
                        waiting.clear()
                        del running[future]
                        future.cancel()
                    elif future.done():
                        with suppress(TimeoutError, KilledWorker):  # its worker has died since
                            yield place, future.result(_FETCH_S)
                        del running[future]
                        future.cancel()  # which frees its result; a timeout's traceback may hold it
                        idle.append(host)
        finally:
            self.client.cancel(list(running))

    def _submit(self, worker: str, function: Callable[..., U], *arguments: object) -> "Future[U]":
        with dask.config.set(NO_LARGE_GRAPH_WARNING):
            future: Future[U] = self.client.submit(
                function, *arguments, workers=[worker], pure=False
            )
        return future

    def call(self, worker: str, function: Callable[..., U], *arguments: object) -> U:
        future = self._submit(worker, function, *arguments)
        watch = WorkerWatch(self.client)
        try:
            with suppress(KilledWorker):
                while worker in watch.addresses():
                    with suppress(TimeoutError):
                        result: U = future.result(timeout=1)
                        return result
        finally:
            future.cancel()
        raise WorkerLost

    def caller_of(self, worker: str) -> Caller:
        return partial(call_from_worker, worker)

    def call_each(
        self, function: Callable[[T], U], arguments: Mapping[str, T], seconds: float
    ) -> dict[str, U | Exception]:
        return call_each(self.client, function, arguments, seconds)

    def on_each_host(self, function: Callable[..., U], argument: object) -> list[U]:
        chosen = {each["host"]: address for address, each in self.workers.items()}
        replies = self.client.run(
            in_thread, function, argument, workers=[*chosen.values()], on_error="return"
        )
        for host, address in chosen.items():
            reply = replies.get(address)
            if isinstance(reply, MrbenchError):
                raise reply
            # A worker that has just left disturbs the execution anyway.
            if isinstance(reply, Exception) and address in self.client.nthreads():
                raise MrbenchError(f"on {host}: {reply}")
        return [reply for reply in replies.values() if not isinstance(reply, Exception)]

    def compute(self, plan: Job, dataset: Dataset, title: str = "") -> pa.Table:
        if title:
            self._progress.note(title)
        return super().compute(plan, dataset)

    def on_each_worker(self, function: Callable[..., object], argument: object) -> None:
        with suppress(OSError):  # a lost cluster has its own error on the way
            self.client.run(in_thread, function, argument, on_error="ignore")

    def measure_network(self, seconds: float, raw_tcp: bool) -> NetworkRates:
        workers = defaultdict(list)
        for address in sorted(self.workers):
            workers[self.workers[address]["host"]].append(address)
        return measure_network(workers, partial(run_streams, self.client), seconds, raw_tcp)

    def setup(self, data_files: list[Path]) -> dict[str, Any]:
        return {
            "scheduler": self.client.run_on_scheduler(_scheduler_setup),
            "host_setups": self.on_each_host(_worker_setup, data_files),
        }


def _describe_worker(dask_worker: Worker) -> dict[str, Any]:
    threads = thread_count(dask_worker)
    memory = memory_limit_of(dask_worker)
    return host_setup.describe_worker(dask_worker, threads, memory, ip_for_peers(dask_worker))


def _worker_setup(data_files: list[Path], dask_worker: Worker) -> dict[str, Any]:
    return host_setup.of_worker(data_files, dask_worker) | {"dask": changed_settings()}


def _scheduler_setup() -> dict[str, Any]:
    return {"cpu": host_setup.cpu_model(), "dask": changed_settings()}
