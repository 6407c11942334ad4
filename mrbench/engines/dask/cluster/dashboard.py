"""The link to Dask's dashboard, as the user's browser can open it."""

import os
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import urlsplit

from distributed import Client

from mrbench.errors import UsageError


def is_installed() -> bool:
    """Return whether Bokeh, which draws the dashboard, is installed."""
    return find_spec("bokeh") is not None


def link(client: Client) -> str:
    """Start the dashboard of the client's scheduler, and return the link to it."""
    if not is_installed():
        raise UsageError("the dashboard needs Bokeh: pip install 'mrbench[notebook]'")
    url = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.dashboard_url())
    return for_the_browser(url)


def for_the_browser(url: str) -> str:
    """Return a URL on loopback as Jupyter's proxy serves it, since the browser may be elsewhere."""
    parts = urlsplit(url)
    base = _jupyter_base_path()
    if base and parts.hostname == "127.0.0.1":
        return f"{base}proxy/{parts.port}{parts.path}?{parts.query}"
    return url


def _jupyter_base_path() -> str | None:
    """Return the path under which this kernel's Jupyter server is served, if there is one."""
    if prefix := os.environ.get("JUPYTERHUB_SERVICE_PREFIX"):
        return prefix
    if "JPY_SESSION_NAME" not in os.environ:
        return None
    servers = []
    if find_spec("jupyter_server"):  # a kernel may run in another environment than its server
        servers = import_module("jupyter_server.serverapp").list_running_servers()
    ours = (each for each in servers if str(each["pid"]) == os.environ.get("JPY_PARENT_PID"))
    return next((str(each["base_url"]) for each in ours), "/")
