"""Importing this keeps one broken TLS connection from taking healthy ones with it.

With a recent OpenSSL, such as conda's, a write to a closed peer leaves its error queued on the
thread. Python then raises it from the next call that would block, on any socket
(https://github.com/python/cpython/issues/148594). Dask has all its sockets on one thread.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _retried(operation: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return operation(*arguments, **options)
        except OSError as error:
            if not (isinstance(error, ConnectionError) or getattr(error, "library", "") == "SYS"):
                raise
        _clear_queue()
        return operation(*arguments, **options)  # one that really is broken fails again

    return call


def _clear_queue() -> None:
    """Python has no call for this, but does it on the way out of this failure."""
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none at all")


class _Socket(ssl.SSLSocket):
    read = _retried(ssl.SSLSocket.read)
    send = _retried(ssl.SSLSocket.send)
    do_handshake = _retried(ssl.SSLSocket.do_handshake)


ssl.SSLContext.sslsocket_class = _Socket
