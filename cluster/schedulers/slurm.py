import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from mrbench.cluster.jobqueue import SLURMJob
from mrbench.cluster.schedulers.base import (
    GONE,
    JobState,
    Queue,
    Request,
    Scheduler,
    Ticket,
    clock,
    job,
)
from mrbench.cluster.site import Site
from mrbench.errors import SiteError

# While a node boots or is suspended for another job, its start-up deadline must not run.
_WAITING = ("PENDING", "CONFIGURING", "SUSPENDED", "STOPPED", "REQUEUE", "RESV_DEL_HOLD")
# With these, the partition's limits may not be the job's.
_OTHER_LIMITS = r"-[Mpq]|--(clusters?|partition|qos|reservation)\b"


class Slurm(Scheduler):
    name = "slurm"
    telltale = submit_command = "sbatch"
    cancel_command = "scancel"
    job_variable = "SLURMD_NODENAME"
    keys: ClassVar = {"account", "job_cpu", "job_mem"}
    job_id = r"^Submitted batch job (?P<job_id>\d+)(?: on cluster (?P<cluster>\S+))?"
    tells_elapsed = True
    walltime_units: ClassVar = [(60,), (60, 1)]

    def header(self, site: Site, request: Request) -> str:
        # A job of several nodes outlives the loss of one, so that a spare can take its place.
        added = [f"--nodes={request.nodes}", "--ntasks-per-node=1", "--exclusive"]
        added += ["--no-kill"] * (request.nodes > 1)
        slurm = job(
            SLURMJob,
            site,
            request,
            added=added,
            skipped=["#SBATCH -n 1"],
            queue=site.queue,
            account=site.account,
            walltime=clock(request.walltime),
            job_cpu=site.job_cpu,
            job_mem=site.job_mem or f"{site.memory >> 20}M",  # rounded up, it may not fit a node
        )
        return str(slurm.job_header)

    def states(self, tickets: Sequence[Ticket]) -> list[JobState | None]:
        listings = {where: self._listing(where) for where in {each.where for each in tickets}}
        return [
            None if (listing := listings[each.where]) is None else listing.get(each.id, GONE)
            for each in tickets
        ]

    def _listing(self, where: tuple[str, ...]) -> dict[str, JobState] | None:
        options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
        reply = self.call("squeue", *where, *options, "--format=%i|%T|%r|%M|%j")
        if reply.returncode:
            return None
        found = {}
        for id, state, reason, used, name in re.findall(
            r"^(\d+)\|(.*?)\|(.*?)\|(.*?)\|(.*)", reply.stdout, re.M
        ):
            elapsed = self.seconds(used)
            words = state if reason == "None" else f"{state} ({reason})"
            if state.startswith(_WAITING):
                found[id] = JobState("waiting", words, name, elapsed)
            elif state == "RUNNING":
                found[id] = JobState("running", words, name, elapsed)
            else:
                found[id] = JobState("ended", words, name, elapsed)
        return found

    def queue(self, site: Site) -> Queue | None:
        if any(re.match(_OTHER_LIMITS, each) for each in site.job_extra_directives):
            return None
        rows = self._partition(site.queue, "%l|%D")
        if not rows:
            return None
        name, limit, _ = rows[0]
        return Queue(name, self.seconds(limit), sum(int(row[2]) for row in rows))

    def suggest(self) -> dict[str, str]:
        rows = self._partition(None, "%l|%X|%Y|%m")
        if not rows:
            return {}
        # The smallest node's, so that a job fits any. Cores, and not hardware threads.
        cores = min(int(row[2]) * int(row[3]) for row in rows)
        memory = min(int(row[4]) for row in rows)
        walltime = min(3600, self.seconds(rows[0][1]) or 3600)
        return {
            "queue": rows[0][0],
            "cores": str(cores),
            "memory": f"{memory}MiB",
            "walltime": f'"{clock(walltime)}"',
        }

    def seconds(self, limit: str) -> int | None:
        """A time as sinfo and squeue print it; None for "infinite" and the like."""
        if not re.fullmatch(r"[\d:-]+", limit):
            return None
        fields = reversed(re.split("[-:]", limit))
        return sum(int(n) * unit for n, unit in zip(fields, (1, 60, 3600, 86_400), strict=False))

    def _partition(self, name: str | None, fields: str) -> list[list[str]]:
        """sinfo's rows for a partition, or for the default one: its name, then the fields."""
        reply = self.call("sinfo", "--noheader", "--exact", f"--format=%P|{fields}")
        rows = [line.split("|") for line in reply.stdout.splitlines() if "|" in line]
        wanted = (row for row in rows if (row[0].rstrip("*") == name if name else "*" in row[0]))
        return [[row[0].rstrip("*"), *row[1:]] for row in wanted]

    def _submit(
        self, site: Site, request: Request, script: Path
    ) -> subprocess.CompletedProcess[str]:
        # Slurm reads the whole path of a log as a pattern, the folder that it starts in too.
        if "\\" in str(script):
            raise SiteError(f"Slurm cannot write logs to {script.parent}: it drops backslashes")
        pattern = f"{str(script.with_suffix('')).replace('%', '%%')}-%J"
        logs = [f"--output={pattern}.out", f"--error={pattern}.err"] * ("%" in str(script))
        # Here it outranks a `-N 1` that the site's directives have for dask-jobqueue's sake.
        nodes = [f"--nodes={request.nodes}"] * (request.nodes > 1)
        return self.call("sbatch", *nodes, *logs, script.name, cwd=script.parent)

    def _where(self, site: Site, reply: re.Match[str]) -> tuple[str, ...]:
        return (f"--clusters={reply['cluster']}",) if reply["cluster"] else ()

    def _environment(self) -> dict[str, str]:
        # Filters for the user's own listings would hide our jobs, and the variables of a job
        # that we run in would bind and size the jobs that we submit.
        dropped: tuple[str, ...] = ("SQUEUE_", "SINFO_", "SCANCEL_")
        dropped += ("SLURM_", "SLURMD_", "SRUN_") if "SLURM_JOB_ID" in os.environ else ()
        kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
        return {k: v for k, v in os.environ.items() if k in kept or not k.startswith(dropped)}
