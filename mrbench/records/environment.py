"""What the stored description of an execution's surroundings says."""

from collections import defaultdict
from typing import Any

from rich.filesize import decimal as readable

Environment = dict[str, Any]

#: The keys of a site that change times. Not the walltime, say, which a resumed run may raise.
SITE_SHAPE = ("scheduler", "queue", "cores", "processes", "memory", "interface")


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


def traits(environment: Environment) -> dict[str, Any]:
    """What makes times unlike at any node count. Other hosts of the same kind do not."""
    workers = environment["workers"].values()
    return dict(environment["versions"]) | {"CPUs": sorted({each["cpu"] for each in workers})}


def shape(environment: Environment) -> dict[str, object]:
    workers = environment["workers"].values()
    return {
        "a host count of": len({each["host"] for each in workers}),
        "a slot count of": sum(each["threads"] for each in workers),
        "usable cores": sorted({len(each["affinity"] or ()) for each in workers}),
    }


def description(environment: Environment) -> dict[str, object]:
    """All that a person comparing two runs would want to see."""
    workers, cluster = environment["workers"].values(), environment["cluster"]

    def listed(name: str) -> str:
        return ", ".join(sorted({str(each[name]) for each in workers}))

    site = {f"site {key}": value for key, value in cluster.get("site", {}).items()}
    return (
        dict(environment["versions"])
        | {"cluster": cluster["kind"], "hosts": listed("host"), "workers": len(workers)}
        | {"threads of a worker": listed("threads"), "usable cores": listed("usable_cores")}
        | {
            "a worker's memory": ", ".join(sorted({readable(w["memory"]) for w in workers})),
            "CPU": listed("cpu"),
        }
        | {"platform": listed("platform"), "driver": environment["driver"]["host"]}
        | {"data folder": environment["data"]["folder"]}
        | site
    )
