"""Bags of our own tasks, made with functions of Dask's that are not public."""

from collections.abc import Mapping, Sequence
from typing import Any

from dask.bag import Bag
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed.comm.addressing import get_address_host
from distributed.protocol import pickle


class PinnedBag(Bag):
    """A Bag each of whose partitions is computed on a given worker."""

    @classmethod
    def of(
        cls,
        name: str,
        calls: Mapping[str, tuple[Any, ...]],
        parents: Sequence["PinnedBag"],
        priority: int,
    ) -> "PinnedBag":
        """Make a partition of each worker's function and arguments."""
        tasks = [Task((name, index), *call) for index, call in enumerate(calls.values())]
        workers = {task.key: worker for task, worker in zip(tasks, calls, strict=True)}
        annotations = {"priority": priority, "workers": workers.get}
        layer = MaterializedLayer({task.key: task for task in tasks}, annotations)
        graph = HighLevelGraph.from_collections(name, layer, parents)  # type: ignore[arg-type]
        return cls(graph, name, len(tasks))

    def with_barrier(self, barrier: Task, beside: str | None, priority: int) -> "PinnedBag":
        """Return the Bag with a shuffle's barrier, to run on the host of a worker, or anywhere."""
        # Given a free choice, Dask weighs every worker against every partition. Given one worker,
        # it would send the whole shuffle there.
        annotations: dict[str, Any] = {"priority": priority}
        if beside:
            annotations["workers"] = get_address_host(beside)
        layer = MaterializedLayer({barrier.key: barrier}, annotations)
        graph = HighLevelGraph.from_collections(str(barrier.key), layer, [self])  # type: ignore[list-item]
        return type(self)(graph, self.name, self.npartitions)

    def refs(self) -> list[TaskRef]:
        """Return references to the partitions, for later tasks to take as arguments."""
        return [TaskRef((self.name, index)) for index in range(self.npartitions)]

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        # Bag's own optimiser rebuilds every task, which unmakes the shuffle's barrier.
        return graph


def pickled(value: object) -> bytes:
    """Pickle as Dask does, but once, where the scheduler would do so again for every worker."""
    return bytes(pickle.dumps(value))
