"""PBS Professional, OpenPBS and Torque."""

import re
from functools import partial
from typing import ClassVar

from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import JobState, Listing, Request, Scheduler, job_options, user
from mrbench.cluster.site import Site

_NOT_LISTED = "Unknown Job Id|Job has finished"

# The count in a request for one node: select=1:ncpus=16, select=ncpus=16, nodes=1:ppn=16
_ONE_NODE = r"\b(select|nodes)=(?:1(?=[:,#\s]|$)|(?=\w+=))(?![^,\s]*\+)"
_PACKED = r"place=\S*pack"


class PBS(Scheduler):
    name = "pbs"
    unique_command = "pbsnodes"
    submit_command = "qsub"
    cancel_command = "qdel"
    launcher = "pbsdsh"
    job_variable = "PBS_JOBID"
    keys: ClassVar = {"account", "resource_spec", "one_job"}
    # Only with its server: a bare number may be a banner's, so that job is found by its name.
    job_id_pattern = r"^(?:Request )?(?P<job_id>\d+\.[A-Za-z][\w.-]*)(?: submitted to .*|\s*)$"
    dropped_variables = ("PBS_DPREFIX",)  # with it, qsub would read none of our directives
    delivers_logs_late = True

    def header(self, site: Site, request: Request) -> str:
        # A job that resumes runs mrbench itself, which needs the submitter's environment.
        options = job_options(site, request, ["-V" if request.resumes else "-r n"])
        options |= {"account": site.account, "resource_spec": site.resource_spec}
        header = directives(dask_jobqueue.pbs.PBSJob, options)
        # Pro refuses place= beside Torque's form and beside job-wide ncpus=, and Torque has none.
        skipped = any(part in "-l place=excl" for part in site.job_directives_skip)
        if "select=" in header and not ("place=" in header or skipped or request.driver_only):
            header += "\n#PBS -l place=excl"
        # The site's own directives may hold its resources as well.
        change = _shrunk if request.driver_only else partial(_widened, nodes=request.nodes)
        return re.sub(r"(?<= -l).*", lambda resources: change(resources[0]), header)

    def _spans_nodes(self, site: Site) -> bool:
        header = self.header(site, Request(site.job_name, 60))
        return bool(re.search(_ONE_NODE, header, re.MULTILINE)) and not re.search(_PACKED, header)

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


def _widened(resources: str, nodes: int) -> str:
    """Return one node's resources as those of so many distinct nodes.

    >>> _widened(" select=1:ncpus=48:mem=190gb:model=rom,place=excl", 4)
    ' select=4:ncpus=48:mem=190gb:model=rom,place=scatter:excl'
    >>> _widened(" nodes=1:ppn=16:ib,mem=60gb", 4)
    ' nodes=4:ppn=16:ib,mem=240gb'
    """
    if nodes == 1:
        return resources
    resources = re.sub(r"\bselect=(?=\w+=)", "select=1:", resources)
    resources = re.sub(_ONE_NODE, rf"\1={nodes}", resources)
    resources = re.sub(r"\bplace=(?![^,\s]*(scatter|free))", "place=scatter:", resources)
    # Outside a select, memory is the whole job's.
    return re.sub(r"(?<=[ ,])(v?mem=)(\d+)", lambda m: f"{m[1]}{int(m[2]) * nodes}", resources)


def _shrunk(resources: str) -> str:
    """Return one node's resources with one core and little memory, and the rest as they are.

    >>> _shrunk(" ncpus=48,mem=190GB,jobfs=100GB")
    ' ncpus=1,mem=4gb,jobfs=100GB'
    """
    resources = re.sub(r"\b(ncpus|ppn|mpiprocs|ompthreads)=\d+", r"\1=1", resources)
    return re.sub(r"\bmem=\w+", "mem=4gb", resources)
