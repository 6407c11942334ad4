"""The points of a sweep, and the order in which they are timed."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, TypeVar

from mrbench.experiment.options.groups import GridOptions
from mrbench.records.dimensions import DIMENSIONS, LOCAL, Variant

T = TypeVar("T")


class Input(NamedTuple):
    """Which of a run's data sets an execution reads."""

    sf: float
    format: str

    @classmethod
    def of(cls, row: Any) -> Self:
        return cls(*(row[name] for name in cls._fields))


@dataclass(frozen=True)
class Point:
    """A size, a node count, task counts and a variant.

    A task count of None is the default, which depends on the workers.
    """

    sf: float
    nodes: int
    maps: int | None
    reduces: int | None
    variant: Variant

    @property
    def input(self) -> Input:
        return Input.of({"sf": self.sf, **self.variant.as_dict()})


@dataclass(frozen=True)
class Trial:
    """One execution's place in the grid."""

    query: int
    sf: float
    nodes: int
    maps: int
    reduces: int
    repeat: int
    variant: Variant

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> Self:
        """Return the trial of a row of `queries`."""
        place = {each.name: row[each.name] for each in fields(cls) if each.name != "variant"}
        return cls(**place, variant=Variant.of(row))

    def as_row(self) -> dict[str, Any]:
        place = {name: value for name, value in vars(self).items() if name != "variant"}
        return place | self.variant.as_dict()

    @property
    def input(self) -> Input:
        return Input.of(self.as_row())


def variants(options: GridOptions, formats: Sequence[str], source: str) -> list[Variant]:
    """List every combination of the dimensions' values, given the data's formats and storage."""
    values = {name: getattr(options, name) for name in DIMENSIONS} | {"format": formats}
    values["storage"] = [each if each == LOCAL else source for each in options.storage]
    return [Variant(each) for each in itertools.product(*values.values())]


def points(
    options: GridOptions, sizes: Sequence[float], counts: Sequence[int], variants: Sequence[Variant]
) -> list[Point]:
    """List the points for these sizes, node counts and variants, in the node counts' order."""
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
    distinct = dict.fromkeys(
        Point(*place, each, variant)
        for place, each, variant in itertools.product(places, reduces, variants)
    )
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
