"""Dask's dashboard, which has no port until someone asks for its link, and then needs a token."""

import secrets
from importlib import import_module
from typing import Any

import distributed
from distributed.comm.addressing import unparse_host_port
from distributed.http.utils import get_handlers
from tornado import httputil, routing, web

# Dask's default pages include a proxy that opens a WebSocket to any port. These only show things.
_PAGES = [
    "distributed.http.scheduler.info",
    "distributed.http.scheduler.json",
    "distributed.http.statics",
]
# Jupyter hides any parameter with "token" in its name from its log, and takes "token" for its own.
_PARAMETER = "dashboard_token"


class Scheduler(distributed.Scheduler):
    """A Dask scheduler without the HTTP server, which Dask starts even with no dashboard."""

    _dashboard_url: str | None = None

    def start_http_server(self, routes: Any, dashboard_address: Any, *_: Any, **__: Any) -> None:
        self._dashboard_address = dashboard_address

    def dashboard_url(self) -> str:
        """Start the dashboard unless it is up, and return its URL. Call this on the event loop."""
        if self._dashboard_url is None:
            dashboard = import_module("distributed.dashboard.scheduler")
            pages = get_handlers(self, _PAGES)
            token = secrets.token_hex(24)
            super().start_http_server(pages, self._dashboard_address)  # type: ignore[no-untyped-call]
            server: Any = self.http_server
            # The event loop has not run since the port opened, so no request has come before this.
            server.request_callback = _TokenGate(self.http_application, server.port, token)
            dashboard.connect(self.http_application, server, self)
            host = "127.0.0.1" if server.address in ("0.0.0.0", "::") else server.address
            address = unparse_host_port(host, server.port)
            scheme = "https" if server.ssl_options else "http"
            self._dashboard_url = f"{scheme}://{address}/status?{_PARAMETER}={token}"
        return self._dashboard_url


class _TokenGate(routing.Router):
    """A router that passes a request on, WebSockets too, only if its cookie holds the token."""

    def __init__(self, pages: web.Application, port: int, token: str) -> None:
        self._pages = pages
        self._token = token
        self._cookie = f"mrbench-dashboard-{port}"  # a browser shares cookies among a host's ports
        login = (".*", _Login, {"cookie": self._cookie, "token": token})
        # Tornado's own log would show each URL, token and all.
        self._login = web.Application([login], log_function=lambda handler: None)

    def find_handler(
        self, request: httputil.HTTPServerRequest, **options: Any
    ) -> httputil.HTTPMessageDelegate:
        cookie = request.cookies.get(self._cookie)
        is_admitted = cookie is not None and _is_same(cookie.value, self._token)
        if is_admitted and _PARAMETER not in request.query_arguments:
            return self._pages.find_handler(request, **options)
        return self._login.find_handler(request, **options)


class _Login(web.RequestHandler):
    """A handler that moves the link's token into a cookie, and refuses any other request."""

    def initialize(self, cookie: str, token: str) -> None:
        self._cookie = cookie
        self._token = token

    def prepare(self) -> None:
        if not _is_same(self.get_query_argument(_PARAMETER, ""), self._token):
            self.set_status(403)
            self.finish("This dashboard needs its token: open it from cluster.dashboard_link.\n")
            return
        # With no path, the cookie is for the link's folder, which a proxy may have moved.
        self.set_cookie(self._cookie, self._token, path="", httponly=True, samesite="Lax")
        self.redirect("./" + self.request.path.rpartition("/")[2])


def _is_same(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())
