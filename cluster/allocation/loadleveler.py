"""A job of IBM LoadLeveler."""

import os
import shlex
from typing import Self

from mrbench.cluster.allocation.base import FixedAllocation, listed_in


class LoadLevelerAllocation(FixedAllocation):
    scheduler = "loadleveler"
    title = "LoadLeveler"
    own_variables = ("LOADL_",)

    @classmethod
    def current(cls) -> Self | None:
        id = os.environ.get("LOADL_STEP_ID")
        if not id:
            return None
        # The list is unusable above 128 tasks, and a serial job may have neither.
        listed = os.environ.get("LOADL_PROCESSOR_LIST", "").split()
        slots = listed_in("LOADL_HOSTFILE") or tuple(listed) or (os.uname().nodename,)
        return cls(id, cpus=None, slots=slots)  # a task may have any number of CPUs

    def remotely(self, launcher: str, host: str, command: list[str]) -> list[str]:
        # poe starts all of a job's tasks at once, so it could not restart one node. This needs
        # `job_type = MPICH`. As with ssh, a shell reads the command.
        return [launcher, host, shlex.join(command)]
