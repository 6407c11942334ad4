"""Where a run's settings put its workers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from mrbench.cgroups import usable_cores
from mrbench.cluster import memory
from mrbench.cluster.allocation import Allocation
from mrbench.cluster.driver_job import DriverJob
from mrbench.cluster.launchers import QueueLauncher, StepLauncher, request_for
from mrbench.cluster.schedulers.base import clock
from mrbench.cluster.site import Site
from mrbench.engines.dask.cluster.base import DaskCluster
from mrbench.engines.dask.cluster.batch import batch_cluster
from mrbench.engines.dask.cluster.existing import existing_cluster
from mrbench.engines.dask.cluster.held import HeldCluster
from mrbench.engines.dask.cluster.local import local_cluster
from mrbench.errors import UsageError
from mrbench.experiment.settings import RESULTS, Settings
from mrbench.limits import ENOUGH_MEMORY, LEAST_MEMORY
from mrbench.progress import Progress
from mrbench.records.store import new_folder

_MOST_LOCAL_WORKERS = 256

Started = AbstractContextManager[DaskCluster]


@dataclass(frozen=True)
class Placement:
    nodes: list[int]
    #: Starts that many nodes, given the results folder.
    start: Callable[[int, Path], Started]
    #: What that many nodes are, in a few words.
    describe: Callable[[int], str]
    #: Whether the driver may be on a login node, where no data should be generated.
    remote: bool = True
    #: Whether one walltime covers all the node counts.
    one_walltime: bool = False


def place(settings: Settings, progress: Progress) -> Placement:
    """Refuses what cannot work, and starts nothing."""
    if own := settings.cluster:
        return _on_held(own, settings.nodes or [own.nodes], progress)
    if where := settings.client or settings.scheduler:
        with existing_cluster(where, settings.nodes[0] if settings.nodes else None) as cluster:
            return Placement(
                [cluster.nodes],
                lambda count, _: existing_cluster(where, count),
                lambda _: "the cluster that is up",
            )
    site = settings.batch_site
    usable = settings.site is None or (site and site.scheduler == "slurm")
    allocation = Allocation.current() if usable else None
    held = len(allocation.hosts()) if allocation else 0
    job = DriverJob.current(site, allocation)
    if allocation and max(settings.nodes or [1]) <= held:
        nodes = settings.nodes or [held]
        return _counting(job, _in_allocation(settings, allocation, nodes, progress))
    if site:
        if allocation:
            progress.note(f"Slurm job {allocation.id} is too small, so nodes come from the queue")
        return _counting(job, through_queue(site, settings.nodes or [1], progress))
    if allocation:
        raise UsageError(
            f"Slurm job {allocation.id} has {held} nodes, fewer than --nodes: "
            "ask sbatch for more, or count processes on this node with --site local"
        )
    return _on_this_machine(settings, progress)


def _counting(job: DriverJob | None, placement: Placement) -> Placement:
    """Have the clusters' node-seconds include those of the job that mrbench runs in, if any."""
    if job is None:
        return placement
    return replace(placement, start=lambda *where: job.counted_in(placement.start(*where)))


def open_cluster(*, progress: bool = True, **options: object) -> HeldCluster:
    """Start nodes, and hold them until `close()`. Takes `run`'s site, nodes, memory and scratch."""
    if others := options.keys() - {"site", "nodes", "memory", "scratch"}:
        raise UsageError(f"open_cluster does not take {', '.join(sorted(others))}")
    reporter, settings = Progress(quiet=not progress), Settings.of(**options)

    def placed(nodes: object) -> Placement:
        placement = place(Settings.of(**options | {"nodes": nodes}), reporter)
        if len(placement.nodes) > 1:
            raise UsageError("a cluster has one size: give a run on it the list of nodes")
        return placement

    def starter(nodes: int) -> Started:
        placement = placed(nodes)
        return placement.start(placement.nodes[0], folder)

    (first,), folder = placed(settings.nodes).nodes, new_folder(RESULTS / "clusters").absolute()
    return HeldCluster(starter, first, folder, settings.cache)


def _on_held(held: HeldCluster, nodes: list[int], progress: Progress) -> Placement:
    if max(nodes) > held.nodes:
        raise UsageError(f"the cluster has {held.nodes} nodes: resize it to {max(nodes)} first")

    def describe(count: int) -> str:
        return f"{count} of the {held.nodes} nodes that are held"

    def start(count: int, _: Path) -> Started:
        progress.note(f"Using {describe(count)}")
        return held.part(count)

    return Placement(nodes, start, describe, one_walltime=True)


def through_queue(site: Site, nodes: list[int], progress: Progress) -> Placement:
    request = request_for(site, max(nodes), progress)

    def start(count: int, folder: Path) -> Started:
        progress.note(f"Asking {site.scheduler} for {count} x {site.cores} cores as {request.name}")
        return batch_cluster(site, QueueLauncher(site, request, folder), count, folder, progress)

    def describe(count: int) -> str:
        return f"{count} x {site.cores} cores from {site.scheduler}, for {clock(request.walltime)}"

    return Placement(nodes, start, describe)


def _in_allocation(
    settings: Settings, allocation: Allocation, nodes: list[int], progress: Progress
) -> Placement:
    site = allocation.fit(settings.batch_site)
    where = f"each node of Slurm job {allocation.id}"
    advice = "ask Slurm for more with --mem, where 0 means all of a node's"
    if settings.batch_site and settings.batch_site.memory == site.memory:
        where, advice = "each node", memory.SITE_ADVICE
    memory.require_room(site.workers, settings.memory, site.memory, where, advice)
    if settings.batch_site is None:
        total = settings.memory * site.workers if settings.memory else site.memory
        site = settings.with_scratch(site.model_copy(update={"memory": total}))

    def describe(count: int) -> str:
        return f"{count} x {site.cores} cores of Slurm job {allocation.id}"

    def start(count: int, folder: Path) -> Started:
        progress.note(f"Using {describe(count)}")
        return batch_cluster(site, StepLauncher(site, allocation, folder), count, folder, progress)

    return Placement(nodes, start, describe, one_walltime=True)


def _on_this_machine(settings: Settings, progress: Progress) -> Placement:
    total = memory.for_local_workers()
    that_fit = max(1, total // (settings.memory or ENOUGH_MEMORY))
    nodes = settings.nodes or [min(usable_cores(), that_fit, 8)]
    if max(nodes) > _MOST_LOCAL_WORKERS:
        raise UsageError(f"--nodes must be at most {_MOST_LOCAL_WORKERS} without a --site")
    most = total // (settings.memory or LEAST_MEMORY)
    advice = f"lower --nodes to {most}" if most else "use a machine with more memory"
    memory.require_room(max(nodes), settings.memory, total, "this machine", advice)

    def describe(count: int) -> str:
        sharing = f", sharing {usable_cores()} cores" * (count > usable_cores())
        return f"{count} one-core worker{'s' * (count > 1)} on this machine{sharing}"

    def start(count: int, folder: Path) -> Started:
        progress.note(f"Starting {describe(count)}")
        memory.note_if_tight(settings.memory or total // count, progress)
        return local_cluster(count, folder / "workers.log", settings.memory, settings.scratch)

    return Placement(nodes, start, describe, remote=False)
