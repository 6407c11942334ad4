"""Runs streams between Dask's workers, to measure links.

The scheduler calls one worker of each sending host, which calls the others there. So its cost
follows the hosts and not the workers. First all connect, and then all send. Each caller waits a
little longer than those it calls, so that a worker that hangs costs only its own host's readings.
"""

import asyncio
import math
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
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
_CALL_S = 0.0005  # allowed for each of the calls that one process makes at once
_HANDSHAKE_S = 0.005  # the same, if they need new connections


@dataclass(frozen=True)
class _Order:
    """The streams of all hosts, a host or a worker, by number, and how to run them."""

    id: str
    streams: dict[int, Stream]
    raw_tcp: bool
    pace: Pace
    connect_s: float

    @property
    def delegate(self) -> str:
        """The worker that calls the others."""
        return next(iter(self.streams.values())).sender

    def without(self, links: set[Link]) -> "_Order":
        kept = {n: stream for n, stream in self.streams.items() if stream.link not in links}
        return replace(self, streams=kept)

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
    most_of_a_host = max(Counter(stream.source for stream in streams).values())
    connect_s = max(_CONNECT_S, pace.longest) + _HANDSHAKE_S * most_of_a_host
    order = _Order(uuid.uuid4().hex, dict(enumerate(streams)), raw_tcp, pace, connect_s)
    readings: dict[Link, Reading] = {}
    with suppress(OSError):  # the time is over, or the cluster is lost and has its own error
        readings = client.run_on_scheduler(_conduct, order, callback_timeout=pace.limit)
    return readings


async def _conduct(order: _Order, dask_scheduler: Scheduler) -> dict[Link, Reading]:
    """Have the hosts connect and then send. This runs on the scheduler."""
    deadline = time.monotonic() + order.pace.limit - _REPLY_S
    orders = order.without(_with_lost_workers(order, dask_scheduler)).split(attrgetter("source"))
    calling_s = _CALL_S * len(orders)

    def connect(host: str) -> Awaitable[float]:
        return call(dask_scheduler, orders[host].delegate, _connect_host, orders[host])

    latencies = await _replies(connect, orders, 2 * order.connect_s + _HANDSHAKE_S * len(orders))

    # Hosts that share their links must start together, though they are called in turn.
    is_shared = any(stream.target in orders for stream in order.streams.values())
    start = time.monotonic() + (calling_s if is_shared else 0.0)
    end = min(deadline, start + calling_s + order.pace.longest + _DRAIN_S)
    if end - start < order.pace.shortest + 2 * _REPLY_S:
        return {}

    def send(host: str) -> Awaitable[dict[Link, Reading]]:
        now = time.monotonic()
        own = replace(orders[host], pace=order.pace._replace(limit=end - now - 2 * _REPLY_S))
        return call(dask_scheduler, own.delegate, _send_from_host, own, max(0.0, start - now))

    replies = await _replies(send, latencies, end - time.monotonic())
    lost = _with_lost_workers(order, dask_scheduler)
    return {
        link: reading._replace(latency_s=latencies[host])
        for host, readings in replies.items()
        for link, reading in readings.items()
        if link not in lost
    }


def _with_lost_workers(order: _Order, scheduler: Scheduler) -> set[Link]:
    """Return the links that would look slow or dead only because a worker has gone."""
    return {
        stream.link
        for stream in order.streams.values()
        if stream.sender not in scheduler.workers or stream.receiver not in scheduler.workers
    }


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
    orders = order.split(attrgetter("sender"))

    def connect(sender: str) -> Awaitable[None]:
        return call(worker, sender, _connect_worker, orders[sender])

    if len(await _replies(connect, orders, 1.5 * order.connect_s)) < len(orders):
        raise TimeoutError("a worker of this host does not answer")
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
    """Have this host's workers send, all from the same moment, and sum up what arrived."""
    orders = order.split(attrgetter("sender"))
    start = time.monotonic() + wait_s + _CALL_S * len(orders)

    def send(sender: str) -> Awaitable[dict[int, Arrivals]]:
        return call(worker, sender, _send_from_worker, orders[sender], len(order.streams), start)

    arrivals: dict[int, Arrivals] = {}
    for own in (await _replies(send, orders, order.pace.limit + _REPLY_S)).values():
        arrivals |= own
    return readings_of([(stream, arrivals.get(n)) for n, stream in order.streams.items()])


async def _send_from_worker(
    order: _Order, streams: int, start: float, worker: Worker
) -> dict[int, Arrivals]:
    """Return the arrivals of each stream that did not break. One that never connected has none."""
    if order.id not in _channels:
        return {}
    channels = _channels[order.id]

    async def send(number: int) -> Arrivals:
        if number not in channels:
            return []
        await asyncio.sleep(start - time.monotonic())
        return await saturate(channels[number], order.pace, streams)

    try:
        return await _replies(send, order.streams, order.pace.limit)
    finally:
        _disconnect(order.id)
