"""What starting, lending and probing a cluster need of its workers and their connections."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from distributed import Worker
from distributed.comm.core import CommClosedError
from distributed.core import Status
from distributed.utils import get_fileno_limit, has_arg

#: The option that makes Dask's worker command call `dask_setup`.
PREPARE_WORKER = f"--preload={__name__}"

_CONNECT_S = 15


def dask_setup(worker: Worker) -> None:
    """Prepare a worker. Dask calls this at its start, before any request is read."""
    worker.services.pop("dashboard").stop()
    _widen_connection_pool(worker)
    _hide_false_death(worker)


def _hide_false_death(worker: Worker) -> None:
    """Keep "Worker process died unexpectedly" and its traceback out of a closed worker's log.

    After the scheduler has closed a worker, Dask closes a queue that one of its threads reads.
    """

    def is_news(record: logging.LogRecord) -> bool:
        return record.funcName != "watch_stop_q" or worker.status != Status.closed

    logging.getLogger("distributed.nanny").addFilter(is_news)


def _widen_connection_pool(worker: Worker) -> None:
    """Let the pool keep half the open files, as a scheduler's does.

    Dask's holds 512. Past that it closes all idle ones, and their TLS handshakes would be timed.
    """
    pool = worker.rpc
    added = max(0, get_fileno_limit() // 2 - pool.limit)
    pool.limit += added
    pool.semaphore._value += added


def thread_count(worker: Worker) -> int:
    return worker.state.nthreads


async def in_thread(function: Callable[..., Any], *arguments: Any, dask_worker: Worker) -> Any:
    """Call a function for `Client.run`, which would otherwise block the worker's event loop."""
    keywords = {"dask_worker": dask_worker} if has_arg(function, "dask_worker") else {}
    return await asyncio.to_thread(function, *arguments, **keywords)


def is_lost_connection(error: Exception) -> bool:
    return isinstance(error, CommClosedError)


def set_paused(addresses: set[str], dask_worker: Worker) -> None:
    """Pause this worker if its address is one of these, and otherwise let it run."""
    dask_worker.status = Status.paused if dask_worker.address in addresses else Status.running


async def unreachable(addresses: list[str], dask_worker: Worker) -> list[str]:
    """Return the addresses of those workers that do not answer a call from this one."""
    calls = (asyncio.wait_for(dask_worker.rpc(each).identity(), _CONNECT_S) for each in addresses)
    replies = await asyncio.gather(*calls, return_exceptions=True)
    pairs = zip(addresses, replies, strict=True)
    return [address for address, reply in pairs if isinstance(reply, Exception)]
