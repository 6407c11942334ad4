"""Has the scheduler of another's cluster end the workers' children if the driver is killed.

Those workers outlive the driver. A child that stayed would take cores from the next run, and give
it the reply to an earlier question.
"""

from distributed import Scheduler, SchedulerPlugin
from distributed.protocol.pickle import dumps

from mrbench import children
from mrbench.engines.dask.private.cluster_workers import in_thread


class _EndChildren(SchedulerPlugin):
    """A plugin that acts once, when a client leaves."""

    def __init__(self, client: str) -> None:
        self._client = client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client:
            stop_watching(client, scheduler)
            call = {"op": "run", "function": dumps(in_thread), "args": dumps((children.end_all,))}
            scheduler.loop.add_callback(scheduler.broadcast, msg=call, on_error="ignore")


def watch(client: str, dask_scheduler: Scheduler) -> None:
    """End the workers' children once the client with that id has left."""
    dask_scheduler.add_plugin(_EndChildren(client), name=_name(client), idempotent=True)


def stop_watching(client: str, dask_scheduler: Scheduler) -> None:
    dask_scheduler.plugins.pop(_name(client), None)


def _name(client: str) -> str:
    return f"mrbench-children-{client}"
