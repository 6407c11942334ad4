"""Measures as many links as a budget allows, all hosts at once, and the slowest links again."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mrbench.engines.network import pairs
from mrbench.engines.network.pairs import HostWorkers
from mrbench.engines.network.streams import Link, Pace, Reading, Stream

#: An engine's part: it runs streams at once, over raw TCP if told to, and returns by their limit.
RunStreams = Callable[[list[Stream], bool, Pace], dict[Link, Reading]]

_LINK_COLUMNS = (
    {"source": "str", "target": "str"}
    | dict.fromkeys(["bytes_per_s", "tcp_bytes_per_s", "latency_s"], "float")
    | {"retested": "bool"}
)
_HOST_COLUMNS = {"host": "str", "send_bytes_per_s": "float", "receive_bytes_per_s": "float"}

_FINISH_S = 0.1  # for making the frames
_SHORTEST_S = 0.08
_SLOW_LINK_S = 0.45  # in which 10 Mbit/s shows, after a shaper's burst
_FIRST_MESSAGES_S = 0.05  # on the slowest link so far, when all hosts send at once
_LEAST_ROUNDS = 3  # with fewer partners, a bad host cannot be told from a bad pair
_RETEST_SHARE = 0.25  # of the budget
_SLOW_SHARE = 0.6  # of the upper quartile: one bad host in four has half of all the links


class NetworkRates(NamedTuple):
    """What the links gave one by one, and what the hosts moved all at once.

    A link that carries nothing has a rate of 0. One that was not measured, for want of time or
    since a worker was lost, has no row. Other figures that were not measured are NaN.
    """

    links: pd.DataFrame
    hosts: pd.DataFrame

    @classmethod
    def of(cls, links: Iterable[object] = (), hosts: Iterable[object] = ()) -> Self:
        """Make the frames from their rows."""
        return cls(
            pd.DataFrame([*links], columns=[*_LINK_COLUMNS]).astype(_LINK_COLUMNS),
            pd.DataFrame([*hosts], columns=[*_HOST_COLUMNS]).astype(_HOST_COLUMNS),
        )


@dataclass
class _Figures:
    bytes_per_s: float
    latency_s: float
    tcp_bytes_per_s: float = math.nan
    retested: bool = False


def measure_network(
    workers: HostWorkers,
    run_streams: RunStreams,
    seconds: float,
    raw_tcp: bool,
    clock: Callable[[], float] = time.monotonic,
) -> NetworkRates:
    """Measure the network between these hosts, in at most so many seconds."""
    if len(workers) < 2:
        return NetworkRates.of()
    survey = _Survey(workers, run_streams, seconds, raw_tcp, clock)
    rounds = pairs.rounds(workers)
    for round_ in islice(rounds, _LEAST_ROUNDS):
        survey.measure_round(round_)
    hosts = survey.measure_all_at_once()
    for round_ in rounds:
        if not survey.has_time_for_a_round():
            break
        survey.measure_round(round_)
    survey.retest_slow_links()
    links = [
        {"source": source, "target": target} | asdict(survey.links[source, target])
        for source, target in sorted(survey.links)
    ]
    return NetworkRates.of(links, hosts)


class _Survey:
    """The links that have been measured so far, and the time that is left."""

    def __init__(
        self,
        workers: HostWorkers,
        run_streams: RunStreams,
        seconds: float,
        raw_tcp: bool,
        clock: Callable[[], float],
    ) -> None:
        self.links: dict[Link, _Figures] = {}
        self._workers = workers
        self._run_streams = run_streams
        self._raw_tcp = raw_tcp
        self._clock = clock
        self._deadline = clock() + seconds - _FINISH_S
        self._retest_s = _RETEST_SHARE * seconds
        self._round_s = 0.0  # what the latest round took
        self._streamed_s = 0.0  # the longest that any link's streams have run
        # Half of the time may go to connecting and to the workers' reports.
        steps = pairs.round_count(len(workers)) * (4 if raw_tcp else 2) + 1
        affordable = (seconds - self._retest_s) / steps / 2
        self._shortest = max(_SHORTEST_S, min(affordable, seconds / 60))
        self._longest = max(2 * self._shortest, min(_SLOW_LINK_S, seconds / 10))

    def has_time_for_a_round(self) -> bool:
        """Say whether another round would leave time for any retests."""
        kept = self._retest_s if self._slow_links() else 0.0
        return self._left() > kept + self._round_s + 2 * self._longest

    def measure_round(self, round_: list[Link]) -> None:
        """Measure disjoint pairs, first one way and then the other."""
        start = self._clock()
        self.links |= self._measure(round_)
        self.links |= self._measure([(target, source) for source, target in round_])
        self._round_s = self._clock() - start

    def measure_all_at_once(self) -> list[tuple[str, float, float]]:
        """Return each host with the rates at which it sends and receives while all do."""
        # Hosts that stopped early would leave the network to the others.
        wanted = min(self._longest, max(2 * self._shortest, self._streamed_s))
        seconds = min(wanted, max(wanted, self._left()) / 2)  # at least half, if time is short
        streams = pairs.streams_among_all(self._workers)
        slowest = min((figures.bytes_per_s for figures in self.links.values()), default=0.0)
        pace = Pace(seconds, seconds, self._left(), first_bytes=slowest * _FIRST_MESSAGES_S)
        readings = self._run(streams, pace, raw_tcp=False)
        sent = dict.fromkeys(sorted(self._workers), 0.0)
        received = dict(sent)
        dead = {host for link, each in self.links.items() if not each.bytes_per_s for host in link}
        for source, target in {stream.link for stream in streams}:
            rate = readings.get((source, target), Reading()).bytes_per_s
            if rate == 0 and dead.isdisjoint([source, target]):
                rate = math.nan  # it may only have been late to connect, and there is no retest
            sent[source] += rate
            received[target] += rate
        return [(host, sent[host], received[host]) for host in sent]

    def retest_slow_links(self) -> None:
        """Measure each link that looks slow with nothing else running, and keep the best."""
        waiting = self._slow_links()
        sources: Counter[str] = Counter()
        targets: Counter[str] = Counter()
        while waiting and self._has_time_for(self._longest):
            # The slowest first, but one bad host's many links must not use up the time.
            link = min(waiting, key=lambda each: sources[each[0]] + targets[each[1]])
            waiting.remove(link)
            sources[link[0]] += 1
            targets[link[1]] += 1
            if again := self._measure([link]).get(link):
                before = self.links[link]
                self.links[link] = _Figures(
                    max(before.bytes_per_s, again.bytes_per_s),
                    np.fmin(before.latency_s, again.latency_s),
                    np.fmax(before.tcp_bytes_per_s, again.tcp_bytes_per_s),
                    retested=True,
                )

    def _slow_links(self) -> list[Link]:
        """Return the links that are far behind the faster ones, the slowest first."""
        rates = {link: figures.bytes_per_s for link, figures in self.links.items()}
        if not rates:
            return []
        bound = _SLOW_SHARE * np.quantile([*rates.values()], 0.75)
        return sorted((link for link in rates if rates[link] <= bound), key=rates.__getitem__)

    def _measure(self, links: list[Link]) -> dict[Link, _Figures]:
        """Measure links at the same time, and leave out those that gave no reading."""
        figures = {}
        for link, reading in self._run_over(links, raw_tcp=False).items():
            if not math.isnan(reading.bytes_per_s):
                figures[link] = _Figures(reading.bytes_per_s, reading.latency_s)
                self._streamed_s = max(self._streamed_s, reading.seconds)
        if self._raw_tcp:
            alive = [link for link in figures if figures[link].bytes_per_s > 0]
            for link, reading in self._run_over(alive, raw_tcp=True).items():
                # The link works, so only a firewall or a lack of ports can have given nothing.
                figures[link].tcp_bytes_per_s = reading.bytes_per_s or math.nan
        return figures

    def _run_over(self, links: list[Link], raw_tcp: bool) -> dict[Link, Reading]:
        streams = pairs.streams_over(links, self._workers)
        return self._run(streams, Pace(self._shortest, self._longest, self._left()), raw_tcp)

    def _run(self, streams: list[Stream], pace: Pace, raw_tcp: bool) -> dict[Link, Reading]:
        if not streams or not self._has_time_for(pace.longest):
            return {}
        return self._run_streams(streams, raw_tcp, pace)

    def _has_time_for(self, longest: float) -> bool:
        """Say whether streams could connect, run for so long, and end."""
        return self._left() > 1.5 * longest

    def _left(self) -> float:
        return self._deadline - self._clock()
