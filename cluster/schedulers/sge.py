from collections.abc import Sequence
from typing import ClassVar
from xml.etree import ElementTree

from mrbench.cluster.jobqueue import SGEJob
from mrbench.cluster.schedulers.base import (
    GONE,
    JobState,
    Request,
    Scheduler,
    Ticket,
    clock,
    job,
    memory_of,
)
from mrbench.cluster.site import Site


class SGE(Scheduler):
    name = "sge"
    telltale = "qconf"
    submit_command = "qsub"
    cancel_command = "qdel"
    job_variable = "SGE_O_WORKDIR"
    keys: ClassVar = {
        "project",
        "resource_spec",
        "parallel_environment",
        "memory_resource",
        "exclusive_resource",
    }
    job_id = r"^Your job (?P<job_id>\d+) "

    def header(self, site: Site, request: Request) -> str:
        # Grid Engine ignores the shebang. Each site has its own names for slots, memory and
        # exclusive use, and refuses any other, so they are asked for only where named.
        added, slots = ["-S /bin/bash", *["-V"] * request.driver_only], 1
        if site.parallel_environment and not request.driver_only:
            added.append(f"-pe {site.parallel_environment} {(slots := site.cores)}")
        if site.memory_resource:
            added.append(f"-l {site.memory_resource}={memory_of(site, request) // slots >> 20}M")
        if site.exclusive_resource and not request.driver_only:
            added.append(f"-l {site.exclusive_resource}=true")
        sge = job(
            SGEJob,
            site,
            request,
            added=added,
            queue=site.queue,
            project=site.project,
            resource_spec=site.resource_spec,
            walltime=clock(request.walltime),
        )
        return str(sge.job_header)

    def states(self, tickets: Sequence[Ticket]) -> list[JobState | None]:
        reply = self.call("qstat", "-xml")
        try:
            listing = ElementTree.fromstring(reply.stdout)
        except ElementTree.ParseError:
            return [None] * len(tickets)
        if reply.returncode or listing.tag != "job_info":
            return [None] * len(tickets)
        found = {each.findtext("JB_job_number"): _state(each) for each in listing.iter("job_list")}
        return [found.get(ticket.id, GONE) for ticket in tickets]


def _state(entry: ElementTree.Element) -> JobState:
    code, name = entry.findtext("state", ""), entry.findtext("JB_name")
    if "E" in code:  # it would wait for ever
        number = entry.findtext("JB_job_number")
        return JobState("broken", f"{code} (an error: see `qstat -j {number}`)", name)
    return JobState("ended" if "d" in code else "running" if "r" in code else "waiting", code, name)
