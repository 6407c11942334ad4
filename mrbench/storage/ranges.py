"""Sets of half-open ranges of whole numbers, such as the bytes of a file that a host has."""

from collections.abc import Iterable

Range = tuple[int, int]


def merged(ranges: Iterable[Range]) -> list[Range]:
    """Return the same numbers as the fewest ranges, in order."""
    found: list[Range] = []
    for start, stop in sorted(ranges):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], stop)
        elif start < stop:
            found.append((start, stop))
    return found


def within(wanted: Range, held: Iterable[Range]) -> list[Range]:
    """Return the parts of a range that are among some merged ones."""
    clipped = ((max(start, wanted[0]), min(stop, wanted[1])) for start, stop in held)
    return [(start, stop) for start, stop in clipped if start < stop]


def without(wanted: Range, held: Iterable[Range]) -> list[Range]:
    """Return the parts of a range that are not among some merged ones."""
    ends = [wanted[0], *(end for each in within(wanted, held) for end in each), wanted[1]]
    gaps = zip(ends[::2], ends[1::2], strict=True)
    return [(start, stop) for start, stop in gaps if start < stop]


def length(ranges: Iterable[Range]) -> int:
    return sum(stop - start for start, stop in ranges)
