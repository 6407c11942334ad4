"""A hash table of a table's keys, built and searched a whole column at a time.

Arrow's own cannot be kept between calls, and takes several times as long for integer keys.
"""

import threading
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.plan.comparisons import common_key_type, compare
from mrbench.plan.keys import Hashes, hashed
from mrbench.plan.masks import Mask, as_mask
from mrbench.plan.tables import taken
from mrbench.plan.unscaled import Whole

RowNumbers: TypeAlias = NDArray[np.intp]

#: The most that an index takes for each row, while it is built.
INDEX_BYTES = 96
#: In place of a row's number.
NO_ROW = -1

_BLOCK = 1 << 17  # rows that are worked on at a time, so that they stay in the cache
_SLOTS_PER_ROW = 4
# While they fit the cache, more slots pay: a missing key is likelier to find an empty one.
_SLOTS_PER_ROW_IN_CACHE = 64
_SLOTS_IN_CACHE = 1 << 18
# A reducer's hashes all start alike, as do those that share a slot, so each level mixes them anew.
_MIXER = 0xD1342543DE82EF95


class _Level:
    """Slots that each hold one of the rows whose hashes lead there."""

    def __init__(self, depth: int, rows: int, largest_row: int) -> None:
        slots = max(rows * _SLOTS_PER_ROW, min(rows * _SLOTS_PER_ROW_IN_CACHE, _SLOTS_IN_CACHE))
        bits = (slots - 1).bit_length()
        self._factor = np.uint64(pow(_MIXER, depth + 1, 2**64))
        self._shift = np.uint64(64 - bits)
        kind = np.int32 if largest_row < 2**31 else np.int64
        self._rows: Whole = np.full(1 << bits, NO_ROW, kind)

    def put(self, hashes: Hashes, rows: RowNumbers) -> None:
        self._rows[self._slots(hashes)] = rows.astype(self._rows.dtype)

    def get(self, hashes: Hashes) -> Whole:
        return self._rows.take(self._slots(hashes), mode="wrap")  # faster than checking them

    def _slots(self, hashes: Hashes) -> RowNumbers:
        slots = hashes * self._factor
        slots >>= self._shift
        return slots.view(np.intp)


class Index:
    """The rows of a table of key columns, by key. A key with a NULL equals no other.

    A key whose slot is held by another goes to the next, smaller level. Threads may share an index.
    """

    def __init__(self, keys: pa.Table) -> None:
        self._keys = keys.combine_chunks()
        self._hashes = hashed(keys, range(keys.num_columns))
        self._levels: list[_Level] = []
        #: For each row, the one row that stands for all that have its key, or NO_ROW.
        self.representatives = np.full(len(keys), NO_ROW)
        self._has_duplicates = False
        self._members: tuple[RowNumbers, RowNumbers] | None = None
        self._sorting = threading.Lock()  # that of `cached_property` would be every index's
        rows = np.arange(len(keys))
        for column in keys.columns:
            if column.null_count:
                rows = rows[as_mask(column.is_valid()).take(rows)]
        while len(rows):
            rows = self._add_level(rows)

    def _add_level(self, rows: RowNumbers) -> RowNumbers:
        """Give these rows slots, and return those whose slot went to another key."""
        level = _Level(len(self._levels), len(rows), len(self._keys))
        self._levels.append(level)
        blocks = [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
        for block in blocks:
            level.put(self._hashes.take(block), block)
        displaced = []
        for block in blocks:
            hashes = self._hashes.take(block)
            holders = level.get(hashes).astype(np.intp)
            self.representatives[block] = holders
            differ = self._differ(self._keys, block, hashes, holders)
            displaced.append(block.take(np.flatnonzero(differ)))
            if np.count_nonzero(holders != block) > len(displaced[-1]):
                self._has_duplicates = True
        return np.concatenate(displaced)

    def find(self, keys: pa.Table) -> tuple[RowNumbers, RowNumbers]:
        """Return the rows whose keys are in the index, in order, and the keys' representatives."""
        rows, representatives = np.empty(len(keys), np.intp), np.empty(len(keys), np.intp)
        count = 0
        for start in range(0, len(keys) if self._levels else 0, _BLOCK):
            block = keys.slice(start, _BLOCK).combine_chunks()
            found, holders = self._search(block, hashed(block, range(block.num_columns)))
            np.add(found, start, out=rows[count : count + len(found)])
            representatives[count : count + len(found)] = holders
            count += len(found)
        return rows[:count], representatives[:count]

    def _search(self, keys: pa.Table, hashes: Hashes) -> tuple[RowNumbers, RowNumbers]:
        holders = self._levels[0].get(hashes)
        rows = np.flatnonzero(holders != NO_ROW)
        if len(rows) < len(keys):
            holders, hashes = holders.take(rows), hashes.take(rows)
        holders = holders.astype(np.intp)
        unsettled = np.flatnonzero(self._differ(keys, rows, hashes, holders))
        for level in self._levels[1:]:
            if not len(unsettled):
                break
            holders[unsettled] = found = level.get(hashes.take(unsettled))
            unsettled = unsettled.take(np.flatnonzero(found != NO_ROW))
            differ = self._differ(keys, rows[unsettled], hashes[unsettled], holders[unsettled])
            unsettled = unsettled[differ]
        holders[unsettled] = NO_ROW
        kept = np.flatnonzero(holders != NO_ROW)
        return (rows, holders) if len(kept) == len(rows) else (rows.take(kept), holders.take(kept))

    def _differ(
        self, keys: pa.Table, rows: RowNumbers, hashes: Hashes, holders: RowNumbers
    ) -> Mask:
        """Say for these rows, with these hashes, whether their keys differ from the holders'."""
        differ: Mask = self._hashes.take(holders) != hashes
        compared = list(range(keys.num_columns))
        # After equal columns, no two integers hash alike, so a last integer needs no comparing.
        last = keys[-1], self._keys[-1]
        if all(pa.types.is_signed_integer(each.type) and not each.null_count for each in last):
            compared.pop()
        for at in compared:
            alike = np.flatnonzero(~differ)
            kind = common_key_type(keys.field(at), self._keys.field(at))
            theirs = taken(keys.select([at]), rows.take(alike))[0].cast(kind)
            ours = taken(self._keys.select([at]), holders.take(alike))[0].cast(kind)
            differ[alike] = ~as_mask(compare("equal", theirs, ours))
        return differ

    def pairs(self, keys: pa.Table) -> tuple[RowNumbers, RowNumbers]:
        """Pair each row of `keys`, in order, with every indexed row that has its key."""
        rows, representatives = self.find(keys)
        if not self._has_duplicates:
            return rows, representatives
        with self._sorting:
            members, bounds = self._members = self._members or self._sorted_members()
        starts = bounds.take(representatives)
        counts = bounds.take(representatives + 1) - starts
        places = np.repeat(starts - np.cumsum(counts) + counts, counts)
        return np.repeat(rows, counts), members.take(places + np.arange(len(places)))

    def _sorted_members(self) -> tuple[RowNumbers, RowNumbers]:
        """Return the rows in order of their representatives, and where those of each start."""
        count = len(self.representatives)
        bounds = np.cumsum(np.bincount(self.representatives - NO_ROW, minlength=count + 1))
        # Sorting both packed together is several times as fast as `argsort`.
        bits = count.bit_length()
        return np.sort((self.representatives << bits) | np.arange(count)) & (2**bits - 1), bounds
