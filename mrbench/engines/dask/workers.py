"""Keeps a cluster's workers ready to be timed, and says what they are."""

import os
import platform
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
import psutil
import pyarrow as pa
from distributed import Client, KilledWorker, Worker

from mrbench import queries
from mrbench.cgroups import usable_cores
from mrbench.engines.cpu import cpu_model
from mrbench.engines.dask.execute import Limit, execute
from mrbench.engines.dask.watch import Roll
from mrbench.engines.sizing import Room
from mrbench.errors import MrbenchError
from mrbench.plan import Job
from mrbench.progress import Progress
from mrbench.storage.dataset import Dataset

T = TypeVar("T")
U = TypeVar("U")

_MOST_LOSSES = 5  # during one piece of untimed work
_FETCH_S = 60
_UNSTEADY = "workers keep coming and going: see their logs in the results folder"


class WorkerLost(Exception):
    pass


class Workers:
    def __init__(
        self, client: Client, count: int, restore: Callable[[], None], progress: Progress
    ) -> None:
        """`restore` returns when the cluster has its `count` workers again."""
        self._count = count
        self.client, self._restore, self._progress = client, restore, progress
        self.details: dict[str, dict[str, Any]] = {}  # by address
        self._warm: list[Dataset] = []
        self.enlist()

    @property
    def slots(self) -> int:
        return sum(each["threads"] for each in self.details.values())

    def room(self, dataset: Dataset) -> Room:
        memory = min(each["memory"] / each["threads"] for each in self.details.values())
        whole = min(each["memory"] for each in self.details.values())
        return Room.of(dataset, self.slots, memory, side_memory=whole)

    def warm_up(self, dataset: Dataset) -> None:
        """Load libraries, open connections and grow heaps, unless these workers have done so."""
        self.enlist()
        if dataset not in self._warm:
            # Q9 has the most stages and moves the most. A default split for each slot will do.
            sample = dataset.head(self.slots / self.room(dataset).maps)
            self.compute(queries.load(9).plan(), sample, self.slots, self.slots)
            self._warm.append(dataset)

    def compute(
        self, plan: Job, dataset: Dataset, maps: int, reduces: int, room: Room | None = None
    ) -> pa.Table:
        """Gives a plan's answer, untimed. With `room`, tasks refuse input that would not fit."""
        limit = Limit(room=room or Room())
        for _ in range(_MOST_LOSSES):
            self.enlist()
            outcome = execute(self.client, plan, dataset, maps, reduces, limit)
            if outcome.workers == self.details.keys():
                if outcome.error:
                    raise MrbenchError(f"the workers cannot run an untimed job: {outcome.error}")
                return outcome.answer
        raise MrbenchError(_UNSTEADY)

    def call(self, address: str, function: Callable[..., U], *arguments: object) -> U:
        """As a task on that one worker."""
        future = self.client.submit(function, *arguments, workers=[address], pure=False)
        roll = Roll(self.client)
        try:
            while address in roll.call():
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
        losses, roll = 0, Roll(self.client)
        try:
            with self._progress.bar(title, len(futures)) as update:
                while len(results) < len(futures) and losses < _MOST_LOSSES:
                    time.sleep(0.1)
                    if roll.call() != self.details.keys():
                        losses += 1
                        self.enlist()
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
        chosen = {each["host"]: address for address, each in self.details.items()}
        replies = self.client.run(function, argument, workers=[*chosen.values()], on_error="return")
        for host, address in chosen.items():
            reply = replies.get(address)
            if isinstance(reply, MrbenchError):
                raise reply
            # A worker that has just left disturbs the execution anyway.
            if isinstance(reply, Exception) and address in self.client.nthreads():
                raise MrbenchError(f"on {host}: {reply}")
        return [reply for reply in replies.values() if not isinstance(reply, Exception)]

    def enlist(self) -> None:
        """Returns once all the workers are there, and `details` describes them."""
        for _ in range(_MOST_LOSSES):
            if self.details and self.client.nthreads().keys() == self.details.keys():
                return
            self._restore()
            details = self.client.run(_describe, on_error="ignore")
            self._warm = []
            self.details = details if len(details) == self._count else {}
        raise MrbenchError(_UNSTEADY)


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
