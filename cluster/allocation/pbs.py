"""A job of PBS Professional, OpenPBS or Torque."""

import os
import re
import time
from collections import Counter
from dataclasses import dataclass
from typing import Self

from mrbench.cluster.allocation.base import FixedAllocation, listed_in
from mrbench.cluster.schedulers import SCHEDULERS


@dataclass(frozen=True)
class PBSAllocation(FixedAllocation):
    scheduler = "pbs"
    title = "PBS"
    own_variables = ("PBS_",)

    memory_each: int | None = None

    @classmethod
    def current(cls) -> Self | None:
        id = os.environ.get("PBS_JOBID")
        slots = listed_in("PBS_NODEFILE")
        if not (id and slots):
            return None
        # Torque lists a host for each CPU. Pro lists it for each MPI process, which has NCPUS.
        counts = Counter(slots)
        cpus = min(counts.values()) * int(os.environ.get("NCPUS") or 1)
        # Not every centre's compute nodes reach the server, and a run can do without its answer.
        job = SCHEDULERS["pbs"].call("qstat", "-f", id).stdout
        limit = _seconds("Resource_List", job)
        deadline = time.time() + limit - _seconds("resources_used", job) if limit else None
        memory = _memory(job) // len(counts) or None
        return cls(id, cpus, deadline=deadline, slots=slots, memory_each=memory)

    def memory(self) -> int | None:
        return self.memory_each

    def remotely(self, launcher: str, host: str, command: list[str]) -> list[str]:
        # Only Torque's takes a host's name. Both count the lines of the node file.
        return [launcher, "-n", str(self.slots.index(host)), "--", *command]


def _seconds(group: str, job: str) -> int:
    clock = re.search(rf"{group}\.walltime = (\d+):(\d+):(\d+)", job)
    return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]) if clock else 0


def _memory(job: str) -> int:
    """Return the bytes that the whole job asked for, or 0. Its units are powers of 1024."""
    size = re.search(r"Resource_List\.mem = (\d+)([kmgt])b", job, re.IGNORECASE)
    return int(size[1]) << 10 * ("kmgt".index(size[2].lower()) + 1) if size else 0
