"""Files that a run itself has put on its nodes' disks: generated data, and output."""

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from mrbench import children
from mrbench.storage.base import Block, Entry, Identity, Storage, Writer
from mrbench.storage.location import Location
from mrbench.storage.ranges import Range
from mrbench.storage.remote import ranged_file
from mrbench.storage.shared import SHARED

T = TypeVar("T")

#: Calls a function on one particular worker, from any other.
Caller = Callable[[Callable[[], Any]], Any]

_SENT_AT_ONCE = 4 << 20  # bytes. One worker may answer all the cluster's threads at once


@dataclass(frozen=True)
class NodeDisk(Storage):
    """A folder on one host. Other hosts' workers read it through the worker that owns it."""

    kind = "local"
    can_change = False

    host: str
    folder: Path
    worker: str
    caller: Caller = field(compare=False)

    def url(self, path: Path) -> str:
        return f"node://{self.host}{path}"

    def on_host(self, path: Path) -> Path:
        """Return the name that a file has on its own host."""
        return self.folder / path.relative_to("/")

    def identity(self, path: Path) -> Identity:
        return self._ask(partial(SHARED.identity, self.on_host(path)))

    def open(self, path: Path, identity: Identity | None = None) -> BinaryIO:
        if self._is_here:
            return SHARED.open(self.on_host(path))
        size, _ = identity or self.identity(path)
        return ranged_file(size, partial(self._fetch, self.on_host(path)))

    def local_ranges(self, path: Path, blocks: Sequence[Block] | None) -> list[Range]:
        return [(0, self.identity(path).size)] if self._is_here else []

    @property
    def _is_here(self) -> bool:
        return self.host == socket.gethostname()

    def _fetch(self, file: Path, start: int, stop: int) -> bytes:
        starts = range(start, stop, _SENT_AT_ONCE)
        reads = (partial(read_range, file, at, min(at + _SENT_AT_ONCE, stop)) for at in starts)
        return b"".join(map(self._ask, reads))

    def _ask(self, function: Callable[[], T]) -> T:
        if self._is_here:
            return function()
        found: T = children.in_worker(partial(self.caller, function))
        return found


def read_range(file: Path, start: int, stop: int) -> bytes:
    with file.open("rb", buffering=8192) as source:
        source.seek(start)
        data = source.read(stop - start)
    if len(data) < stop - start:
        raise OSError(f"Its copy on {socket.gethostname()} was cut short")
    return data


@dataclass(frozen=True)
class OwnDisks(Storage):
    """Has each host write to its own disk. `NodeDisk` reads the files."""

    kind = "local"

    folders: Mapping[str, Path]  # by host

    def url(self, path: Path) -> str:
        return str(self._here(path))

    def identity(self, path: Path) -> Identity:
        return SHARED.identity(self._here(path))

    def open(self, path: Path, identity: Identity | None = None) -> BinaryIO:
        return SHARED.open(self._here(path))

    def write(self, path: Path, writer: Writer) -> None:
        SHARED.write(self._here(path), writer)

    def _here(self, path: Path) -> Path:
        return self.folders[socket.gethostname()] / path.relative_to("/")


@dataclass(frozen=True)
class Scattered(Storage):
    """Shows files of several storages as one tree, so that it can be opened as a data set."""

    kind = "local"

    files: Mapping[Path, Location]

    def url(self, path: Path) -> str:
        return str(self.files.get(path, path))

    def entries(self, folder: Path) -> list[Entry]:
        inside = (path.relative_to(folder) for path in self.files if path.is_relative_to(folder))
        return list({Entry(folder / each.parts[0], len(each.parts) > 1) for each in inside})

    def identity(self, path: Path) -> Identity:
        if path not in self.files or not (identity := self.files[path].identity):
            raise FileNotFoundError("No such file")
        return identity

    def open(self, path: Path, identity: Identity | None = None) -> BinaryIO:
        self.identity(path)
        return self.files[path].open()
