import re
from typing import ClassVar

from mrbench.cluster.jobqueue import PBSJob
from mrbench.cluster.schedulers.base import GONE, JobState, Request, Scheduler, Ticket, clock, job
from mrbench.cluster.site import Site


class PBS(Scheduler):
    name = "pbs"
    telltale = "pbsnodes"
    submit_command = "qsub"
    cancel_command = "qdel"
    job_variable = "PBS_JOBID"
    keys: ClassVar = {"account", "resource_spec"}
    # With its server, since a bare number may be another server's job.
    job_id = r"^(?P<job_id>\d+(?:\.[\w.-]+)?)\s*\Z"

    def header(self, site: Site, request: Request) -> str:
        resources = site.resource_spec
        if resources and request.driver_only:  # one core, in Torque's terms or by default in Pro's
            resources = "nodes=1:ppn=1" if "nodes=" in resources else None
        pbs = job(
            PBSJob,
            site,
            request,
            added=["-V"] if request.driver_only else ["-l place=excl"],
            queue=site.queue,
            account=site.account,
            resource_spec=resources,
            walltime=clock(request.walltime),
        )
        return str(pbs.job_header)

    def state(self, ticket: Ticket) -> JobState | None:
        reply = self.call("qstat", "-f", ticket.id)
        if re.search("Unknown Job Id|Job has finished", reply.stderr):
            return GONE
        fields = dict(re.findall(r"^ +(\w+) = (.*)", reply.stdout.replace("\n\t", ""), re.M))
        if (code := fields.get("job_state")) is None:
            return None
        words = f"{code} ({fields['comment']})" if "comment" in fields else code
        if code in ("C", "E", "F", "X"):
            return JobState("ended", words, fields.get("Job_Name"))
        return JobState("running" if code == "R" else "waiting", words, fields.get("Job_Name"))
