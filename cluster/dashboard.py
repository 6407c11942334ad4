"""Dask's dashboard, which is started only when someone asks for its link."""

import os
from importlib import import_module
from importlib.util import find_spec

from distributed import Client, Scheduler

from mrbench.errors import UsageError


def is_installed() -> bool:
    return find_spec("bokeh") is not None


def link(client: Client) -> str:
    """It listens on loopback, which a browser elsewhere reaches through jupyter-server-proxy."""
    if not is_installed():
        raise UsageError("the dashboard needs Bokeh: pip install 'mrbench[notebook]'")
    port, base = client.run_on_scheduler(_start), _jupyters_base()
    return f"{base}proxy/{port}/status" if base else f"http://127.0.0.1:{port}/status"


def _start(dask_scheduler: Scheduler) -> int:
    application, server = dask_scheduler.http_application, dask_scheduler.http_server
    if not application.applications:
        connect = import_module("distributed.dashboard.scheduler").connect
        connect(application, server, dask_scheduler, prefix="")
    return int(dask_scheduler.service_ports["dashboard"])


def _jupyters_base() -> str | None:
    """The path under which the Jupyter server of this kernel is served."""
    if prefix := os.environ.get("JUPYTERHUB_SERVICE_PREFIX"):
        return prefix
    if "JPY_SESSION_NAME" not in os.environ:
        return None
    servers = []
    if find_spec("jupyter_server"):  # a kernel may run in another environment than its server
        servers = import_module("jupyter_server.serverapp").list_running_servers()
    ours = (each for each in servers if str(each["pid"]) == os.environ.get("JPY_PARENT_PID"))
    return next((str(each["base_url"]) for each in ours), "/")
