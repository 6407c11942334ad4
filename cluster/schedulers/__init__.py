"""What differs between batch systems: their directives, commands and replies."""

from mrbench.cluster.schedulers.base import JobState, Request, Scheduler, Ticket
from mrbench.cluster.schedulers.htcondor import HTCondor
from mrbench.cluster.schedulers.loadleveler import LoadLeveler
from mrbench.cluster.schedulers.lsf import LSF
from mrbench.cluster.schedulers.pbs import PBS
from mrbench.cluster.schedulers.sge import SGE
from mrbench.cluster.schedulers.slurm import Slurm

__all__ = ["SCHEDULERS", "JobState", "Request", "Scheduler", "Ticket"]

SCHEDULERS: dict[str, Scheduler] = {
    each.name: each for each in (Slurm(), LoadLeveler(), PBS(), SGE(), LSF(), HTCondor())
}
