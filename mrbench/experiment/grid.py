"""The points of a sweep, and the order in which they are timed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mrbench.experiment.options.groups import GridOptions

T = TypeVar("T")


@dataclass(frozen=True)
class Point:
    """A size, a node count and task counts. None is the default, which depends on the workers."""

    sf: float
    nodes: int
    maps: int | None
    reduces: int | None


@dataclass(frozen=True)
class Trial:
    """One execution's place in the grid."""

    query: int
    sf: float
    nodes: int
    maps: int
    reduces: int
    repeat: int


def points(options: GridOptions, sizes: Sequence[float], counts: Sequence[int]) -> list[Point]:
    """List the points for these sizes and node counts, in the order of the node counts."""
    maps: Sequence[int | None] = options.maps or [None]
    if options.preset:  # the paper varies one thing at a time, from its largest run
        sf, nodes = max(sizes), max(counts)
        places: list[tuple[float, int, int | None]] = [(each, nodes, None) for each in sizes]
        places += [(sf, each, None) for each in counts] + [(sf, nodes, each) for each in maps]
    elif options.weak:
        places = [
            (float(f"{sf * nodes / min(counts):.6g}"), nodes, each)
            for sf, nodes, each in itertools.product(sizes, counts, maps)
        ]
    else:
        places = list(itertools.product(sizes, counts, maps))
    reduces: Sequence[int | None] = options.reduces or [None]
    distinct = dict.fromkeys(Point(*place, each) for place in places for each in reduces)
    return sorted(distinct, key=lambda point: counts.index(point.nodes))


def interleaved(
    places: Sequence[T], queries: Sequence[int], repeats: int
) -> Iterator[tuple[T, int, int]]:
    """Run each query at every place in turn, from a new start each time, so drift favours none."""
    for repeat in range(1, repeats + 1):
        for position, query in enumerate(queries):
            yield from ((each, query, repeat) for each in rotated(places, repeat - 1 + position))


def rotated(items: Sequence[T], steps: int) -> list[T]:
    start = steps % len(items)
    return [*items[start:], *items[:start]]
