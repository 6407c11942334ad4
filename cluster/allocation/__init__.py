"""The batch job that this process runs in, whose nodes can take the workers."""

from mrbench.cluster.allocation.base import Allocation, submitted_at
from mrbench.cluster.allocation.loadleveler import LoadLevelerAllocation
from mrbench.cluster.allocation.lsf import LSFAllocation
from mrbench.cluster.allocation.pbs import PBSAllocation
from mrbench.cluster.allocation.slurm import SlurmAllocation
from mrbench.cluster.site import Site

__all__ = ["ALLOCATIONS", "Allocation", "current_allocation", "submitted_at"]

#: By the scheduler's name. Slurm is first, since it can set the others' variables too.
ALLOCATIONS: dict[str, type[Allocation]] = {
    each.scheduler: each
    for each in (SlurmAllocation, PBSAllocation, LSFAllocation, LoadLevelerAllocation)
}


def current_allocation(site: Site | None, nodes: int) -> Allocation | None:
    """Return the job of the site's batch system, or of any, that a run on so many nodes is in."""
    for name, kind in ALLOCATIONS.items():
        if site and site.scheduler != name:
            continue
        allocation = kind.current()
        if allocation is None:
            continue
        if name == "slurm":
            return allocation
        if len(allocation.hosts()) > 1:
            return None if site and site.one_job is False else allocation
        # A job of one host may be a user's shell, or a driver that submits the workers' jobs.
        if submitted_at() and nodes == 1:
            return allocation
    return None
