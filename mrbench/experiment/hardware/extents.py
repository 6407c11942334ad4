"""Shares out the data among readers, so that none finds what another has just read."""

from collections.abc import Mapping
from pathlib import Path

from mrbench.experiment.hardware.disks import Extent

_UNIT = 1 << 20  # smaller files would measure opening, and O_DIRECT needs aligned ranges
_MOST_FILES = 64  # for one reader, which keeps its message small


class DataCursor:
    """Goes through the data's files, and starts again at their end."""

    def __init__(self, sizes: Mapping[Path, int]) -> None:
        self._files = [(path, size - size % _UNIT) for path, size in sizes.items() if size >= _UNIT]
        #: The bytes that can be read.
        self.size = sum(size for _, size in self._files)
        self._file = 0
        self._offset = 0

    def take(self, size: int) -> list[Extent]:
        """Return the next extents, of about so many bytes in all."""
        left = max(_UNIT, size - size % _UNIT)
        extents: list[Extent] = []
        while left and len(extents) < _MOST_FILES:
            path, end = self._files[self._file]
            stop = min(end, self._offset + left)
            extents.append(Extent(path, self._offset, stop))
            left -= stop - self._offset
            self._offset = stop % end
            if stop == end:
                self._file = (self._file + 1) % len(self._files)
        return extents
