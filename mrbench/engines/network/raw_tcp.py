"""A channel of plain TCP, which shows what a link gives without an engine's transport and TLS.

Its listener takes one connection, which must begin with a token that was made for it. It then
discards what it gets, and answers each message with one byte.
"""

import asyncio
import secrets
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

from mrbench.engines.network.streams import MESSAGE_BYTES

_TOKEN_BYTES = 32
_LENGTH = struct.Struct("!I")

_serving: set[asyncio.Task[None]] = set()  # an event loop does not keep its tasks alive


class Invitation(NamedTuple):
    """Where a listener waits, and the token that it wants."""

    ip: str
    port: int
    token: bytes


def listen(ip: str, ports: Iterable[int], wait_s: float, serve_s: float) -> Invitation | None:
    """Listen on the first of these ports that is free, if any is. Port 0 stands for any.

    The port closes at the first connection or after `wait_s`, and the connection after `serve_s`.
    """
    for port in ports:
        try:
            listener = socket.create_server((ip, port), family=_family(ip))
        except OSError:
            continue
        listener.setblocking(False)
        invitation = Invitation(ip, listener.getsockname()[1], secrets.token_bytes(_TOKEN_BYTES))
        task = asyncio.create_task(_serve(listener, invitation.token, wait_s, serve_s))
        _serving.add(task)
        task.add_done_callback(_serving.discard)
        return invitation
    return None


async def _serve(listener: socket.socket, token: bytes, wait_s: float, serve_s: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):  # which is how it ends: the sender closes, or the time is over
        with listener:
            async with asyncio.timeout(wait_s):
                connection, _ = await loop.sock_accept(listener)
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async with asyncio.timeout(serve_s):
                if secrets.compare_digest(await _receive(connection, _TOKEN_BYTES), token):
                    await _discard(connection)


async def _discard(connection: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    buffer = memoryview(bytearray(MESSAGE_BYTES // 8))  # small enough to stay in the CPU's cache
    while True:
        (left,) = _LENGTH.unpack(await _receive(connection, _LENGTH.size))
        while left:
            count = await loop.sock_recv_into(connection, buffer[:left])
            if not count:
                return
            left -= count
        await loop.sock_sendall(connection, b"\0")
        await asyncio.sleep(0)  # a socket that always has more would keep the event loop to itself


async def _receive(connection: socket.socket, count: int) -> bytes:
    received = b""
    while len(received) < count:
        more = await asyncio.get_running_loop().sock_recv(connection, count - len(received))
        if not more:
            raise ConnectionResetError
        received += more
    return received


class TcpChannel:
    """The sending end."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unsent: asyncio.Queue[bytes | memoryview] = asyncio.Queue()
        self._writing = asyncio.create_task(self._write())

    @classmethod
    async def connect(cls, invitation: Invitation) -> Self:
        loop = asyncio.get_running_loop()
        connection = socket.socket(_family(invitation.ip))
        try:
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            drop_unsent_on_close(connection)
            await loop.sock_connect(connection, (invitation.ip, invitation.port))
            await loop.sock_sendall(connection, invitation.token)
        except BaseException:
            connection.close()
            raise
        return cls(connection)

    async def send(self, payload: memoryview) -> None:
        self._unsent.put_nowait(_LENGTH.pack(len(payload)))
        self._unsent.put_nowait(payload)

    async def acknowledgement(self) -> None:
        await _receive(self._connection, 1)

    def abort(self) -> None:
        # The event loop must have stopped watching the socket before its number is used again.
        self._writing.add_done_callback(lambda _: self._connection.close())
        self._writing.cancel()

    async def _write(self) -> None:
        with suppress(OSError):  # the wait for an acknowledgement reports it
            while True:
                data = await self._unsent.get()
                await asyncio.get_running_loop().sock_sendall(self._connection, data)


def drop_unsent_on_close(connection: socket.socket) -> None:
    """Keep the kernel from sending what is in a socket's buffer after the socket is closed."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _family(ip: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in ip else socket.AF_INET
