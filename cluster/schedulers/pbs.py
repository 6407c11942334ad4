"""PBS Professional, OpenPBS and Torque."""

import re
from typing import ClassVar

from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import (
    GONE,
    JobHandle,
    JobState,
    Request,
    Scheduler,
    job_options,
)
from mrbench.cluster.site import Site


class PBS(Scheduler):
    name = "pbs"
    unique_command = "pbsnodes"
    submit_command = "qsub"
    cancel_command = "qdel"
    job_variable = "PBS_JOBID"
    keys: ClassVar = {"account", "resource_spec"}
    # With its server, since a bare number may be another server's job.
    job_id_pattern = r"^(?P<job_id>\d+(?:\.[\w.-]+)?)\s*\Z"

    def header(self, site: Site, request: Request) -> str:
        resources = site.resource_spec
        if resources and request.driver_only:  # one core, in Torque's terms or by default in Pro's
            resources = "nodes=1:ppn=1" if "nodes=" in resources else None
        added = ["-V"] if request.driver_only else ["-l place=excl"]
        options = job_options(site, request, added)
        options |= {"account": site.account, "resource_spec": resources}
        return directives(dask_jobqueue.pbs.PBSJob, options)

    def state(self, handle: JobHandle) -> JobState | None:
        reply = self.call("qstat", "-f", handle.id)
        if re.search("Unknown Job Id|Job has finished", reply.stderr):
            return GONE
        unwrapped = reply.stdout.replace("\n\t", "")
        fields = dict(re.findall(r"^ +(\w+) = (.*)", unwrapped, re.MULTILINE))
        code = fields.get("job_state")
        if code is None:
            return None
        text = f"{code} ({fields['comment']})" if "comment" in fields else code
        if code in ("C", "E", "F", "X"):
            return JobState("ended", text, fields.get("Job_Name"))
        return JobState("running" if code == "R" else "waiting", text, fields.get("Job_Name"))
