import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from mrbench.cluster import keys
from mrbench.engines.dask.cluster.scheduler_main import tls_security


def connected(security):
    listening = security.get_listen_args("scheduler")["ssl_context"]
    calling = security.get_connection_args("client")["ssl_context"]
    ends = socket.socketpair()
    for end in ends:
        end.setblocking(False)
    server = listening.wrap_socket(ends[0], server_side=True, do_handshake_on_connect=False)
    client = calling.wrap_socket(ends[1], do_handshake_on_connect=False)
    for end in [client, server] * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return server, client


def test_a_broken_connection_does_not_break_another(tmp_path):
    """The fault needs a recent OpenSSL, so .ci/run also runs this in the conda environment."""
    keys.write(tmp_path)
    security = tls_security(tmp_path)
    (healthy, peer), (broken, gone) = connected(security), connected(security)
    gone.close()
    with pytest.raises(OSError):
        broken.send(b"lost")
    with pytest.raises(ssl.SSLWantReadError):
        healthy.recv(4)
    peer.send(b"fine")
    assert healthy.recv(4) == b"fine"
    assert ssl.SSLContext.sslsocket_class is ssl.SSLSocket  # the fix is for these contexts alone


def test_a_node_with_a_slow_clock_accepts_the_certificate(tmp_path):
    keys.write(tmp_path)
    certificate = x509.load_pem_x509_certificate((tmp_path / keys.CERTIFICATE).read_bytes())
    assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(hours=12)
