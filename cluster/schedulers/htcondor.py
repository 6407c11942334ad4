"""HTCondor."""

import re
from dataclasses import replace
from typing import ClassVar

from mrbench.cluster.jobqueue import htcondor_commands
from mrbench.cluster.schedulers.base import JobState, Listing, Request, Scheduler, job_options, user
from mrbench.cluster.site import Site

_STATES = {
    "1": JobState("waiting", "idle"),
    "2": JobState("running", "running"),
    "3": JobState("ended", "removed"),
    "4": JobState("ended", "completed"),
    "5": JobState("broken", "held: see `condor_q -hold`"),
    "6": JobState("ending", "transferring output"),
    "7": JobState("waiting", "suspended"),
}


class HTCondor(Scheduler):
    name = "htcondor"
    unique_command = submit_command = "condor_submit"
    cancel_command = "condor_rm"
    detection_order = 2  # it is often installed beside a cluster's main system
    directives_are_mapping = True
    job_variable = "_CONDOR_JOB_AD"
    keys: ClassVar = {"disk", "submit_command_extra", "cancel_command_extra"}
    job_id_pattern = r"submitted to cluster (?P<job_id>\d+)\."

    def header(self, site: Site, request: Request) -> str:
        options = job_options(site, request)
        del options["queue"], options["walltime"]
        options |= {"disk": site.disk, "job_extra_directives": {}, "job_directives_skip": []}
        commands = htcondor_commands(options)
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
        """Return a submit description, in which the commands can only be bash's arguments."""
        lines = "\n".join(commands).split("\n")
        words = ["-c", r'eval "$(printf "%s\n" "$@")"', "mrbench", *lines]
        quoted = ("'" + word.replace("'", "''").replace('"', '""') + "'" for word in words)
        arguments = " ".join(quoted).replace("$", "$(DOLLAR)")
        ending = ["Executable = /bin/bash", f'Arguments = "{arguments}"', "Queue", ""]
        return "\n".join([self.header(site, request), "", *ending])

    def _listing(self, where: tuple[str, ...], ids: list[str]) -> Listing:
        fields = ["-af", "ClusterId", "JobStatus", "JobBatchName"]
        reply = self.call("condor_q", *where, *(ids or [user()]), *fields)
        if reply.returncode:
            return None
        rows = re.findall(r"^(\d+) ([1-7]) (.*)", reply.stdout, re.MULTILINE)
        return {id: replace(_STATES[code], name=name) for id, code, name in rows}
