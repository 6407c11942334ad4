"""Has our workers call each other at other addresses than those that the scheduler knows.

A worker that is given no interface listens on all of them. So its peers can move to another
network without a restart, while the scheduler keeps the route by which the worker joined.
"""

import asyncio
from contextlib import suppress
from typing import Any

from distributed import Worker
from distributed.comm.addressing import get_address_host, get_address_host_port
from distributed.comm.core import connect
from distributed.comm.registry import backends
from distributed.comm.tcp import TLSBackend, TLSConnector

from mrbench.cluster.networks import partners

_TRIAL_BYTES = 64 << 10  # more than a packet: where MTUs disagree, only small messages arrive

_redirected: dict[str, str] = {}  # the address at which to call a worker, by its own


class _Connector(TLSConnector):
    async def connect(self, address: str, deserialize: bool = True, **options: Any) -> Any:
        target = _redirected.get(self.prefix + address, address).removeprefix(self.prefix)
        return await super().connect(target, deserialize, **options)  # type: ignore[no-untyped-call]


class _Backend(TLSBackend):
    _connector_class = _Connector


def redirect(addresses: dict[str, str], dask_worker: Worker) -> None:
    """From now on, call each of these workers at the address given for it, and others as usual."""
    backends["tls"] = _Backend()
    for address in {address for address, _ in addresses.items() ^ _redirected.items()}:
        dask_worker.rpc.remove(address)  # open connections would stay on their network
    _redirected.clear()
    _redirected.update(addresses)


def ip_for_peers(dask_worker: Worker) -> str:
    """Return the IP address at which the other workers call this one."""
    return get_address_host(_redirected.get(dask_worker.address, dask_worker.address))


def listens_everywhere(dask_worker: Worker) -> bool:
    return get_address_host(dask_worker.listen_address) in ("0.0.0.0", "::")


def at_ip(address: str, ip: str) -> str:
    """Return a worker's address on another interface of its host."""
    return f"tls://{ip}:{get_address_host_port(address)[1]}"


async def first_unreachable(
    targets: dict[str, str], seconds: float, dask_worker: Worker
) -> str | None:
    """Return a worker that this one, which is among them, cannot call at the address given."""
    own_ip = get_address_host(targets[dask_worker.address])
    called = partners(dask_worker.address, targets)
    trials = (_answers(targets[each], own_ip, seconds, dask_worker) for each in called)
    answers = zip(called, await asyncio.gather(*trials), strict=True)
    return next((address for address, has_answered in answers if not has_answered), None)


async def _answers(address: str, own_ip: str, seconds: float, worker: Worker) -> bool:
    with suppress(OSError):
        async with asyncio.timeout(seconds):
            comm = await connect(address, **worker.connection_args)
            try:
                await comm.write({"op": "echo", "data": bytes(_TRIAL_BYTES)})
                await comm.read()
                # From another address, the call has gone by way of another network's router.
                return get_address_host(comm.local_address) == own_ip
            finally:
                comm.abort()
    return False
