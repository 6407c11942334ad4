"""IBM Spectrum LSF."""

import subprocess
from pathlib import Path
from typing import ClassVar

from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import (
    GONE,
    JobHandle,
    JobState,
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
    walltime_units: ClassVar = [(60,), (3600, 60)]

    def header(self, site: Site, request: Request) -> str:
        options = job_options(site, request, added=[] if request.driver_only else ["-x"])
        options["walltime"] = clock(request.walltime + 59)[:-3]  # in whole minutes, rounded up
        options |= {"project": site.project, "lsf_units": site.lsf_units}
        if not request.driver_only:
            options |= {"ncpus": site.ncpus, "mem": site.mem}
        return directives(dask_jobqueue.lsf.LSFJob, options)

    def state(self, handle: JobHandle) -> JobState | None:
        reply = self.call("bjobs", "-noheader", "-o", "stat job_name delimiter='|'", handle.id)
        if "is not found" in reply.stdout + reply.stderr:
            return GONE
        code, delimiter, name = reply.stdout.strip().partition("|")
        if not delimiter:
            return None
        if code in ("DONE", "EXIT", "ZOMBI"):
            return JobState("ended", code, name)
        return JobState("running" if code == "RUN" else "waiting", code, name)

    def _submit(
        self, site: Site, request: Request, script: Path
    ) -> subprocess.CompletedProcess[str]:
        # Most sites' bsub reads directives only from its input.
        if site.use_stdin:
            return self.call("bsub", cwd=script.parent, input=script.read_text())
        return self.call("bsub", f"./{script.name}", cwd=script.parent)
