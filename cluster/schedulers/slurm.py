"""Slurm."""

import os
import re
import subprocess
from pathlib import Path
from typing import ClassVar

from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import (
    JobState,
    Listing,
    Queue,
    Request,
    Scheduler,
    clock,
    job_options,
)
from mrbench.cluster.site import Site
from mrbench.errors import SiteError

_EVICTED = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_ENDED = ("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE", *_EVICTED)
# With these, the partition's limits may not be the job's.
_OTHER_LIMITS = r"-[Mpq]|--(clusters?|partition|qos|reservation)\b"
_OUTAGE = r"^(down|drain|fail|future|inval|maint|unknown)|\*$"  # a star: it does not respond

_MEMORY = ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"]
# The SBATCH_ variables that override an option, where they are not simply named after it.
_VARIABLES = {
    "A": ["ACCOUNT"],
    "C": ["CONSTRAINT"],
    "J": ["JOB_NAME"],
    "M": ["CLUSTERS"],
    "e": ["ERROR"],
    "o": ["OUTPUT"],
    "p": ["PARTITION"],
    "q": ["QOS"],
    "t": ["TIMELIMIT"],
    "time": ["TIMELIMIT"],
    "mem": _MEMORY,
    "mem-per-cpu": _MEMORY,
    "no-requeue": ["REQUEUE"],
    "requeue": ["NO_REQUEUE"],
}


class Slurm(Scheduler):
    name = "slurm"
    unique_command = submit_command = "sbatch"
    cancel_command = "scancel"
    detection_order = 0  # it has wrappers that go by the names of other systems' commands
    job_variable = "SLURMD_NODENAME"
    keys: ClassVar = {"account", "job_cpu", "job_mem"}
    job_id_pattern = r"^Submitted batch job (?P<job_id>\d+)(?: on cluster (?P<cluster>\S+))?"
    reports_elapsed = True
    walltime_units: ClassVar = [(60,), (60, 1)]

    def header(self, site: Site, request: Request) -> str:
        added = [f"--nodes={request.nodes}", "--ntasks-per-node=1", "--exclusive"]
        if request.nodes > 1:
            added.append("--no-kill")  # outlive the loss of a node, so that a spare can step in
        # By default a requeued job overwrites its log.
        added.append("--open-mode=append" if request.resumes else "--no-requeue")
        options = job_options(site, request, added, skipped=["#SBATCH -n 1"])
        options |= {"account": site.account, "job_cpu": site.job_cpu}
        # dask-jobqueue would round the memory up, and then it may not fit a node.
        options["job_mem"] = site.job_mem or f"{site.memory >> 20}M"
        return directives(dask_jobqueue.slurm.SLURMJob, options)

    def _spans_nodes(self, site: Site) -> bool:
        return True

    def where(self, site: Site, reply: re.Match[str] | None = None) -> tuple[str, ...]:
        if reply:
            return (f"--clusters={reply['cluster']}",) if reply["cluster"] else ()
        named = re.findall(r"(?:-M|--clusters?)[= ]*(\S+)", " ".join(site.job_extra_directives))
        cluster = named[-1] if named else os.environ.get("SBATCH_CLUSTERS")
        # Among several clusters, one id may stand for several jobs.
        return (f"--clusters={cluster}",) if cluster and not re.search(",|^all$", cluster) else ()

    def cancel_named(self, name: str, where: tuple[str, ...]) -> None:
        self.call("scancel", *where, f"--user={os.getuid()}", f"--name={name}")

    def _listing(self, where: tuple[str, ...], ids: list[str]) -> Listing:
        options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
        reply = self.call("squeue", *where, *options, "--format=%i|%T|%r|%M|%j")
        if reply.returncode:
            return None
        rows = re.findall(r"^(\d+)\|(.*?)\|(.*?)\|(.*?)\|(.*)", reply.stdout, re.MULTILINE)
        return {
            id: _state(code, reason, name, self.seconds(used))
            for id, code, reason, used, name in rows
        }

    def queue(self, site: Site) -> Queue | None:
        if any(re.match(_OTHER_LIMITS, each) for each in site.job_extra_directives):
            return None
        if self.where(site):  # another cluster
            return None
        rows = self._partition(site.queue, "%l|%D")
        if not rows:
            return None
        name, limit, _ = rows[0]
        return Queue(name, self.seconds(limit), sum(int(nodes) for *_, nodes in rows))

    def node_outages(self, site: Site) -> list[str | None]:
        if self._is_sent_elsewhere(site):
            return []
        outages: list[str | None] = []
        for _, availability, state, count in self._partition(site.queue, "%a|%T|%D"):
            if availability != "up":
                outages += [f"in a partition that is {availability}"] * int(count)
            else:
                outages += [state if re.search(_OUTAGE, state) else None] * int(count)
        return outages

    def _is_sent_elsewhere(self, site: Site) -> bool:
        """Return whether jobs go to another cluster or partition than sinfo is asked about."""
        partitions = [each for each in site.job_extra_directives if re.match("-p|--part", each)]
        return bool(partitions or self.where(site))

    def overruled_variables(self, script: str) -> list[str]:
        # The others stay: centres set SBATCH_ACCOUNT and the like on purpose.
        endings = ["WAIT", "ARRAY_INX"]  # sbatch would not return, or submit many jobs
        for directive in re.findall(r"^#SBATCH(.*)", script, re.MULTILINE):
            for long, short in re.findall(r"\s(?:--([\w-]+)|-(\w))", directive):
                endings += _VARIABLES.get(long or short, [long.upper().replace("-", "_")])
        return sorted({f"SBATCH_{ending}" for ending in endings} & os.environ.keys())

    def suggest(self, queue: str | None) -> dict[str, str]:
        rows = self._partition(queue, "%l|%N")
        if not rows:
            return {}
        name, limit, _ = rows[0]
        hosts = ",".join(hosts for *_, hosts in rows)
        reply = self.call("scontrol", "--oneliner", "show", "node", hosts)
        nodes = [line for line in reply.stdout.splitlines() if "RealMemory=" in line]
        if not nodes:
            return {}
        walltime = min(3600, self.seconds(limit) or 3600)
        return {
            "queue": name,
            "cores": str(min(map(cores_for_jobs, nodes))),  # the smallest, so that a job fits any
            "memory": f"{min(map(memory_for_jobs, nodes)) >> 20}MiB",
            "walltime": clock(walltime),
        }

    def seconds(self, limit: str) -> int | None:
        """Parse a time as sinfo and squeue print it. Return None for "infinite" and the like."""
        if not re.fullmatch(r"[\d:-]+", limit):
            return None
        fields = reversed(re.split("[-:]", limit))
        return sum(int(n) * unit for n, unit in zip(fields, (1, 60, 3600, 86_400), strict=False))

    def _partition(self, name: str | None, fields: str) -> list[list[str]]:
        """Return sinfo's rows for a partition, or the default one: its name, then the fields."""
        name = name or os.environ.get("SBATCH_PARTITION")
        reply = self.call("sinfo", "--noheader", "--exact", f"--format=%P|{fields}")
        rows = []
        for line in reply.stdout.splitlines():
            marked, *values = line.split("|")
            partition = marked.rstrip("*")  # the default one has a star
            is_wanted = partition == name if name else marked.endswith("*")
            if values and is_wanted:
                rows.append([partition, *values])
        return rows

    def _submit(
        self, site: Site, request: Request, script: Path
    ) -> subprocess.CompletedProcess[str]:
        # Slurm reads the whole path of a log as a pattern, the folder that it starts in too.
        if "\\" in str(script):
            raise SiteError(f"Slurm cannot write logs to {script.parent}: it drops backslashes")
        options = []
        if request.nodes > 1:
            # Here it outranks a `-N 1` that the site's directives have for dask-jobqueue's sake.
            options.append(f"--nodes={request.nodes}")
        if "%" in str(script):
            pattern = f"{str(script.with_suffix('')).replace('%', '%%')}-%J"
            options += [f"--output={pattern}.out", f"--error={pattern}.err"]
        unset = self.overruled_variables(script.read_text())
        return self.call("sbatch", *options, script.name, cwd=script.parent, unset=unset)

    def _environment(self) -> dict[str, str]:
        # Filters for the user's own listings would hide our jobs, and the variables of a job
        # that we run in would bind and size the jobs that we submit.
        dropped: tuple[str, ...] = ("SQUEUE_", "SINFO_", "SCANCEL_")
        if "SLURM_JOB_ID" in os.environ:
            dropped += ("SLURM_", "SLURMD_", "SRUN_")
        kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
        return {
            name: value
            for name, value in os.environ.items()
            if name in kept or not name.startswith(dropped)
        }


def _state(code: str, reason: str, name: str, elapsed: int | None) -> JobState:
    text = code if reason == "None" else f"{code} ({reason})"
    if code in _ENDED:
        return JobState("ended", text, name, elapsed, evicted=code in _EVICTED)
    if code in ("COMPLETING", "STAGE_OUT"):
        return JobState("ending", text, name, elapsed)
    if code in ("RUNNING", "RESIZING", "SIGNALING"):
        return JobState("running", text, name, elapsed)
    # Also while its node boots or it is suspended: its start-up deadline must not run then.
    return JobState("waiting", text, name, elapsed)


def cores_for_jobs(node: str) -> int:
    """Return the cores, not hardware threads, that jobs get on a node that scontrol describes."""
    counts = _counts(node)
    if "CPUEfctv" in counts:  # since Slurm 22.05; it also leaves out a CpuSpecList
        share = counts["CPUEfctv"] / counts["CPUTot"]
        return round(counts["Sockets"] * counts["CoresPerSocket"] * share)
    return counts["Sockets"] * counts["CoresPerSocket"] - counts.get("CoreSpecCount", 0)


def memory_for_jobs(node: str) -> int:
    """Return what `--mem=0` gets on a node that scontrol describes: all but its reserve."""
    mebibytes = _counts(node)
    return (mebibytes["RealMemory"] - mebibytes.get("MemSpecLimit", 0)) << 20


def _counts(node: str) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r" (\w+)=(\d+)(?!\S)", node)}
