"""Chooses which hosts, and which of their workers, send to each other."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mrbench.engines.network.streams import Link, Stream

#: The addresses of each host's workers.
HostWorkers = Mapping[str, Sequence[str]]

_TARGETS_PER_WORKER = 4


def round_count(hosts: int) -> int:
    """Return how many rounds it takes for every two hosts to meet."""
    return hosts if hosts % 2 else hosts - 1


def rounds(hosts: Iterable[str]) -> Iterator[list[Link]]:
    """Yield rounds of disjoint pairs, in which every two hosts meet once, as in a tournament.

    A host has a new partner in each, so the first few rounds are a sample of all.
    """
    seats: list[str | None] = [*_shuffled(hosts)]
    if len(seats) % 2:
        seats.append(None)  # its partner sits out the round
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        yield [(one, other) for one, other in facing if one is not None and other is not None]
        seats.insert(1, seats.pop())


def streams_over(links: Iterable[Link], workers: HostWorkers) -> list[Stream]:
    """Return streams that keep every worker at both ends of these links busy."""
    streams = []
    for source, target in links:
        for turn in range(max(len(workers[source]), len(workers[target]))):
            streams.append(_stream(source, target, turn, workers))
    return streams


def streams_among_all(workers: HostWorkers) -> list[Stream]:
    """Return streams on which every host sends and receives at once, as in a shuffle.

    Each worker sends to a few hosts, and the next worker of its host to the next few.
    """
    ring = _shuffled(workers)
    others = len(ring) - 1
    targets = min(others, _TARGETS_PER_WORKER)
    streams = []
    for number in range(targets * max(map(len, workers.values()))):
        shift = 1 + number % others
        for source, target in zip(ring, ring[shift:] + ring[:shift], strict=True):
            streams.append(_stream(source, target, number // targets, workers))
    return streams


def _stream(source: str, target: str, turn: int, workers: HostWorkers) -> Stream:
    senders, receivers = workers[source], workers[target]
    return Stream(source, target, senders[turn % len(senders)], receivers[turn % len(receivers)])


def _shuffled(hosts: Iterable[str]) -> list[str]:
    """Return hosts in a fixed order that is not that of their names, which follows the racks."""
    ordered = sorted(hosts)
    random.Random(0).shuffle(ordered)
    return ordered
