"""A job of IBM Spectrum LSF."""

import os
import re
import shlex
import time
from typing import Self

from mrbench.cluster.allocation.base import FixedAllocation
from mrbench.cluster.schedulers import SCHEDULERS


class LSFAllocation(FixedAllocation):
    scheduler = "lsf"
    title = "LSF"
    own_variables = ("LSB_", "LSF_PM_", "LS_JOBPID")

    @classmethod
    def current(cls) -> Self | None:
        id = os.environ.get("LSB_JOBID")
        counts = re.findall(r"(\S+) (\d+)", os.environ.get("LSB_MCPU_HOSTS", ""))  # n1 16 n2 16
        if not (id and counts):
            return None
        slots = [host for host, count in counts for _ in range(int(count))]
        if "CSM_ALLOCATION_ID" in os.environ:
            return None  # there the first host is a shared launch node, and only jsrun leaves it
        cpus = min(slots.count(host) for host in set(slots))
        task = os.environ.get("LSB_BATCH_JID", id)  # with its index, in an array
        reply = SCHEDULERS["lsf"].call("bjobs", "-noheader", "-o", "time_left", task)
        left = re.match(r"\s*(\d+):(\d+) L", reply.stdout)  # other letters mark estimates
        deadline = time.time() + int(left[1]) * 3600 + int(left[2]) * 60 if left else None
        return cls(id, cpus, deadline=deadline, slots=tuple(slots))

    def remotely(self, launcher: str, host: str, command: list[str]) -> list[str]:
        # By default, one task's crash ends the whole job. As with ssh, a shell reads the command.
        tolerant = ["env", "LSB_DJOB_RTASK_GONE_ACTION=IGNORE_TASKCRASH"]
        return [*tolerant, launcher, "-n", host, shlex.join(command)]
