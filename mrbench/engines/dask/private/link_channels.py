"""A worker's connections for measuring links: Dask's own, as the shuffle has them, or plain TCP."""

import pickle
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar, cast

from distributed import Scheduler, Worker
from distributed.comm.core import Comm, connect
from distributed.protocol import core as protocol
from distributed.protocol.serialize import to_serialize
from distributed.utils import parse_ports

from mrbench.engines.dask.private.cluster_network import ip_for_peers
from mrbench.engines.network import raw_tcp
from mrbench.engines.network.raw_tcp import Invitation, TcpChannel

T = TypeVar("T")


class CommChannel:
    """A connection to a worker's own port. Dask's handlers serve it, so none is installed."""

    def __init__(self, comm: Comm) -> None:
        self._comm = comm

    @classmethod
    async def connect(cls, address: str, worker: Worker) -> Self:
        comm = await connect(address, **worker.connection_args)
        if stream := getattr(comm, "stream", None):  # UCX has none
            raw_tcp.drop_unsent_on_close(stream.socket)
        return cls(comm)

    async def send(self, payload: memoryview) -> None:
        if payload:
            await self._comm.write({"op": "echo", "data": to_serialize(payload), "reply": False})
        await self._comm.write({"op": "echo"})

    async def acknowledgement(self) -> None:
        await self._comm.read()

    def abort(self) -> None:
        self._comm.abort()


async def connect_by_tcp(address: str, wait_s: float, serve_s: float, worker: Worker) -> TcpChannel:
    """Have another worker open a port for this one, and connect to it."""
    invitation = await call(worker, address, _listen, wait_s, serve_s)
    if invitation is None:
        raise OSError(f"the worker at {address} has no free port")
    return await TcpChannel.connect(invitation)


async def _listen(wait_s: float, serve_s: float, worker: Worker) -> Invitation | None:
    # A site with a firewall names the ports that it lets through with `--worker-port`.
    ports = [port or 0 for port in parse_ports(worker._start_port)]
    return raw_tcp.listen(ip_for_peers(worker), ports, wait_s, serve_s)


async def call(
    caller: Scheduler | Worker, address: str, function: Callable[..., Awaitable[T]], *arguments: Any
) -> T:
    """Await a function on a worker, which it gets as its last argument.

    Unlike `Client.run`, this works from a worker, and can be given up for one worker alone.
    """
    if address == caller.address:
        return await function(*arguments, caller)
    reply = await caller.rpc(address).run(
        function=pickle.dumps(_pickled_result), args=pickle.dumps((function, arguments))
    )
    if reply["status"] != "OK":
        raise OSError(f"on {address}: {reply['exception_text']}")
    if isinstance(caller, Scheduler):  # its connections leave results as they came, to pass them on
        reply = protocol.loads(protocol.dumps(reply))
    return cast(T, pickle.loads(reply["result"]))


async def _pickled_result(
    function: Callable[..., Awaitable[object]], arguments: tuple[object, ...], dask_worker: Worker
) -> bytes:
    """Pickle the result in one go, where Dask would take it apart and change its types."""
    return pickle.dumps(await function(*arguments, dask_worker))
