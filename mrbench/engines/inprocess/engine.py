"""This process as an engine with one worker, which has one slot."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa

from mrbench.cgroups import usable_memory
from mrbench.engines import host_setup
from mrbench.engines.base import Engine, Limits, WorkerLost
from mrbench.engines.cpu import cpu_model
from mrbench.engines.inprocess.execute import WORKER, InProcessExecutionGroup, run_in_process
from mrbench.plan import Job
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


class InProcessEngine(Engine):
    """Runs everything in the calling thread, so that breakpoints work."""

    name = "inprocess"

    def __init__(self) -> None:
        self.local_directory = tempfile.gettempdir()
        self.workers = {WORKER: host_setup.describe_worker(self, 1, usable_memory())}

    def wait_for_workers(self) -> None:
        pass

    def execution_group(self, count: int, limits: Limits) -> InProcessExecutionGroup:
        return InProcessExecutionGroup(count, limits)

    def compute(self, plan: Job, dataset: Dataset, title: str = "") -> pa.Table:
        """Return a plan's answer. An exception in the plan reaches the caller as it is."""
        return run_in_process(plan, dataset)

    def map(self, function: Callable[[T], U], items: Sequence[T], title: str) -> list[U]:
        return [function(item) for item in items]

    def call(self, worker: str, function: Callable[..., U], *arguments: object) -> U:
        if worker not in self.workers:
            raise WorkerLost
        return function(*arguments)

    def on_each_host(self, function: Callable[..., U], argument: object) -> list[U]:
        return [function(argument)]

    def on_each_worker(self, function: Callable[..., object], argument: object) -> None:
        function(argument)

    def with_resources(self, function: Callable[Concatenate[Resources, P], U]) -> Callable[P, U]:
        memory = self.workers[WORKER]["memory"]
        return partial(function, Resources(1, memory, Path(self.local_directory)))

    def setup(self, dataset: Dataset) -> dict[str, Any]:
        # A stored environment has a place for Dask's settings, none of which matter here.
        return {
            "scheduler": {"cpu": cpu_model(), "dask": {}},
            "host_setups": [
                host_setup.of_worker(host_setup.first_files(dataset), self) | {"dask": {}}
            ],
        }
