"""The parts of the input that a host has copied to its own disk.

A copy is a sparse file, with each byte at its own offset. Beside it, an empty file for each range
says that the range is whole, so that workers can copy side by side without a lock.
"""

import hashlib
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mrbench.files import writing_to
from mrbench.storage import parquet, ranges
from mrbench.storage.base import Block, Identity, Storage
from mrbench.storage.location import Location
from mrbench.storage.node_disk import read_range
from mrbench.storage.ranges import Range
from mrbench.storage.remote import Changed, ranged_file
from mrbench.storage.table import Piece

_COPIED_AT_ONCE = 16 << 20  # bytes
_LAST_LINE = 64 << 10  # bytes. The rest of a longer one comes from the origin


@dataclass(frozen=True)
class Copies(Storage):
    """Another storage, read from this host's copies wherever it has them."""

    kind = "local"

    origin: Storage
    folders: Mapping[str, Path]  # by host

    def url(self, path: Path) -> str:
        return self.origin.url(path)

    def identity(self, path: Path) -> Identity:
        return self.origin.identity(path)

    def open(self, path: Path, identity: Identity | None = None) -> BinaryIO:
        held = self._copied(path)
        if not held:
            return self.origin.open(path, identity)
        identity = identity or self.identity(path)
        original = Location(path, self.origin, identity)
        return ranged_file(identity.size, partial(_read, self._copy(path), held, original))

    def local_ranges(self, path: Path, blocks: Sequence[Block] | None) -> list[Range]:
        return self._copied(path) or self.origin.local_ranges(path, ()) or []

    def add(self, path: Path, identity: Identity, wanted: Sequence[Range]) -> int:
        """Copy those of a file's ranges that this host lacks, and return their bytes."""
        held = self.local_ranges(path, None)
        missing = [part for each in ranges.merged(wanted) for part in ranges.without(each, held)]
        if not missing:
            return 0
        copy = self._copy(path)
        original = Location(path, self.origin, identity)
        with writing_to(copy.parent):
            _marks(copy).mkdir(exist_ok=True)  # which fails once the run has removed its folder
            copy.touch()
            with copy.open("r+b") as sink:
                for start, stop in missing:
                    sink.seek(start)
                    for at in range(start, stop, _COPIED_AT_ONCE):
                        sink.write(_from_origin(original, at, min(at + _COPIED_AT_ONCE, stop)))
                sink.flush()
                os.fsync(sink.fileno())  # or the disk would still be writing during the timing
            for start, stop in missing:
                (_marks(copy) / f"{start}-{stop}").touch()
        return ranges.length(missing)

    def _copy(self, path: Path) -> Path:
        name = hashlib.sha256(os.fsencode(self.origin.url(path))).hexdigest()[:32]
        return self.folders[socket.gethostname()] / name

    def _copied(self, path: Path) -> list[Range]:
        if socket.gethostname() not in self.folders:  # it joined during the execution
            return []
        names = (mark.name.partition("-") for mark in _marks(self._copy(path)).glob("*"))
        return ranges.merged((int(start), int(stop)) for start, _, stop in names)


def copy_pieces(folders: Mapping[str, Path], pieces: Sequence[Piece]) -> int:
    """Copy to this host what map tasks read of these pieces, and return the bytes."""
    size = 0
    for piece in pieces:
        file = piece.file
        copies = Copies(file.storage, folders)
        size += copies.add(file.path, Identity(file.size, file.stamp), _bytes_of(piece))
    return size


def _bytes_of(piece: Piece) -> list[Range]:
    file = piece.file
    if file.is_read_whole or piece.length == file.extent:
        return [(0, file.size)]
    if file.splits_anywhere:  # its reader looks a byte back, and reads its last line to the end
        return [(max(0, piece.start - 1), min(piece.stop + _LAST_LINE, file.size))]
    return parquet.byte_ranges(piece)


def _marks(copy: Path) -> Path:
    return copy.with_suffix(".ranges")


def _read(copy: Path, held: list[Range], original: Location, start: int, stop: int) -> bytes:
    parts = {each: read_range(copy, *each) for each in ranges.within((start, stop), held)}
    parts |= {each: _from_origin(original, *each) for each in ranges.without((start, stop), held)}
    return b"".join(parts[each] for each in sorted(parts))


def _from_origin(original: Location, start: int, stop: int) -> bytes:
    with original.storage.reading(original.path, name_host=True), original.open() as source:
        source.seek(start)
        data = source.read(stop - start)
        if len(data) < stop - start:
            raise Changed()
    return data
