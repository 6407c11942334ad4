"""What each point of a run needs of its nodes: tasks, disk, scratch and memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from mrbench.analysis import words
from mrbench.engines.sizing import MemoryBudget
from mrbench.errors import OutOfSpace
from mrbench.experiment.grid import Point
from mrbench.experiment.planning.demand import Demand
from mrbench.experiment.setting_up import Experiment
from mrbench.resources import Workers
from mrbench.storage.dataset import Dataset
from mrbench.units import format_bytes

# These are fitted to workers' peaks in real runs, which benchmarks/estimates.py repeats.
_WORKER_BYTES = 330e6
_READER_BYTES = {"text": 70e6, "parquet": 100e6}  # for each thread
_TASK_COPIES = 2.5  # of the largest task's rows, for each thread
_COPIES_AFTER_MANY_TASKS = 4  # since the allocator keeps what earlier ones have freed
_FURTHER_THREAD = 0.5  # of the first one's needs, since threads do not all peak at once


@dataclass(frozen=True)
class SizedPoint:
    """A point with its data's size, its workers and the task counts that it would have."""

    point: Point
    workers: Workers
    budget: MemoryBudget
    maps: int
    reduces: int
    input_bytes: float
    is_parquet: bool
    #: The user's files, which may not split into as many map tasks as are asked for.
    own: Dataset | None = None

    @classmethod
    def of(cls, experiment: Experiment, point: Point, small: Dataset) -> Self:
        """`small` has the same tables as the point's data, which may not have been generated."""
        own = experiment.datasets.own
        dataset = own or _enlarged(
            small, point.sf, experiment.datasets.in_cache(point.sf, point.input.format).size
        )
        workers = experiment.placement.workers(point.nodes)
        slot_memory = workers.memory / workers.threads
        budget = MemoryBudget.of(dataset, workers.slots, slot_memory, workers.memory)
        maps, reduces = point.maps or budget.maps, point.reduces or budget.reduces
        size = sum(map(dataset.size, dataset.tables))
        return cls(point, workers, budget, maps, reduces, size, "parquet" in dataset.format, own)

    @property
    def sf(self) -> float:
        return self.point.sf

    def map_tasks(self, demand: Demand) -> int:
        """Return the map tasks over a query's largest table."""
        return len(self.own.splits(demand.largest_table, self.maps)) if self.own else self.maps

    def scratch(self, demands: Mapping[int, Demand], at_once: int) -> float:
        """Return a node's most bytes in scratch, when so many queries run at once."""
        sizes = sorted(demand.scratch(self.sf) for demand in demands.values())
        return sum(sizes[-at_once:]) / self.point.nodes

    def worker_memory(self, demand: Demand) -> float:
        """Return the most bytes that one worker holds during a query."""
        tasks = [demand.map_bytes / self.map_tasks(demand)]
        tasks += [job.bytes_in / self.reduces for job in demand.jobs if not job.is_broadcast]
        reader = _READER_BYTES["parquet" if self.is_parquet else "text"]
        copies = _COPIES_AFTER_MANY_TASKS if self.reduces > 2 * self.workers.slots else _TASK_COPIES
        for_each_thread = reader + copies * self.sf * max(tasks)
        sides = _TASK_COPIES * self.sf * sum(job.bytes_in for job in demand.broadcast_jobs)
        threads = 1 + _FURTHER_THREAD * (self.workers.threads - 1)
        return _WORKER_BYTES + threads * for_each_thread + sides

    def memory(self, demands: Mapping[int, Demand]) -> float:
        """Return the most bytes that a node's workers hold."""
        most = max(map(self.worker_memory, demands.values()), default=0)
        return most * self.workers.count / self.point.nodes

    def memory_faults(self, demands: Mapping[int, Demand]) -> Iterator[str]:
        """Say which queries would not fit in memory, with the reason of the first."""
        faults = {number: self._memory_fault(demand) for number, demand in demands.items()}
        failing = sorted(number for number, fault in faults.items() if fault)
        if failing:
            first = failing[0]
            yield f"{words.query_list(failing)} may fail. In Q{first}, {faults[first]}"

    def _memory_fault(self, demand: Demand) -> str | None:
        """Put the estimated sizes to the checks that a query's tasks make of the real ones."""
        sides = {}
        try:
            for job in demand.jobs:
                rows, size = int(self.sf * job.rows), int(self.sf * job.bytes_in)
                if job.is_broadcast:
                    self.budget.require_side_fits(job.name, rows, size)
                    sides[job.name] = rows, size
                else:
                    count = self.reduces
                    self.budget.require_reducer_fits(job.name, count, rows // count, size // count)
            self.budget.require_all_sides_fit(sides)
        except OutOfSpace as fault:
            return str(fault)
        needed = int(self.worker_memory(demand))
        if needed > self.workers.memory:
            return (
                f"a worker needs about {format_bytes(needed)} and has "
                f"{format_bytes(self.workers.memory)}: give it more, or raise --maps and --reduces"
            )
        return None


def _enlarged(small: Dataset, sf: float, size: float) -> Dataset:
    """Describe a set with these tables that has so many bytes. Its files cannot be read."""
    factor = size / sum(map(small.size, small.tables))
    tables = {
        name: tuple(replace(file, size=round(file.size * factor)) for file in files)
        for name, files in small.tables.items()
    }
    return replace(small, sf=sf, tables=tables)
