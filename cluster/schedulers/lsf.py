"""IBM Spectrum LSF."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import (
    JobState,
    Listing,
    Request,
    Scheduler,
    clock,
    job_options,
)
from mrbench.cluster.site import Site

_SLOTS = r"(?<= -n )\d+(?!\S)"


class LSF(Scheduler):
    name = "lsf"
    unique_command = submit_command = "bsub"
    cancel_command = "bkill"
    launcher = "blaunch"
    job_variable = "LSB_JOBID"
    keys: ClassVar = {"project", "ncpus", "mem", "lsf_units", "use_stdin", "one_job"}
    job_id_pattern = r"^Job <(?P<job_id>\d+)> is submitted"
    dropped_variables = ("BSUB_QUIET", "BSUB_CHK_RESREQ")  # no reply, and no submission
    delivers_logs_late = True
    walltime_units: ClassVar = [(60,), (3600, 60)]

    def header(self, site: Site, request: Request) -> str:
        # LSF takes one span, so the site's own goes before dask-jobqueue's.
        has_span = any("span[" in each for each in site.job_extra_directives)
        skipped = ["span[hosts=1]"] if has_span else []
        added = [] if request.driver_only else ["-x"]
        if not request.resumes:
            added.append("-rn")
        options = job_options(site, request, added, skipped)
        options["walltime"] = clock(request.walltime + 59)[:-3]  # in whole minutes, rounded up
        options |= {"project": site.project, "lsf_units": site.lsf_units}
        if not request.driver_only:
            options |= {"ncpus": site.ncpus, "mem": site.mem}
        header = directives(dask_jobqueue.lsf.LSFJob, options)
        return header if request.nodes == 1 else _widened(header, request.nodes)

    def _spans_nodes(self, site: Site) -> bool:
        header = self.header(site, Request(site.job_name, 60))
        counts = set(re.findall(_SLOTS, header))
        if len(counts) != 1 or "-nnodes" in header:
            return False
        spans = set(re.findall(r"span\[(.*?)\]", header))
        is_skipped = any("span" in part for part in site.job_directives_skip)
        return spans <= {"hosts=1", f"ptile={counts.pop()}"} and bool(spans or not is_skipped)

    def _risk_of_one_job(self, site: Site) -> str | None:
        # -M is not multiplied, since other centres apply it to each host or to each process.
        setting = _setting_that_sums_memory()
        if setting and "#BSUB -M" in self.header(site, Request(site.job_name, 60)):
            return f"with {setting}, all nodes of one job together would get one node's memory"
        return super()._risk_of_one_job(site)

    def node_outages(self, site: Site) -> list[str | None]:
        reply = self.call("bhosts", "-w", "-X")
        states = re.findall(r"^\S+ +(ok|closed\w*|un\w+) ", reply.stdout, re.MULTILINE)
        outages = ("unavail", "unreach", "closed_Adm", "closed_LIM")
        return [each if each in outages else None for each in states]

    def _listing(self, where: tuple[str, ...], ids: list[str]) -> Listing:
        fields = "jobid stat job_name delimiter='|'"
        reply = self.call("bjobs", "-noheader", "-o", fields, *(ids or ["-a"]))
        rows = re.findall(r"^(\d+)\|(\w+)\|(.*)", reply.stdout, re.MULTILINE)
        if not rows and not re.search("is not found|No .*job found", reply.stdout + reply.stderr):
            return None
        return {id: _state(code, name) for id, code, name in rows}

    def _submit(
        self, site: Site, request: Request, script: Path
    ) -> subprocess.CompletedProcess[str]:
        # Most sites' bsub reads directives only from its input.
        if site.use_stdin:
            return self.call("bsub", cwd=script.parent, input=script.read_text())
        return self.call("bsub", f"./{script.name}", cwd=script.parent)


def _setting_that_sums_memory() -> str | None:
    """Return the setting in lsf.conf, if any, that makes -M a limit on a whole job."""
    with suppress(OSError):
        text = Path(os.environ.get("LSF_ENVDIR", "/etc"), "lsf.conf").read_text(errors="replace")
        if found := re.search(r'(?m)^\s*(LSB_JOB_MEMLIMIT|LSB_MEMLIMIT_ENFORCE)="?[yY]', text):
            return found[1]
    return None


def _state(code: str, name: str) -> JobState:
    if code in ("DONE", "EXIT", "ZOMBI"):
        return JobState("ended", code, name)
    return JobState("running" if code == "RUN" else "waiting", code, name)


def _widened(header: str, nodes: int) -> str:
    """Return one node's directives as those of so many nodes, with as many slots on each."""
    slots = int(re.findall(_SLOTS, header)[0])
    if "span[" not in header:  # dask-jobqueue writes none for one slot
        header += '\n#BSUB -R "span[hosts=1]"'
    header = header.replace("span[hosts=1]", f"span[ptile={slots}]")
    return re.sub(_SLOTS, str(slots * nodes), header)
