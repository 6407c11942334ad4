"""What other users of a machine can get from a cluster's ports."""

import logging
import re
import socket
import ssl
from importlib.util import find_spec
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import Client, Security
from distributed.comm import get_address_host_port

import mrbench
from mrbench.engines.dask.cluster.base import address_of
from mrbench.engines.dask.cluster.local import local_cluster
from tests.processes import answers_http, listening, ports_of, scheduler_of, status_of
from tests.testbeds.browser import look

pytestmark = pytest.mark.slow

WEBSOCKET = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}


def websocket_status(port, path, **headers):
    lines = [f"GET {path} HTTP/1.1", f"Host: 127.0.0.1:{port}"]
    lines += [f"{name}: {value}" for name, value in (WEBSOCKET | headers).items()]
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        return int(connection.recv(100).split()[1])


def test_every_port_is_on_loopback_and_needs_the_runs_key(tmp_path):
    before = listening([psutil.Process()])
    with local_cluster(1, tmp_path / "log") as cluster:
        client, scheduler = cluster.client, address_of(cluster.client)
        found, named = ports_of(client)
        found |= listening([psutil.Process(), scheduler_of(client)]) - before
        assert found == named | {get_address_host_port(scheduler)}
        assert [host for host, _ in found] == ["127.0.0.1"] * 3
        assert not any(map(answers_http, found))

        stranger = Security.temporary()
        stranger.tls_ca_file = client.security.tls_ca_file
        for host, port in found:
            address = f"tls://{host}:{port}"
            with pytest.raises((OSError, ssl.SSLError), match=r"(?i)unknown.ca|reset|closed"):
                Client(address, security=stranger, timeout=0.5, set_as_default=False)

        client.restart()  # as after a worker's death
        found, named = ports_of(client)
        assert found == named


def test_the_dashboard_needs_its_token_and_relays_nothing(small, tmp_path, monkeypatch):
    assert find_spec("jupyter_server_proxy"), "with this, Dask's own pages include a relay"
    monkeypatch.chdir(tmp_path)

    def log_requests():
        logging.getLogger("tornado").setLevel(logging.INFO)
        logging.getLogger("tornado").handlers = [logging.FileHandler(tmp_path / "requests")]

    with mrbench.open_cluster(nodes=1, progress=False) as cluster:
        with cluster.part(1) as part:
            part.client.run_on_scheduler(log_requests)
            ours = [psutil.Process(), scheduler_of(part.client)]
        before = listening(ours)
        link = cluster.dashboard_link
        port, token = urlsplit(link).port, link.rpartition("=")[2]
        assert listening(ours) - before == {("127.0.0.1", port)}
        assert (status_of(link), cluster.dashboard_link) == (200, link)

        origin, name = f"http://127.0.0.1:{port}", f"mrbench-dashboard-{port}"
        cookie = f"{name}={token}"
        for path in ["/status", "/info/main/logs.html", "/json/counts.json"]:
            assert status_of(origin + path, Cookie=cookie) == 200
            assert status_of(origin + path) == 403
            assert status_of(origin + path, Cookie=f"{name}=other") == 403
            assert status_of(f"{origin}{path}?dashboard_token=%C3%A9") == 403
        assert websocket_status(port, "/eventstream", Cookie=cookie) == 101
        assert websocket_status(port, "/eventstream") == 403
        assert websocket_status(port, "/status/ws") == 403
        relay = f"/proxy/{port}/127.0.0.1/eventstream"
        assert websocket_status(port, relay, Cookie=cookie) == 404

        mrbench.run(cluster=cluster, data=small.folder, queries=6, repeat=1, progress=False)
        commands = [each.cmdline() for each in psutil.Process().children(recursive=True)]
    assert not ours[1].is_running()
    assert "/json/counts.json" in (tmp_path / "requests").read_text()
    assert token not in str(commands)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if token.encode() in path.read_bytes()] == []


def test_the_dashboard_opens_in_a_browser_from_its_link_alone(tmp_path):
    seen = look("dashboard", cwd=tmp_path)
    assert seen["without the token"] == 403
    assert re.fullmatch(r"http://127.0.0.1:\d+/status", seen["address"])
    assert "tls://127.0.0.1" in seen["workers"]
