"""IBM Spectrum LSF."""

import re
import subprocess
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


class LSF(Scheduler):
    name = "lsf"
    unique_command = submit_command = "bsub"
    cancel_command = "bkill"
    job_variable = "LSB_JOBID"
    keys: ClassVar = {"project", "ncpus", "mem", "lsf_units", "use_stdin"}
    job_id_pattern = r"^Job <(?P<job_id>\d+)> is submitted"
    dropped_variables = ("BSUB_QUIET", "BSUB_CHK_RESREQ")  # no reply, and no submission
    delivers_logs_late = True
    walltime_units: ClassVar = [(60,), (3600, 60)]

    def header(self, site: Site, request: Request) -> str:
        added = [] if request.driver_only else ["-x"]
        if not request.resumes:
            added.append("-rn")
        options = job_options(site, request, added)
        options["walltime"] = clock(request.walltime + 59)[:-3]  # in whole minutes, rounded up
        options |= {"project": site.project, "lsf_units": site.lsf_units}
        if not request.driver_only:
            options |= {"ncpus": site.ncpus, "mem": site.mem}
        return directives(dask_jobqueue.lsf.LSFJob, options)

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


def _state(code: str, name: str) -> JobState:
    if code in ("DONE", "EXIT", "ZOMBI"):
        return JobState("ended", code, name)
    return JobState("running" if code == "RUN" else "waiting", code, name)
