"""Keeps one broken TLS connection of our clusters from taking healthy ones with it.

With a recent OpenSSL, such as conda's, a write to a closed peer leaves its error queued on the
thread. Python then raises it from the next call that would block, on any socket
(https://github.com/python/cpython/issues/148594). Dask has all its sockets on one thread.

Only the SSL contexts of our own clusters get the fix: the scheduler's and the client's through
`RetryingSecurity`, and those of nannies and workers through `PRELOAD`.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Nanny, Security, Worker

#: The options that make Dask's worker command call `dask_setup`.
PRELOAD = [f"--preload={__name__}", f"--preload-nanny={__name__}"]


def _retried(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a socket's method so that it tries again after an error that may be another's."""

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return operation(*arguments, **options)
        except OSError as error:
            if not (isinstance(error, ConnectionError) or getattr(error, "library", "") == "SYS"):
                raise
        _clear_error_queue()
        return operation(*arguments, **options)  # one that really is broken fails again

    return call


def _clear_error_queue() -> None:
    """Empty OpenSSL's queue. Python has no call for it, but does so after this failure."""
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none at all")


class RetryingSocket(ssl.SSLSocket):
    """A TLS socket that is not failed by an error that another one left behind."""

    read = _retried(ssl.SSLSocket.read)
    send = _retried(ssl.SSLSocket.send)
    do_handshake = _retried(ssl.SSLSocket.do_handshake)


def _use_retrying_sockets(context: ssl.SSLContext | None) -> None:
    if context is not None:  # a cluster without TLS has none
        context.sslsocket_class = RetryingSocket


class RetryingSecurity(Security):
    """Dask's TLS settings, whose SSL contexts make retrying sockets."""

    @classmethod
    def copy_of(cls, security: Security) -> "RetryingSecurity":
        """Return the same settings, with retrying sockets."""
        return cls(**{name: getattr(security, name) for name in Security.__slots__})

    def _get_tls_context(self, tls: dict[str, Any], purpose: ssl.Purpose) -> ssl.SSLContext | None:
        context: ssl.SSLContext | None = super()._get_tls_context(tls, purpose)  # type: ignore[no-untyped-call]
        _use_retrying_sockets(context)
        return context


def dask_setup(server: Nanny | Worker) -> None:
    """Give a nanny or worker retrying sockets. Dask calls this before it first connects."""
    # Dask's worker command takes no Security object, and has made two contexts by now.
    server.security = RetryingSecurity.copy_of(server.security)
    _use_retrying_sockets(server.connection_args["ssl_context"])
    listeners: list[Any] = server.listeners
    for listener in listeners:
        _use_retrying_sockets(listener.server_args.get("ssl_options"))
