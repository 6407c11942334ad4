import subprocess
from pathlib import Path
from typing import ClassVar

from mrbench.cluster.jobqueue import LSFJob
from mrbench.cluster.schedulers.base import GONE, JobState, Request, Scheduler, Ticket, clock, job
from mrbench.cluster.site import Site


class LSF(Scheduler):
    name = "lsf"
    telltale = submit_command = "bsub"
    cancel_command = "bkill"
    job_variable = "LSB_JOBID"
    keys: ClassVar = {"project", "ncpus", "mem", "lsf_units", "use_stdin"}
    job_id = r"^Job <(?P<job_id>\d+)> is submitted"
    walltime_units: ClassVar = [(60,), (3600, 60)]

    def header(self, site: Site, request: Request) -> str:
        lsf = job(
            LSFJob,
            site,
            request,
            added=[] if request.driver_only else ["-x"],
            queue=site.queue,
            project=site.project,
            ncpus=None if request.driver_only else site.ncpus,
            mem=None if request.driver_only else site.mem,
            lsf_units=site.lsf_units,
            walltime=clock(request.walltime + 59)[:-3],  # hours and minutes
        )
        return str(lsf.job_header)

    def state(self, ticket: Ticket) -> JobState | None:
        reply = self.call("bjobs", "-noheader", "-o", "stat job_name delimiter='|'", ticket.id)
        if "is not found" in reply.stdout + reply.stderr:
            return GONE
        code, found, name = reply.stdout.strip().partition("|")
        if not found:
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
