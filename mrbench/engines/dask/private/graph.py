"""Bags of our own tasks, optimised with functions of Dask's that are not public."""

from collections.abc import Mapping, Sequence
from typing import Any

from dask._task_spec import cull, fuse_linear_task_spec, resolve_aliases
from dask.bag import Bag
from dask.core import flatten, reverse_dict
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from mrbench.engines.dask.private.shuffle import workers_of_reducers


class Stage(Bag):
    """A Bag with a partition for each task of a stage. A partition is a list of Arrow tables."""

    @classmethod
    def of(
        cls,
        name: str,
        tasks: Sequence[Task],
        parents: Sequence["Stage"],
        priority: int,
        scan_workers: Sequence[str] | None = None,
        barrier: Task | None = None,
    ) -> "Stage":
        """Make a stage of tasks whose keys are `(name, index)`.

        `scan_workers` marks a stage that ends a scan. Its first tasks go to those workers, one to
        each, and the rest are handed out as workers come free.
        """
        annotations: dict[str, Any] = {"priority": priority}
        if scan_workers is not None:
            annotations["scan"] = dict(zip((t.key for t in tasks), scan_workers, strict=False))
        by_key = {task.key: task for task in tasks}
        if barrier is not None:
            by_key[barrier.key] = barrier
        layer = MaterializedLayer(by_key, annotations)
        graph = HighLevelGraph.from_collections(name, layer, parents)  # type: ignore[arg-type]
        return cls(graph, name, len(tasks))

    def refs(self) -> list[TaskRef]:
        """Return references to the partitions, for later tasks to take as arguments."""
        return [TaskRef((self.name, index)) for index in range(self.npartitions)]

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        # Bag's own optimiser also rebuilds every task, which unmakes the shuffle's barrier.
        tasks = _fused(graph, set(flatten(keys)))
        # A fused task has the key of its last part, but not what that part's layer says of it.
        priorities: dict[Key, int] = {}
        workers = workers_of_reducers(tasks)
        for layer in graph.layers.values():
            priorities |= dict.fromkeys(layer, layer.annotations["priority"])
            if "scan" in layer.annotations:
                workers |= layer.annotations["scan"]
                for key in layer:
                    # Dask hands these out as workers come free. Others may all land on one.
                    tasks[key]._data_producer = True
        annotations: dict[str, Any] = {"workers": workers.get, "priority": priorities.get}
        return HighLevelGraph({"all": MaterializedLayer(tasks, annotations)}, {"all": set()})


def _fused(graph: Mapping[Key, Task], wanted: set[Key]) -> dict[Key, Any]:
    """Make each chain of tasks one task."""
    fused = fuse_linear_task_spec(cull(dict(graph), wanted), wanted)
    dependents = reverse_dict({key: task.dependencies for key, task in fused.items()})
    return resolve_aliases(fused, wanted, dependents)
