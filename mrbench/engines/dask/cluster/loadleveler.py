"""A Dask cluster on LoadLeveler, which users import from `mrbench.cluster.loadleveler`."""

import socket
from typing import Any

import dask
from distributed import Security

from mrbench.cluster.jobqueue import JobQueueCluster, Status
from mrbench.cluster.schedulers.loadleveler import LoadLevelerJob
from mrbench.cluster.site import HTTP_ADDRESS
from mrbench.engines.dask.cluster import dashboard
from mrbench.engines.dask.cluster.worker import WITHOUT_HTTP
from mrbench.engines.dask.private.cluster_dashboard import Scheduler
from mrbench.engines.dask.private.cluster_tls import PRELOAD, RetryingSecurity


class LoadLevelerCluster(JobQueueCluster):  # type: ignore[misc]
    """A cluster that takes the options of dask-jobqueue's clusters, and `group`.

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
            security = Security.temporary()
        if type(security) is Security:  # a copy would lose what a subclass adds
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
        """Start Dask's dashboard, and return a link that holds its token. It needs Bokeh."""
        if not isinstance(self.scheduler, Scheduler):
            return str(super().dashboard_link)
        if self.status != Status.running or not dashboard.is_installed():
            return ""

        async def on_the_event_loop() -> str:
            return str(self.scheduler.dashboard_url())

        url = self.scheduler.dashboard_url() if self.asynchronous else self.sync(on_the_event_loop)
        return dashboard.for_the_browser(url)
