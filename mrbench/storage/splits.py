"""Cuts a table's files into the inputs of map tasks."""

from __future__ import annotations

import bisect
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import overload

from mrbench.storage.base import Storage
from mrbench.storage.location import Location
from mrbench.storage.table import Piece, TableDefinition, TableFile

_LEAST_PART_IN_STRETCHES = 8  # where stretches lie closer, reading on is faster than seeking


@dataclass(frozen=True)
class Removed:
    """A Parquet file of the keys of deleted rows, and their range. The key is the first column."""

    path: Path
    least: int
    most: int

    @property
    def location(self) -> Location:
        return Location(self.path)


@dataclass(frozen=True)
class Split:
    """One map task's share of a table."""

    definition: TableDefinition
    pieces: tuple[Piece, ...]
    removed: tuple[Removed, ...] | None = None  # None where rows are never deleted
    #: Where each host keeps its copies of the input, if it is to read those.
    copies: Mapping[str, Path] | None = None

    @property
    def table(self) -> str:
        return self.definition.schema.name

    @property
    def storage(self) -> Storage:
        """That of its first file."""
        return self.pieces[0].file.storage

    def stretches(self, count: int, size: int) -> Split:
        """Return a sample of a split of bytes: a stretch from anywhere in each of `count` parts.

        Splits of equal size give equal shares of their rows. A small split is returned whole.
        """
        starts = _starts(self.pieces)
        part = starts[-1] / count
        if part < _LEAST_PART_IN_STRETCHES * size:
            return self
        # Not at even steps, which may fall in with sorted runs. Each split has its own places.
        places = random.Random(f"{self.pieces[0].file.path.name} {self.pieces[0].start}")
        stretches = []
        for number in range(count):
            low = int(number * part + places.random() * (part - size))
            for at in _spanned(starts, low, low + size):
                piece = self.pieces[at]
                start = piece.start + low - starts[at]
                stop = min(start + size, piece.stop)
                stretches.append(piece._replace(start=max(start, piece.start), stop=stop))
        return replace(self, pieces=tuple(stretches))


@dataclass(frozen=True)
class Splits(Sequence[Split]):
    """Pieces of files, laid end to end and cut at `bounds`.

    A Split is made only when it is asked for, so a driver pays nothing for each map task.
    """

    pieces: Sequence[Piece]
    bounds: Sequence[int]
    added: Mapping[int, tuple[Piece, ...]] = field(default_factory=dict)  # to splits, by index
    removed: tuple[Removed, ...] | None = None
    #: The splits that each host is to read, unless any may read any.
    homes: Mapping[str, range] = field(default_factory=dict)
    copies: Mapping[str, Path] | None = None

    @classmethod
    def of(cls, files: Sequence[TableFile], bounds: Sequence[int]) -> Splits:
        return cls([Piece.whole(file) for file in files], bounds)

    def __len__(self) -> int:
        return max(len(self.bounds) - 1, 0)

    @overload
    def __getitem__(self, index: int) -> Split: ...
    @overload
    def __getitem__(self, index: slice) -> Splits: ...
    def __getitem__(self, index: int | slice) -> Split | Splits:
        chosen = range(len(self))[index]
        return self._split(chosen) if isinstance(chosen, int) else self._part(chosen)

    def pieces_of(self, indexes: range) -> list[Piece]:
        """Return what consecutive splits read, with no cuts between them."""
        low, high = self.bounds[indexes.start], self.bounds[indexes.stop]
        pieces = []
        for at in _spanned(self._starts, low, high):
            whole = self.pieces[at]
            shift = whole.start - self._starts[at]
            start, stop = max(low + shift, whole.start), min(high + shift, whole.stop)
            pieces.append(Piece(whole.file, start, stop, whole.blocks))
        return pieces

    @cached_property
    def _starts(self) -> list[int]:
        return _starts(self.pieces)

    def _split(self, index: int) -> Split:
        pieces = *self.pieces_of(range(index, index + 1)), *self.added.get(index, ())
        return Split(self.pieces[0].file.definition, pieces, self.removed, self.copies)

    def _part(self, indexes: range) -> Splits:
        """Return consecutive splits, with only the pieces that they need, for any host."""
        bounds = self.bounds[indexes.start : indexes.stop + 1]
        spanned = _spanned(self._starts, bounds[0], bounds[-1])
        if not spanned:  # they are empty, and need a file only for its definition
            first = min(spanned.start, len(self.pieces) - 1)
            spanned = range(first, first + 1)
        pieces = self.pieces[spanned.start : spanned.stop]
        offset = self._starts[spanned.start]
        added = {at - indexes.start: own for at, own in self.added.items() if at in indexes}
        bounds = [bound - offset for bound in bounds]
        return Splits(pieces, bounds, added, self.removed, copies=self.copies)


def split_evenly(files: Sequence[TableFile], count: int) -> Splits:
    """Return exactly `count` splits of plain text. Row groups and whole files may allow fewer."""
    pieces = [Piece.whole(file) for file in files]
    return Splits(pieces, even_bounds(pieces, count))


def even_bounds(pieces: Sequence[Piece], count: int) -> list[int]:
    """Return where to cut pieces that are laid end to end, as evenly as their files allow."""
    starts = _starts(pieces)
    extent = starts[-1]
    if all(piece.file.splits_anywhere for piece in pieces):
        return [extent * at // count for at in range(count + 1)]

    def nearest_cut(bound: int) -> int:
        at = bisect.bisect_right(starts, bound) - 1
        if not pieces[at].file.is_read_whole:
            return bound
        return min(starts[at], starts[at + 1], key=lambda end: abs(end - bound))

    count = min(count, extent)
    cuts = {nearest_cut(extent * at // count) for at in range(count)}
    return sorted(cuts | {extent})


def _spanned(starts: Sequence[int], low: int, high: int) -> range:
    """Return the places of the pieces between two bounds, given where each starts."""
    return range(bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high))


def _starts(pieces: Sequence[Piece]) -> list[int]:
    return [0, *accumulate(piece.length for piece in pieces)]
