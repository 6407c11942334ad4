"""Keeps a connection full for a moment, and finds the rate of a host's connections together.

Every message is acknowledged, and only a few are in flight. So what is counted has arrived, and
has not merely entered a socket's buffer, and the link is idle again when a stream ends.
"""

import asyncio
import os
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

#: The size of the shuffle's messages, to which ours grow if the link is fast enough.
MESSAGE_BYTES = 2 << 20
_LEAST_MESSAGE_BYTES = 1 << 10
_MESSAGE_S = 0.04  # the longest that a message should take
_IN_FLIGHT = 2
_PAYLOAD = memoryview(os.urandom(MESSAGE_BYTES))  # which no transport can compress

# These three are for all the streams of a host together.
_FIRST_MESSAGE_BYTES = 32 << 10
_BURST_BYTES = 600_000  # a traffic shaper may let so much pass at once, however slow the link
_WARM_UP_BYTES = 2 << 20  # by when a burst is over, and messages and TCP's window have grown

_SILENCE_S = 1.0
_WARM_UP_SHARE = 0.4
_CLOSE_SHARE = 0.25
_PINGS = 5
_PINGS_S = 0.05

#: One direction between two hosts: the source, and the target.
Link = tuple[str, str]
#: Times on the sending host's monotonic clock, each with the bytes that had arrived by then.
Arrivals = list[tuple[float, int]]


class Stream(NamedTuple):
    """A connection from a worker of one host to a worker of another."""

    source: str
    target: str
    sender: str
    receiver: str

    @property
    def link(self) -> Link:
        return self.source, self.target


class Pace(NamedTuple):
    """How long streams run, in seconds, and how fast they begin."""

    shortest: float
    #: They go on for up to this long if they are slow to warm up.
    longest: float
    #: By then all is over, even if messages are still on their way.
    limit: float
    #: The size of a host's first messages together, if its link is known to be fast.
    first_bytes: float = 0.0


class Reading(NamedTuple):
    """What the streams from one host to another gave. What is not known is NaN."""

    bytes_per_s: float = np.nan
    latency_s: float = np.nan
    seconds: float = 0.0  # for which they ran


class _Message(NamedTuple):
    size: int
    sent: float
    arrived_before: int  # the bytes that had arrived when it was sent


class Channel(Protocol):
    """An open connection whose other end discards each message, and acknowledges it."""

    async def send(self, payload: memoryview) -> None:
        """Queue a message, without waiting for it to leave."""

    async def acknowledgement(self) -> None:
        """Wait until the oldest unacknowledged message has arrived."""

    def abort(self) -> None:
        """Close the connection, and drop what has not been sent."""


async def round_trip(channel: Channel) -> float:
    """Return the shortest of a few round trips of an empty message, in seconds."""
    trips: list[float] = []
    while len(trips) < _PINGS and sum(trips) < _PINGS_S:
        start = time.perf_counter()
        await channel.send(memoryview(b""))
        await channel.acknowledgement()
        trips.append(time.perf_counter() - start)
    return min(trips)


async def saturate(channel: Channel, pace: Pace, streams: int) -> Arrivals:
    """Send as fast as messages arrive, as one of so many streams from this host.

    It gives up on a link that falls silent. The caller must see to the pace's limit.
    """
    start = now = time.monotonic()
    first_bytes = min(max(_FIRST_MESSAGE_BYTES, pace.first_bytes), _BURST_BYTES)
    size = _message_size(first_bytes / streams)
    in_flight: deque[_Message] = deque()
    arrived = 0
    arrivals = [(start, arrived)]
    seconds = pace.longest
    while True:
        if now - start < seconds:
            while len(in_flight) < _IN_FLIGHT:
                in_flight.append(_Message(size, now, arrived))
                await channel.send(_PAYLOAD[:size])
        if not in_flight:
            return arrivals
        try:
            async with asyncio.timeout(_SILENCE_S):
                await channel.acknowledgement()
        except TimeoutError:
            return [*arrivals, (time.monotonic(), arrived)]
        now = time.monotonic()
        message = in_flight.popleft()
        arrived += message.size
        arrivals.append((now, arrived))
        if arrived * streams >= _WARM_UP_BYTES:
            seconds = min(seconds, max(pace.shortest, (now - start) / _WARM_UP_SHARE))
        # Messages that grew during a burst would take a slow link seconds to deliver.
        if message.arrived_before * streams > _BURST_BYTES:
            rate = (arrived - message.arrived_before) / (now - message.sent)
            size = max(size, _message_size(min(2 * size, rate * _MESSAGE_S)))


def _message_size(wanted: float) -> int:
    return int(min(max(wanted, _LEAST_MESSAGE_BYTES), MESSAGE_BYTES))


def readings_of(streams: Sequence[tuple[Stream, Arrivals | None]]) -> dict[Link, Reading]:
    """Sum one host's streams by link. A stream has None if it broke, and [] if it never connected.

    A link on which none connected is dead. If only some ran, the fault is a worker's, and their
    sum would make the link look slow: it gets no reading.
    """
    rates = iter(_steady_rates([arrivals for _, arrivals in streams if arrivals]))
    by_link: dict[Link, list[Arrivals | None]] = defaultdict(list)
    sums: dict[Link, float] = defaultdict(float)
    for stream, arrivals in streams:
        by_link[stream.link].append(arrivals)
        if arrivals:
            sums[stream.link] += next(rates)
    readings = {}
    for link, own in by_link.items():
        ran = [arrivals[-1][0] - arrivals[0][0] for arrivals in own if arrivals]
        if len(ran) == len(own):
            readings[link] = Reading(sums[link], seconds=min(ran))
        elif all(arrivals == [] for arrivals in own):
            readings[link] = Reading(0.0)
    return readings


def _steady_rates(streams: Sequence[Arrivals]) -> list[float]:
    """Return the bytes a second of each of a host's streams, while all ran and had warmed up."""
    if not streams:
        return []
    start = max(arrivals[0][0] for arrivals in streams)
    end = min(arrivals[-1][0] for arrivals in streams)
    if end <= start:
        return [np.nan] * len(streams)
    moments = np.linspace(_WARM_UP_SHARE * (end - start), end - start, 64)
    rates = []
    for arrivals in streams:
        times, arrived = np.array(_without_late(arrivals)).T
        # A fitted line depends less than the two ends do on one acknowledgement that was late.
        progress = np.interp(moments, times - start, arrived)
        slope, _ = np.polyfit(moments, progress - progress[0], 1)
        rates.append(float(slope))
    return rates


def _without_late(arrivals: Arrivals) -> Arrivals:
    """Leave out each arrival that was held up until just before the next, as if in one packet."""
    kept = arrivals[:1]
    for arrival, following in pairwise(arrivals[1:]):
        if following[0] - arrival[0] > _CLOSE_SHARE * (arrival[0] - kept[-1][0]):
            kept.append(arrival)
    return [*kept, arrivals[-1]]
