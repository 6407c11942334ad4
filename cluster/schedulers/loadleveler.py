"""IBM LoadLeveler, for which dask-jobqueue has no job class."""

import re
from pathlib import Path
from typing import Any, ClassVar

from mrbench.cluster.jobqueue import DEFAULTS, Job, Status, add_defaults, directives, user_settings
from mrbench.cluster.schedulers.base import JobState, Listing, Request, Scheduler, job_options, user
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


add_defaults("loadleveler", DEFAULTS["slurm"] | {"group": None, "shared-temp-directory": "~"})


class LoadLevelerJob(Job):  # type: ignore[misc]
    """A job of one whole node. `queue` is its class; extra directives read `keyword = value`."""

    submit_command = "llsubmit"
    cancel_command = "llcancel"
    config_name = "loadleveler"
    # Host names hold digits too, so the first number in the reply is not the job's.
    job_id_regexp = r'The job "(?P<job_id>[^"]+)"'

    def __init__(
        self,
        scheduler: str | None = None,
        name: str | None = None,
        queue: str | None = None,
        account: str | None = None,
        group: str | None = None,
        walltime: str | None = None,
        config_name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(scheduler=scheduler, name=name, config_name=config_name, **options)
        configured = user_settings(self.config_name)
        log = self.log_directory and Path(self.log_directory, f"{self.job_name}.$(jobid)")
        memory = self.worker_memory >> 20  # its units are powers of 1024
        keywords = {
            "job_name": self.job_name,
            "shell": "/bin/bash",
            "job_type": "parallel",
            "node": 1,
            "tasks_per_node": 1,
            "resources": f"ConsumableCpus({self.worker_cores}) ConsumableMemory({memory}mb)",
            "node_usage": "not_shared",
            "class": queue or configured.get("queue"),
            "account_no": account or configured.get("account"),
            "group": group or configured.get("group"),
            "wall_clock_limit": walltime or configured.get("walltime"),
            "output": log and f"{log}.out",
            "error": log and f"{log}.err",
            "environment": "COPY_ALL",
            "restart": "no",
            "notification": "never",
        }
        ours = [f"# @ {keyword} = {value}" for keyword, value in keywords.items() if value]
        skipped = self.job_directives_skip
        lines = [line for line in ours if not any(part in line for part in skipped)]
        lines += [f"# @ {directive}" for directive in self.job_extra_directives]
        for line in lines:
            if "\n" in line or line.endswith("\\") or line[3:].strip().lower() == "queue":
                raise ValueError(f"{line!r} would change the rest of the job file")
        # `queue` ends the job step, so it comes last. It does not name a queue.
        self.job_header = "\n".join([*lines, "# @ queue"])

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self.status = Status.closed  # the cluster asserts this, and dask-jobqueue omits it


class LoadLeveler(Scheduler):
    name = "loadleveler"
    unique_command = submit_command = LoadLevelerJob.submit_command
    cancel_command = LoadLevelerJob.cancel_command
    launcher = "llspawn.stdio"
    job_variable = "LOADL_STEP_ID"
    keys: ClassVar = {"account", "group", "one_job"}
    job_id_pattern = LoadLevelerJob.job_id_regexp

    def header(self, site: Site, request: Request) -> str:
        options = job_options(site, request, skipped=["node_usage"] if request.driver_only else [])
        options |= {"account": site.account, "group": site.group}
        try:
            header = directives(LoadLevelerJob, options)
        except ValueError as error:
            raise UsageError(f"in job_extra_directives, {error}") from None
        if request.nodes == 1:
            return header
        # Only in a job of this type does llspawn.stdio start tasks.
        header = header.replace("job_type = parallel", "job_type = MPICH")
        return re.sub(r"(?m)^# @ node = 1$", f"# @ node = {request.nodes}", header)

    def _spans_nodes(self, site: Site) -> bool:
        lines = self.header(site, Request(site.job_name, 60)).splitlines()
        extra = "\n".join(site.job_extra_directives)
        shapes_the_job = re.search(r"(?im)^\s*(job_type|node|total_tasks|blocking)\s*=", extra)
        return {"# @ job_type = parallel", "# @ node = 1"} <= set(lines) and not shapes_the_job

    def key(self, id: str) -> str:
        # Its commands differ in whether they give the host's domain.
        return f"{id.partition('.')[0]}.{id.rpartition('.')[2]}"

    def _listing(self, where: tuple[str, ...], ids: list[str]) -> Listing:
        selection = ["-j", *ids] if ids else ["-u", user()]
        reply = self.call("llq", *selection, "-r", "%id", "%st", "%jn")
        rows = re.findall(r"^(\S+)\.\d+!(\w+)!(.*)", reply.stdout, re.MULTILINE)
        # Its exit status for a finished job differs between versions.
        if not rows and "no job status to report" not in reply.stdout + reply.stderr:
            return None
        return {id: _state(code, name.strip()) for id, code, name in rows}


def _state(code: str, name: str) -> JobState:
    text = f"{code} ({_MEANINGS[code]})" if code in _MEANINGS else code
    if code in _ENDED:
        return JobState("ended", text, name)
    return JobState("running" if code == "R" else "waiting", text, name)
