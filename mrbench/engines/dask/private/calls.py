"""Calls a function on many workers at once, each with an argument of its own, or between two.

`Client.run` would send every worker all the arguments, connect anew each time, and wait for ever.
"""

import asyncio
import operator
import pickle
from collections.abc import Callable, Mapping
from typing import Any

from distributed import Client, Scheduler, Worker, sync
from distributed.protocol import pickle as dask_pickle
from distributed.protocol.serialize import deserialize

from mrbench.errors import WorkerLost

_dumps: Callable[[object], bytes] = dask_pickle.dumps


def call_each(
    client: Client, function: Callable[[Any], Any], arguments: Mapping[str, Any], seconds: float
) -> dict[str, Any]:
    """Return each worker's result or exception, which is a TimeoutError if it takes too long."""
    calls = {address: _dumps((function, each)) for address, each in arguments.items()}
    replies = client.run_on_scheduler(_on_scheduler, calls, seconds)
    return {address: pickle.loads(reply) for address, reply in zip(calls, replies, strict=True)}


def call_from_worker(address: str, function: Callable[[], Any]) -> Any:
    """Return or raise what a function does on another worker. Any thread of a worker may call."""
    here = next(iter(Worker._instances))

    async def ask() -> bytes:
        call = _dumps((operator.call, function))
        try:
            reply = await here.rpc(address).run(function=_dumps(_on_worker), args=_dumps([call]))
        except OSError:
            raise WorkerLost(f"the worker at {address} does not answer") from None
        return bytes(reply["result"])

    result = pickle.loads(sync(here.loop, ask))
    if isinstance(result, Exception):
        raise result
    return result


async def _on_scheduler(
    calls: dict[str, bytes], seconds: float, dask_scheduler: Scheduler
) -> list[bytes]:
    function = _dumps(_on_worker)

    async def ask(address: str, call: bytes) -> bytes:
        try:
            async with asyncio.timeout(seconds):
                reply = await dask_scheduler.rpc(address).run(
                    function=function, args=_dumps([call])
                )
        except TimeoutError:
            return _dumps(TimeoutError(f"no answer in {seconds:.1f} s"))
        except OSError:
            return _dumps(ConnectionError("its worker was lost"))
        result = reply["result"]  # which a scheduler leaves as it came
        return bytes(deserialize(result.header, result.frames))

    return await asyncio.gather(*map(ask, calls, calls.values()))


async def _on_worker(call: bytes) -> bytes:
    try:
        function, argument = pickle.loads(call)
        return _dumps(await asyncio.to_thread(function, argument))
    except Exception as error:
        return _dumps(error)
