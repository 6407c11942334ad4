"""Grid Engine."""

import re
from typing import ClassVar
from xml.etree import ElementTree

from mrbench.cluster import virtual_memory
from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import (
    JobState,
    Listing,
    Request,
    Scheduler,
    job_options,
    memory_of,
    user,
)
from mrbench.cluster.site import Site


class SGE(Scheduler):
    name = "sge"
    unique_command = "qconf"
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
    job_id_pattern = r"^Your job (?P<job_id>\d+) "

    def header(self, site: Site, request: Request) -> str:
        # Grid Engine ignores the shebang. Each site has its own names for slots, memory and
        # exclusive use, and refuses any other, so they are asked for only where named.
        added = ["-S /bin/bash"]
        slots = 1
        if request.driver_only:
            added.append("-V")
        elif site.parallel_environment:
            slots = site.cores
            added.append(f"-pe {site.parallel_environment} {slots}")
        memory = memory_of(site, request)
        unused = virtual_memory.unused_on_node(site)
        if request.driver_only:
            unused = virtual_memory.UNUSED_BY_DRIVER
        if site.memory_resource:
            asked = memory + unused if site.memory_resource in virtual_memory.RESOURCES else memory
            added.append(f"-l {site.memory_resource}={asked // slots >> 20}M")
        if site.exclusive_resource and not request.driver_only:
            added.append(f"-l {site.exclusive_resource}=true")
        if not request.resumes:
            added.append("-r n")
        options = job_options(site, request, added)
        if request.driver_only:  # last, to outrank a limit that is meant for one slot of many
            for name in virtual_memory.limits(site).keys() - {site.memory_resource}:
                options["job_extra_directives"].append(f"-l {name}={memory + unused >> 20}M")
        options |= {"project": site.project, "resource_spec": site.resource_spec}
        return directives(dask_jobqueue.sge.SGEJob, options)

    def fitted(self, site: Site) -> Site:
        return virtual_memory.within_limit(site)

    def suggest(self, queue: str | None) -> dict[str, str]:
        # A job that does not ask for virtual memory gets the centre's default, or is refused.
        for line in self.call("qconf", "-sc").stdout.splitlines():
            match line.split():
                case [name, _, _, _, requestable, _, default, *_]:
                    is_imposed = requestable == "FORCED" or default not in ("0", "NONE")
                    if name in virtual_memory.RESOURCES and is_imposed:
                        return {"memory_resource": name}
        return {}

    def node_outages(self, site: Site) -> list[str | None]:
        document = self._qstat("-f", *(["-q", site.queue] if site.queue else []))
        by_host: dict[str, list[str]] = {}
        for instance in [] if document is None else document.iter("Queue-List"):
            host = instance.findtext("name", "").partition("@")[2]
            by_host.setdefault(host, []).append(instance.findtext("state", ""))
        # Disabled, unreachable or in error, in each of its queues.
        return [
            f"in state {states[0]}" if all(re.search("[duE]", each) for each in states) else None
            for states in by_host.values()
        ]

    def _listing(self, where: tuple[str, ...], ids: list[str]) -> Listing:
        document = self._qstat()
        if document is None:
            return None
        entries = document.iter("job_list")
        return {each.findtext("JB_job_number", ""): _state(each) for each in entries}

    def _qstat(self, *options: str) -> ElementTree.Element | None:
        reply = self.call("qstat", "-xml", "-u", user(), *options)
        text = re.search(r"(?s)<job_info\b.*</job_info>", reply.stdout)  # without any banner
        if reply.returncode or not text:
            return None
        try:
            return ElementTree.fromstring(text[0])
        except ElementTree.ParseError:
            return None


def _state(entry: ElementTree.Element) -> JobState:
    code = entry.findtext("state", "")
    name = entry.findtext("JB_name")
    if "E" in code:  # it would wait for ever
        number = entry.findtext("JB_job_number")
        return JobState("broken", f"{code} (an error: see `qstat -j {number}`)", name)
    if "d" in code:
        return JobState("ended", code, name)
    return JobState("running" if "r" in code else "waiting", code, name)
