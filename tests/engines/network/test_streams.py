"""Streams and their rates, on a simulated link with its own clock."""

import asyncio
from collections import deque
from types import SimpleNamespace

import pytest

from mrbench.engines.network import streams
from mrbench.engines.network.streams import MESSAGE_BYTES, Pace, Stream, readings_of, saturate

STREAM = Stream("a", "b", "a0", "b0")
SHORT = Pace(0.08, 0.45, 5)


class Shaped:
    """A channel through a token bucket of 512 kB."""

    def __init__(self, rate, delay=2e-4):
        self.rate, self.delay, self.now = rate, delay, 0.0
        self.repaid = 0.0  # when the bucket will be full again
        self.sizes = []
        self.due = deque()

    async def send(self, payload):
        self.sizes.append(len(payload))
        self.repaid = max(self.repaid, self.now) + len(payload) / self.rate
        self.due.append(max(self.now, self.repaid - (512 << 10) / self.rate) + self.delay)

    async def acknowledgement(self):
        self.now = max(self.now + 1e-6, self.due.popleft())


@pytest.mark.parametrize("mbit", [1, 10, 100, 1000, 10_000])
def test_a_burst_neither_counts_nor_floods_the_link(mbit, monkeypatch):
    link = Shaped(mbit * 1e6 / 8)
    monkeypatch.setattr(streams, "time", SimpleNamespace(monotonic=lambda: link.now))
    arrivals = asyncio.run(saturate(link, SHORT, 1))
    reading = readings_of([(STREAM, arrivals)])["a", "b"]
    assert reading.bytes_per_s == pytest.approx(link.rate, rel=0.02)
    assert not link.due and link.now < 1.1
    assert (link.sizes[-1] == MESSAGE_BYTES) == (mbit >= 1000)


def test_a_link_that_falls_silent_has_a_rate_of_zero(monkeypatch):
    monkeypatch.setattr(streams, "_SILENCE_S", 0.01)
    link = Shaped(1)
    link.acknowledgement = lambda: asyncio.Event().wait()
    arrivals = asyncio.run(saturate(link, SHORT, 1))
    assert readings_of([(STREAM, arrivals)])["a", "b"].bytes_per_s == 0


def steady(start, end, rate):
    return [(start + step / 100, step * rate / 100) for step in range(round((end - start) * 100))]


def test_streams_count_only_while_all_of_them_run():
    alone_at_the_end = [*steady(0, 1, 50), (2, 150)]
    readings = readings_of([(STREAM, steady(0.1, 1, 50)), (STREAM, alone_at_the_end)])
    assert readings["a", "b"].bytes_per_s == pytest.approx(100)


def test_acknowledgements_that_come_in_pairs_do_not_lower_the_rate():
    arrivals = [(0, 0), (0.999, 50), (1, 100), (1.999, 150), (2, 200)]
    assert readings_of([(STREAM, arrivals)])["a", "b"].bytes_per_s == pytest.approx(100)


@pytest.mark.parametrize(
    ("arrivals", "rates"),
    [
        ([[], []], [0]),
        ([[], None], []),
        ([steady(0, 1, 50), []], []),
        ([steady(0, 1, 50), None], []),
    ],
)
def test_a_link_is_dead_only_if_no_stream_connects(arrivals, rates):
    readings = readings_of([(STREAM, each) for each in arrivals])
    assert [each.bytes_per_s for each in readings.values()] == rates


def test_a_slow_start_stays_in_the_warm_up(monkeypatch):
    link = Shaped(1e8, delay=0.008)
    monkeypatch.setattr(streams, "time", SimpleNamespace(monotonic=lambda: link.now))
    arrivals = asyncio.run(saturate(link, SHORT, 1))
    assert readings_of([(STREAM, arrivals)])["a", "b"].bytes_per_s == pytest.approx(1e8, rel=0.05)
