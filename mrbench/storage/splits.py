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
from mrbench.storage.shared import SHARED
from mrbench.storage.table import Piece, TableDefinition, TableFile

_LEAST_PART_IN_STRETCHES = 8  # where stretches lie closer, reading on is faster than seeking


@dataclass(frozen=True)
class Removed:
    """A Parquet file of the keys of deleted rows, and their range. The key is the first column."""

    path: Path
    least: int
    most: int
    storage: Storage = SHARED


@dataclass(frozen=True)
class Split:
    """One map task's share of a table."""

    definition: TableDefinition
    pieces: tuple[Piece, ...]
    removed: tuple[Removed, ...] | None = None  # None where rows are never deleted

    @property
    def table(self) -> str:
        return self.definition.schema.name

    def stretches(self, count: int, size: int) -> Split:
        """Return a sample of a split of bytes: a stretch from anywhere in each of `count` parts.

        Splits of equal size give equal shares of their rows. A small split is returned whole.
        """
        starts = [0, *accumulate(piece.stop - piece.start for piece in self.pieces)]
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
                stretches.append(Piece(piece.file, max(start, piece.start), stop))
        return replace(self, pieces=tuple(stretches))


@dataclass(frozen=True)
class Splits(Sequence[Split]):
    """Files laid end to end, and cut at `bounds` in their extents.

    A Split is made only when it is asked for, so a driver pays nothing for each map task.
    """

    files: Sequence[TableFile]
    bounds: Sequence[int]
    added: Mapping[int, tuple[Piece, ...]] = field(default_factory=dict)  # to splits, by index
    removed: tuple[Removed, ...] | None = None

    def __len__(self) -> int:
        return max(len(self.bounds) - 1, 0)

    @overload
    def __getitem__(self, index: int) -> Split: ...
    @overload
    def __getitem__(self, index: slice) -> Splits: ...
    def __getitem__(self, index: int | slice) -> Split | Splits:
        chosen = range(len(self))[index]
        return self._split(chosen) if isinstance(chosen, int) else self._part(chosen)

    @cached_property
    def _starts(self) -> list[int]:
        return _starts(self.files)

    def _split(self, index: int) -> Split:
        low, high = self.bounds[index : index + 2]
        pieces = []
        for at in _spanned(self._starts, low, high):
            file, start = self.files[at], self._starts[at]
            pieces.append(Piece(file, max(low - start, 0), min(high - start, file.extent)))
        return Split(self.files[0].definition, (*pieces, *self.added.get(index, ())), self.removed)

    def _part(self, indexes: range) -> Splits:
        """Return consecutive splits, with only the files that they need."""
        bounds = self.bounds[indexes.start : indexes.stop + 1]
        spanned = _spanned(self._starts, bounds[0], bounds[-1])
        if not spanned:  # they are empty, and need a file only for its definition
            first = min(spanned.start, len(self.files) - 1)
            spanned = range(first, first + 1)
        files = self.files[spanned.start : spanned.stop]
        offset = self._starts[spanned.start]
        added = {at - indexes.start: own for at, own in self.added.items() if at in indexes}
        return Splits(files, [bound - offset for bound in bounds], added, self.removed)


def split_evenly(files: Sequence[TableFile], count: int) -> Splits:
    """Return exactly `count` splits of plain text. Row groups and whole files may allow fewer."""
    starts = _starts(files)
    extent = starts[-1]
    if all(file.splits_anywhere for file in files):
        return Splits(files, [extent * at // count for at in range(count + 1)])

    def nearest_cut(bound: int) -> int:
        at = bisect.bisect_right(starts, bound) - 1
        if not files[at].is_read_whole:
            return bound
        return min(starts[at], starts[at + 1], key=lambda end: abs(end - bound))

    count = min(count, extent)
    cuts = {nearest_cut(extent * at // count) for at in range(count)}
    return Splits(files, sorted(cuts | {extent}))


def _spanned(starts: Sequence[int], low: int, high: int) -> range:
    """Return the places of the files between two bounds, given where each starts."""
    return range(bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high))


def _starts(files: Sequence[TableFile]) -> list[int]:
    return [0, *accumulate(file.extent for file in files)]
