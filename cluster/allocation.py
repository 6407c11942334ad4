"""The Slurm allocation that this process runs in, if any."""

from __future__ import annotations

import math
import os
import re
import time
from dataclasses import dataclass

from mrbench.cluster.schedulers.slurm import Slurm, memory_for_jobs
from mrbench.cluster.site import Site
from mrbench.errors import SiteError
from mrbench.units import parse_bytes

_SLURM = Slurm()


@dataclass(frozen=True)
class Allocation:
    """A Slurm job's nodes. Its times are in seconds since 1970."""

    id: str
    cpus: int  # on the host that has the fewest
    started: float
    deadline: float | None

    @classmethod
    def current(cls) -> Allocation | None:
        """Return the allocation that this process runs in, or None outside one."""
        id = os.environ.get("SLURM_JOB_ID")
        cpus = os.environ.get("SLURM_JOB_CPUS_PER_NODE")  # such as 16(x3),8
        if not (id and cpus):
            return None
        if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            raise SiteError("srun started several copies of mrbench: run one, without srun")
        times = _ask("squeue", "--noheader", f"--jobs={id}", "--format=%M|%L")
        used, _, remaining = times.partition("|")
        now = time.time()
        started = now - (_SLURM.seconds(used) or 0)
        left = _SLURM.seconds(remaining)
        fewest = min(map(int, re.findall(r"(?:^|,)(\d+)", cpus)))
        return cls(id, fewest, started, None if left is None else now + left)

    def hosts(self) -> list[str]:
        """Return the job's hosts as they are now: Slurm takes a dead one away."""
        return _ask("scontrol", "show", "hostnames", self._field("NodeList")).split()

    def fit(self, site: Site | None) -> Site:
        """Return the site cut down to what the job has on each host, or a site of all that."""
        memory = self._memory()
        if site is None:
            size = f"{memory >> 20}MiB"
            return Site.model_validate({"scheduler": "slurm", "cores": self.cpus, "memory": size})
        fitted = {"cores": min(site.cores, self.cpus), "memory": min(site.memory, memory)}
        if site.processes:  # its workers keep their threads, as far as those divide the cores
            fitted["processes"] = fitted["cores"] // math.gcd(fitted["cores"], site.threads)
        return site.model_copy(update=fitted)

    def _memory(self) -> int:
        """Ask Slurm for the job's memory on each host. salloc puts it in no variable."""
        if per_node := _bytes(self._field("MinMemoryNode", "0")):
            return per_node
        if per_cpu := _bytes(self._field("MinMemoryCPU", "0")):
            return per_cpu * self.cpus
        nodes = _ask("scontrol", "--oneliner", "show", "node", self._field("NodeList"))
        return min(map(memory_for_jobs, nodes.splitlines()))

    def _field(self, name: str, default: str = "") -> str:
        match = re.search(rf"\s{name}=(\S+)", _ask("scontrol", "show", "job", self.id))
        return match[1] if match else default


def _bytes(size: str) -> int:
    return 0 if size == "0" else int(parse_bytes(f"{size}iB"))


def _ask(*command: str) -> str:
    reply = _SLURM.call(*command)
    if reply.returncode:
        cause = reply.stderr.strip()
        raise SiteError(f"cannot use the Slurm job that this runs in ({cause}): try --site local")
    return reply.stdout.strip()
