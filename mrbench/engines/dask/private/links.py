"""Runs streams between Dask's workers, to measure links.

The scheduler calls one worker of each sending host, which calls the others there. So its cost
follows the hosts and not the workers. First all connect, and then all send. Each caller waits a
little longer than those it calls, so that a worker that hangs costs only its own host's readings.
"""

import asyncio
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from distributed import Client, Scheduler, Worker

from mrbench.engines.dask.private.link_channels import CommChannel, call, connect_by_tcp
from mrbench.engines.network.streams import (
    Arrivals,
    Channel,
    Link,
    Pace,
    Reading,
    Stream,
    readings_of,
    round_trip,
    saturate,
)

K = TypeVar("K")
T = TypeVar("T")

_CONNECT_S = 0.5
_DRAIN_S = 2.0  # for the messages that are in flight when the streams stop
_REPLY_S = 0.05
_CALL_S = 0.0005  # allowed for each call that the scheduler makes


@dataclass(frozen=True)
class _Order:
    """The streams of one host or one worker, by their numbers, and how to run them."""

    id: str
    streams: dict[int, Stream]
    raw_tcp: bool
    pace: Pace
    connect_s: float

    @property
    def delegate(self) -> str:
        """The worker that calls the others."""
        return next(iter(self.streams.values())).sender

    def split(self, key: Callable[[Stream], str]) -> dict[str, "_Order"]:
        parts: dict[str, dict[int, Stream]] = defaultdict(dict)
        for number, stream in self.streams.items():
            parts[key(stream)][number] = stream
        return {name: replace(self, streams=streams) for name, streams in parts.items()}


_channels: dict[str, dict[int, Channel]] = {}  # on a worker, by order and stream


def run_streams(
    client: Client, streams: list[Stream], raw_tcp: bool, pace: Pace
) -> dict[Link, Reading]:
    """Run streams at the same time, and return the readings of the hosts that answered."""
    connect_s = max(_CONNECT_S, pace.longest)
    order = _Order(uuid.uuid4().hex, dict(enumerate(streams)), raw_tcp, pace, connect_s)
    readings: dict[Link, Reading] = {}
    with suppress(OSError):  # the time is over, or the cluster is lost and has its own error
        readings = client.run_on_scheduler(_conduct, order, callback_timeout=pace.limit)
    return readings


async def _conduct(order: _Order, dask_scheduler: Scheduler) -> dict[Link, Reading]:
    """Have the hosts connect and then send. This runs on the scheduler."""
    orders = order.split(lambda stream: stream.source)
    calling_s = _CALL_S * len(orders)
    deadline = time.monotonic() + order.pace.limit - _REPLY_S

    def connect(host: str) -> Awaitable[float]:
        return call(dask_scheduler, orders[host].delegate, _connect_host, orders[host])

    present = [host for host in orders if orders[host].delegate in dask_scheduler.workers]
    latencies = await _replies(connect, present, 2 * order.connect_s + calling_s)

    # Hosts that share their links must start together, though they are called in turn.
    is_shared = any(stream.target in orders for stream in order.streams.values())
    start = time.monotonic() + (calling_s if is_shared else 0.0)
    end = min(deadline, start + calling_s + order.pace.longest + _DRAIN_S)
    if end - start < order.pace.shortest + 2 * _REPLY_S:
        return {}

    def send(host: str) -> Awaitable[dict[Link, Reading]]:
        now = time.monotonic()
        pace = order.pace._replace(limit=end - max(start, now) - 2 * _REPLY_S)
        own = replace(orders[host], pace=pace)
        return call(dask_scheduler, own.delegate, _send_from_host, own, max(0.0, start - now))

    readings: dict[Link, Reading] = {}
    for host, own in (await _replies(send, latencies, end - time.monotonic())).items():
        readings |= {link: each._replace(latency_s=latencies[host]) for link, each in own.items()}
    # A worker that has gone says nothing about its host's link.
    for stream in order.streams.values():
        if stream.receiver not in dask_scheduler.workers:
            readings.pop(stream.link, None)
    return readings


async def _replies(
    ask: Callable[[K], Awaitable[T]], whom: Iterable[K], seconds: float
) -> dict[K, T]:
    """Ask all at once, and return the replies of those that neither fail nor take too long."""
    replies = {}

    async def collect(one: K) -> None:
        with suppress(OSError):
            async with asyncio.timeout(seconds):
                replies[one] = await ask(one)

    await asyncio.gather(*map(collect, whom))
    return replies


async def _connect_host(order: _Order, worker: Worker) -> float:
    """Have this host's workers connect, and return the latency of its first stream."""
    orders = order.split(lambda stream: stream.sender)

    def connect(sender: str) -> Awaitable[None]:
        return call(worker, sender, _connect_worker, orders[sender])

    await _replies(connect, orders, 1.5 * order.connect_s)
    if channel := _channels.get(order.id, {}).get(min(order.streams)):
        with suppress(OSError):
            async with asyncio.timeout(order.connect_s / 2):
                return await round_trip(channel)
    return math.nan


async def _connect_worker(order: _Order, worker: Worker) -> None:
    async def connect(number: int) -> Channel:
        receiver = order.streams[number].receiver
        if order.raw_tcp:
            return await connect_by_tcp(receiver, order.connect_s, order.pace.limit, worker)
        return await CommChannel.connect(receiver, worker)

    _channels[order.id] = await _replies(connect, order.streams, order.connect_s)
    # The call to send never comes if the driver has gone.
    asyncio.get_running_loop().call_later(order.pace.limit, _disconnect, order.id)


def _disconnect(order_id: str) -> None:
    for channel in _channels.pop(order_id, {}).values():
        channel.abort()


async def _send_from_host(order: _Order, wait_s: float, worker: Worker) -> dict[Link, Reading]:
    orders = order.split(lambda stream: stream.sender)

    def send(sender: str) -> Awaitable[dict[int, Arrivals]]:
        return call(worker, sender, _send_from_worker, orders[sender], len(order.streams))

    await asyncio.sleep(wait_s)
    arrivals: dict[int, Arrivals] = {}
    for own in (await _replies(send, orders, order.pace.limit + _REPLY_S)).values():
        arrivals |= own
    return readings_of([(stream, arrivals.get(n)) for n, stream in order.streams.items()])


async def _send_from_worker(order: _Order, streams: int, worker: Worker) -> dict[int, Arrivals]:
    """Return the arrivals of each stream that did not break. One that never connected has none."""
    if order.id not in _channels:
        return {}
    channels = _channels[order.id]

    async def send(number: int) -> Arrivals:
        if number not in channels:
            return []
        return await saturate(channels[number], order.pace, streams)

    try:
        return await _replies(send, order.streams, order.pace.limit)
    finally:
        _disconnect(order.id)
