"""What the stored description of an execution's surroundings says."""

import re
from collections import defaultdict
from typing import Any

Environment = dict[str, Any]


def shares_cores(workers: dict[str, dict[str, Any]]) -> bool:
    """Whether the workers outnumber a machine's cores, or hosts are one machine's same cores."""
    machines = defaultdict(list)
    for worker in workers.values():
        machines[worker["machine"]].append(worker)
    for together in machines.values():
        cores_of: defaultdict[str, set[int]] = defaultdict(set)
        for worker in together:
            cores_of[worker["host"]].update(worker["affinity"] or range(worker["host_cpus"]))
        cores = set().union(*cores_of.values())
        # A quota on CPU time can leave fewer usable cores than the affinity has.
        usable = (w["usable_cores"] for w in together if len(w["affinity"] or cores) == len(cores))
        threads = sum(worker["threads"] for worker in together)
        if threads > min(usable, default=len(cores)) or sum(map(len, cores_of.values())) > len(
            cores
        ):
            return True
    return False


def scratch_folder(local_directory: str) -> str:
    """Gives a worker's local directory without the random names that mrbench and Dask add."""
    return re.sub(r"(/mrbench-\w+)?/dask-scratch-space[^/]*/worker-\w+$", "", local_directory)
