from dataclasses import replace
from typing import Any, ClassVar

from mrbench.cluster.jobqueue import HTCondorJob
from mrbench.cluster.schedulers.base import GONE, JobState, Request, Scheduler, Ticket, job
from mrbench.cluster.site import Site

_STATES = {
    "1": JobState("waiting", "idle"),
    "2": JobState("running", "running"),
    "3": JobState("ended", "removed"),
    "4": JobState("ended", "completed"),
    "5": JobState("broken", "held: see `condor_q -hold`"),
    "6": JobState("ended", "transferring output"),
    "7": JobState("waiting", "suspended"),
}


class HTCondor(Scheduler):
    name = "htcondor"
    telltale = submit_command = "condor_submit"
    cancel_command = "condor_rm"
    job_variable = "_CONDOR_JOB_AD"
    keys: ClassVar = {"disk", "submit_command_extra", "cancel_command_extra"}
    job_id = r"submitted to cluster (?P<job_id>\d+)\."

    def header(self, site: Site, request: Request) -> str:
        own: dict[str, Any] = {"job_extra_directives": {}, "job_directives_skip": []}
        commands = job(HTCondorJob, site, request, disk=site.disk, **own).job_header_dict
        # HTCondor has no walltime of its own.
        running_for = "time() - EnteredCurrentStatus"
        commands["periodic_remove"] = f"JobStatus == 2 && {running_for} > {request.walltime}"
        commands["getenv"] = request.driver_only
        kept = {
            key: value for key, value in commands.items() if key not in site.job_directives_skip
        }
        extra = dict(site.job_extra_directives)  # type: ignore[arg-type]
        return "\n".join(f"{key} = {value}" for key, value in (kept | extra).items())

    def script(self, site: Site, request: Request, commands: list[str]) -> str:
        """A submit description has no room for a script, so bash gets its lines as arguments."""
        lines = "\n".join(commands).split("\n")
        words = ["-c", r'eval "$(printf "%s\n" "$@")"', "mrbench", *lines]
        quoted = ("'" + word.replace("'", "''").replace('"', '""') + "'" for word in words)
        arguments = " ".join(quoted).replace("$", "$(DOLLAR)")
        ending = ["Executable = /bin/bash", f'Arguments = "{arguments}"', "Queue", ""]
        return "\n".join([self.header(site, request), "", *ending])

    def state(self, ticket: Ticket) -> JobState | None:
        reply = self.call("condor_q", *ticket.where, ticket.id, "-af", "JobStatus", "JobBatchName")
        if reply.returncode:
            return None
        if not reply.stdout.strip():
            return GONE
        code, _, name = reply.stdout.strip().partition(" ")
        return replace(_STATES[code], name=name) if code in _STATES else None
