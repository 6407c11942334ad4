"""A proxy in front of the testbed's S3 server, which spoils some replies and logs all requests."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


@contextmanager
def proxy(endpoint):
    """Gives its `endpoint`, the `requests` so far, and the `faults` for the next reads of objects.

    A fault is `throttle`, `cut` for a reply that breaks off, or `shift` for one of other bytes.
    """
    state = SimpleNamespace(faults=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # or an upload waits a second for leave to begin

        def do_GET(self):
            state.requests.append(self.path)
            fault = state.faults.pop(0) if state.faults and "Range" in self.headers else None
            server = HTTPConnection(urlsplit(endpoint).netloc)
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.request(self.command, self.path, sent or None, dict(self.headers))
            reply = server.getresponse()
            status, body = (503, SLOW_DOWN) if fault == "throttle" else (reply.status, reply.read())
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("Connection", "close")
            if fault == "shift":
                body = body[::-1]
                self.send_header("Content-Range", f"bytes 7-{len(body) + 6}/99999999")
            elif reply.getheader("Content-Range"):
                self.send_header("Content-Range", reply.getheader("Content-Range"))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
            server.close()

        do_PUT = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield state
        finally:
            server.shutdown()
