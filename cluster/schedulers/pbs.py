"""PBS Professional, OpenPBS and Torque."""

import re
from typing import ClassVar

from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import JobState, Listing, Request, Scheduler, job_options, user
from mrbench.cluster.site import Site

_NOT_LISTED = "Unknown Job Id|Job has finished"


class PBS(Scheduler):
    name = "pbs"
    unique_command = "pbsnodes"
    submit_command = "qsub"
    cancel_command = "qdel"
    job_variable = "PBS_JOBID"
    keys: ClassVar = {"account", "resource_spec"}
    # Only with its server: a bare number may be a banner's, so that job is found by its name.
    job_id_pattern = r"^(?:Request )?(?P<job_id>\d+\.[A-Za-z][\w.-]*)(?: submitted to .*|\s*)$"
    dropped_variables = ("PBS_DPREFIX",)  # with it, qsub would read none of our directives
    delivers_logs_late = True

    def header(self, site: Site, request: Request) -> str:
        resources = site.resource_spec
        if resources and request.driver_only:  # one core, in Torque's terms or by default in Pro's
            resources = "nodes=1:ppn=1" if "nodes=" in resources else None
        added = ["-V"] if request.driver_only else ["-l place=excl"]
        if not request.resumes:
            added.append("-r n")
        options = job_options(site, request, added)
        options |= {"account": site.account, "resource_spec": resources}
        return directives(dask_jobqueue.pbs.PBSJob, options)

    def node_outages(self, site: Site) -> list[str | None]:
        states = re.findall(r"^ +state = (\S+)", self.call("pbsnodes", "-a").stdout, re.MULTILINE)
        return [each if re.search("down|offline|unknown", each) else None for each in states]

    def key(self, id: str) -> str:
        return id.partition(".")[0]  # its commands differ in how much of the server they name

    def find(self, name: str, where: tuple[str, ...]) -> Listing:
        # qstat lists a user's jobs only in a table, which cuts their ids and names short.
        reply = self.call("qselect", "-u", user(), "-N", name)
        if reply.returncode:
            return None
        ids = re.findall(r"^\d+(?:\.[\w.-]+)?$", reply.stdout, re.MULTILINE)
        # qstat must confirm each, since a banner may have a line with a number.
        listing = self._listing(where, ids) if ids else {}
        return listing and {id: state for id, state in listing.items() if state.name == name}

    def _listing(self, where: tuple[str, ...], ids: list[str]) -> Listing:
        reply = self.call("qstat", "-f", *ids)
        said = f"{reply.stdout}\n{reply.stderr}"  # a caching qstat has its errors on stdout
        unwrapped = reply.stdout.replace("\n\t", "")
        records = re.findall(r"^Job Id: *(\S+)((?:\n+ .*)*)", unwrapped, re.MULTILINE)
        # It may have lost its server halfway.
        if reply.returncode and len(records) + len(re.findall(_NOT_LISTED, said)) < len(ids):
            return None
        finished = re.findall(r"(\d\S*) Job has finished", said)
        listing = dict.fromkeys(finished, JobState("ended", "finished"))
        return listing | {id: _state(record) for id, record in records}


def _state(record: str) -> JobState:
    fields = dict(re.findall(r"^ +(\w+) = (.*)", record, re.MULTILINE))
    code, name = fields.get("job_state", "?"), fields.get("Job_Name")
    text = f"{code} ({fields['comment']})" if "comment" in fields else code
    if code in ("C", "F", "X"):
        return JobState("ended", text, name)
    if code == "E":
        return JobState("ending", text, name)
    return JobState("running" if code == "R" else "waiting", text, name)
