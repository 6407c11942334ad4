from typing import ClassVar

from mrbench.cluster.loadleveler import LoadLevelerJob
from mrbench.cluster.schedulers.base import GONE, JobState, Request, Scheduler, Ticket, clock, job
from mrbench.cluster.site import Site
from mrbench.errors import UsageError

_ENDED = {"CP", "C", "CA", "RM", "RP", "X", "TX", "NR"}
_MEANINGS = {
    "I": "idle",
    "NQ": "not queued: a limit on your jobs may be reached",
    "D": "deferred",
    "H": "held",
    "S": "held by the system",
    "R": "running",
    "C": "completed",
    "RM": "removed",
    "X": "rejected",
}


class LoadLeveler(Scheduler):
    name = "loadleveler"
    telltale = submit_command = LoadLevelerJob.submit_command
    cancel_command = LoadLevelerJob.cancel_command
    job_variable = "LOADL_STEP_ID"
    keys: ClassVar = {"account", "group"}
    job_id = LoadLevelerJob.job_id_regexp

    def header(self, site: Site, request: Request) -> str:
        try:
            step = job(
                LoadLevelerJob,
                site,
                request,
                skipped=["node_usage"] * request.driver_only,
                queue=site.queue,
                account=site.account,
                group=site.group,
                walltime=clock(request.walltime),
            )
        except ValueError as error:
            raise UsageError(f"in job_extra_directives, {error}") from None
        return str(step.job_header)

    def state(self, ticket: Ticket) -> JobState | None:
        reply = self.call("llq", "-j", ticket.id, "-r", "%id", "%st")
        # Its exit status for a finished job differs between versions.
        if "no job status to report" in reply.stdout + reply.stderr:
            return GONE
        rows = [line.split("!") for line in reply.stdout.splitlines() if "!" in line]
        if not rows:
            return None
        code = rows[0][1].strip()
        words = f"{code} ({_MEANINGS[code]})" if code in _MEANINGS else code
        return JobState(
            "running" if code == "R" else "ended" if code in _ENDED else "waiting", words
        )
