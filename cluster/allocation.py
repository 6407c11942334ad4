"""The Slurm allocation that this process runs in, if any."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass

from distributed.system import MEMORY_LIMIT

from mrbench.cluster.schedulers.slurm import Slurm
from mrbench.cluster.site import Site
from mrbench.errors import SiteError


@dataclass(frozen=True)
class Allocation:
    id: str
    hosts: list[str]
    cpus: int  # on the host that has the fewest
    deadline: float | None

    @classmethod
    def current(cls) -> Allocation | None:
        names = ("SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE")
        id, hostlist, cpus = (os.environ.get(name, "") for name in names)
        if not (id and hostlist and cpus):
            return None
        if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            raise SiteError("srun started several copies of mrbench: run one, without srun")
        slurm = Slurm()
        reply = slurm.call("scontrol", "show", "hostnames", hostlist)
        if reply.returncode:
            raise SiteError(f"cannot use Slurm job {id} ({reply.stderr.strip()}): try --site local")
        left = slurm.seconds(
            slurm.call("squeue", "-h", f"--jobs={id}", "--format=%L").stdout.strip()
        )
        fewest = min(map(int, re.findall(r"(?:^|,)(\d+)", cpus)))  # such as 16(x3),8
        return cls(id, reply.stdout.split(), fewest, None if left is None else time.time() + left)

    def fit(self, site: Site | None) -> Site:
        """The site, cut down to what the job has on each host; without one, all of that."""
        per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
        per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
        memory = (per_node or per_cpu * self.cpus) << 20
        if site is None:
            size = f"{(memory or MEMORY_LIMIT) >> 20}MiB"
            return Site.model_validate({"scheduler": "slurm", "cores": self.cpus, "memory": size})
        fewer = {"cores": self.cpus, "processes": None} if self.cpus < site.cores else {}
        return site.model_copy(update={"memory": min(site.memory, memory or site.memory), **fewer})
