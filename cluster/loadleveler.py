"""LoadLeveler for dask-jobqueue, which has no class for it. Usable without the rest of mrbench.

cluster = LoadLevelerCluster(cores=16, memory="56GiB", queue="large", interface="ib0")
cluster.scale(jobs=4)
"""

import socket
from pathlib import Path
from typing import Any

import dask
from distributed import Security
from distributed.core import Status

from mrbench.cluster.jobqueue import Job, JobQueueCluster
from mrbench.engines.dask.cluster import dashboard
from mrbench.engines.dask.cluster.worker import HTTP_ADDRESS, WITHOUT_HTTP
from mrbench.engines.dask.private.cluster_dashboard import Scheduler
from mrbench.engines.dask.private.cluster_tls import PRELOAD, RetryingSecurity


class LoadLevelerJob(Job):  # type: ignore[misc]
    """One whole node. `queue` is LoadLeveler's class; extra directives read `keyword = value`."""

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
        configured = dask.config.get(f"jobqueue.{self.config_name}")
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
        lines = [line for line in ours if not any(s in line for s in self.job_directives_skip)]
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


class LoadLevelerCluster(JobQueueCluster):  # type: ignore[misc]
    """Takes the options of dask-jobqueue's clusters, and `group`.

    Unlike those, it uses TLS unless given `security=None`, and has no HTTP port until
    `dashboard_link` is read.
    """

    job_cls = LoadLevelerJob

    def __init__(
        self,
        *arguments: Any,
        security: Any = True,
        scheduler_options: dict[str, Any] | None = None,
        worker_extra_args: list[str] | None = None,
        **options: Any,
    ) -> None:
        configured = dask.config.get("jobqueue.loadleveler")
        listening: dict[str, Any] = {"dashboard_address": HTTP_ADDRESS}
        listening |= scheduler_options or dask.config.get("scheduler-options", {}, configured)
        if not (options.get("interface") or configured["interface"] or "interface" in listening):
            listening.setdefault("host", socket.gethostname())
        extra = worker_extra_args or dask.config.get("worker-extra-args", [], configured)
        if options.setdefault("scheduler_cls", Scheduler) is Scheduler:
            listening["dashboard"] = False
        if security is True:
            security = RetryingSecurity.temporary()
        elif type(security) is Security:  # a copy would lose what a subclass adds
            security = RetryingSecurity.copy_of(security)
        super().__init__(
            *arguments,
            security=security or None,
            scheduler_options=listening,
            worker_extra_args=[*WITHOUT_HTTP, *PRELOAD, *extra],
            **options,
        )

    @property
    def dashboard_link(self) -> str:
        """Start Dask's dashboard, and give a link that holds its token. Empty without Bokeh."""
        if not isinstance(self.scheduler, Scheduler):
            return str(super().dashboard_link)
        if self.status != Status.running or not dashboard.is_installed():
            return ""

        async def on_the_event_loop() -> str:
            return str(self.scheduler.dashboard_url())

        url = self.scheduler.dashboard_url() if self.asynchronous else self.sync(on_the_event_loop)
        return dashboard.for_the_browser(url)
