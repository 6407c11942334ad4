"""Gets a cluster's workers ready to be timed, and says what they are."""

import os
import platform
import re
import socket
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import polars as pl
import psutil
import pyarrow as pa
from distributed import Client, Worker, as_completed

from mrbench.data.dataset import Dataset
from mrbench.engine.execute import execute
from mrbench.engine.inprocess import run_in_process
from mrbench.errors import MrbenchError
from mrbench.plan import Job, Map, Scan, col, group, join, order, sum_of
from mrbench.progress import Progress

T = TypeVar("T")
U = TypeVar("U")

_REJOIN_S = 120


@dataclass
class Workers:
    client: Client
    count: int
    details: dict[str, dict[str, Any]] = field(default_factory=dict)  # by address

    def warm_up(self, dataset: Dataset) -> None:
        """Load libraries and open connections, unless every worker has been through that."""
        if self.client.nthreads().keys() == self.details.keys():
            return
        try:
            self.client.wait_for_workers(self.count, timeout=_REJOIN_S)
        except TimeoutError:
            raise MrbenchError(f"a lost worker did not come back in {_REJOIN_S} s") from None
        self.details = self.client.run(_prepare, dataset)
        plan = _exercise(Scan("supplier").select(key=col.s_suppkey, name=col.s_name))
        outcome = execute(self.client, plan, dataset, self.slots, self.slots)
        if outcome.error:
            raise MrbenchError(f"the workers cannot run a small query: {outcome.error}")

    @property
    def slots(self) -> int:
        return sum(each["threads"] for each in self.details.values())

    @property
    def memory_per_slot(self) -> float:
        return float(min(each["memory"] / each["threads"] for each in self.details.values()))

    def map(
        self, function: Callable[[T], U], items: Sequence[T], progress: Progress, title: str
    ) -> list[U]:
        """Untimed work, spread over the workers. All of it is over when this returns."""
        futures = self.client.map(function, items, pure=False)
        with progress.bar(title, len(futures)) as update:
            for done, future in enumerate(as_completed(futures, loop=self.client.loop), start=1):
                future.result()
                update(done, "")
        return [future.result() for future in futures]


def _exercise(rows: Map) -> Job:
    """A small plan that touches the reader, the shuffle and the main kernels."""
    pairs = join("pairs", rows.by("key"), rows.select("key").by("key"))
    named = pairs.select("key", initial=col.name.left(1), where=~col.name.contains("?", "?"))
    sums = group("sums", named, by=["initial"], half=sum_of(col.key) / 2)
    return order("report", sums, by=["half"])


def _prepare(dataset: Dataset, dask_worker: Worker) -> dict[str, Any]:
    # Tasks run Arrow in their own thread. A pool would lend a worker cores that it was not given.
    pa.set_cpu_count(1)
    pa.set_io_thread_count(1)
    # A table that came over the network may be misaligned; by default Arrow only complains.
    os.environ["ACERO_ALIGNMENT_HANDLING"] = "reallocate"
    nations = Scan("nation").select(key=col.n_nationkey, name=col.n_name)
    run_in_process(_exercise(nations), dataset, reduces=2)
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "platform": platform.platform(),
        "cpu": _cpu_model(),
        "host_cpus": psutil.cpu_count(),
        "affinity": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
        "threads": dask_worker.state.nthreads,
        "arrow_threads": pa.cpu_count(),
        "parser_threads": pl.thread_pool_size(),
        "memory": dask_worker.memory_manager.memory_limit or psutil.virtual_memory().total,
        "scratch": dask_worker.local_directory,
    }


def _cpu_model() -> str:
    """From lscpu, which also names Arm and POWER cores; /proc/cpuinfo does not."""
    try:
        report = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    except (OSError, subprocess.CalledProcessError):
        report = ""
    match = re.search(r"^\s*Model name:\s*(.+)", report, re.MULTILINE)
    return match[1] if match else platform.machine()
