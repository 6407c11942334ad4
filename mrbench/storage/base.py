"""What the harness needs from a place that holds files."""

import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple, TypeVar

from mrbench.errors import DataError, StorageError, UsageError
from mrbench.storage.ranges import Range

T = TypeVar("T")
U = TypeVar("U")

# A file server takes a millisecond over each question, and S3 twenty, but they answer many at once.
_QUESTIONS_AT_ONCE = 32
_FILES_PER_BATCH = 64

#: Writes a whole file. It is called again if the storage has to start the file anew.
Writer = Callable[[BinaryIO], object]


class Entry(NamedTuple):
    """A file or a folder in a listing."""

    path: Path
    is_folder: bool


class Identity(NamedTuple):
    """What tells a file from an earlier one at the same path, without reading it."""

    size: int
    stamp: str


class Block(NamedTuple):
    """A range of a file's bytes, and the short names of the hosts whose own disks hold it."""

    start: int
    stop: int
    hosts: tuple[str, ...]


class Storage(ABC):
    """Files that can be read in ranges.

    It is pickled into every map task, so it holds no connection and no secret. Its methods raise
    OSError, which `reading` and `writing` word for users.
    """

    #: What `results.queries` has in `storage` for a run that reads it.
    kind: ClassVar[str]
    #: Whether anything but this run can write to it.
    can_change: ClassVar[bool] = True

    @abstractmethod
    def url(self, path: Path) -> str:
        """Return the name by which users and DuckDB know a file."""

    @abstractmethod
    def identity(self, path: Path) -> Identity:
        """Return a file's size, and a stamp that changes whenever the file does."""

    @abstractmethod
    def open(self, path: Path, identity: Identity | None = None) -> BinaryIO:
        """Open a file, with so small a buffer that a seek and a read fetch only that range.

        Its identity, if that is known, saves asking for it.
        """

    def entries(self, folder: Path) -> list[Entry]:
        """List what is directly in a folder."""
        raise NotImplementedError

    def write(self, path: Path, writer: Writer) -> None:
        """Write a file, which appears whole and durable, or not at all."""
        raise NotImplementedError

    def move(self, path: Path, target: Path) -> None:
        """Give a file another path."""
        raise NotImplementedError

    def remove(self, folder: Path) -> None:
        """Remove a folder and all that is in it, if there is one."""
        raise NotImplementedError

    def absolute(self, path: Path) -> Path:
        """Return a path that means the same on every node."""
        return path

    def is_file(self, path: Path) -> bool:
        try:
            self.identity(path)
        except FileNotFoundError:
            return False
        return True

    def identities(self, paths: Sequence[Path]) -> list[Identity]:
        """Identify many files side by side, or refuse the first that cannot be."""

        def identify(start: int) -> list[Identity]:
            found = []
            for path in paths[start : start + _FILES_PER_BATCH]:
                with self.reading(path):
                    found.append(self.identity(path))
            return found

        batches = side_by_side(identify, range(0, len(paths), _FILES_PER_BATCH))
        return [identity for batch in batches for identity in batch]

    def blocks(self, paths: Sequence[Path]) -> list[tuple[Block, ...]] | None:
        """Return each file's blocks, or None if all hosts are equally far from its bytes."""
        return None

    def local_ranges(self, path: Path, blocks: Sequence[Block] | None) -> list[Range] | None:
        """Return the bytes of a file that this host's own disk holds. None if that is unknown."""
        return []

    def server(self, path: Path) -> str | None:
        """Name what serves a path over the network, such as `the file server nfs1`."""
        return None

    @contextmanager
    def reading(self, path: Path, name_host: bool = False) -> Iterator[None]:
        """Turn a failure to list, identify or read this path into a message."""
        try:
            yield
        except OSError as error:
            host = f" on {socket.gethostname()}" if name_host else ""
            kind = DataError if isinstance(error, FileNotFoundError) else StorageError
            raise kind(f"cannot read {self.url(path)}{host}: {_cause(error)}") from None

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Turn a failure to write, move or remove this path into a message."""
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot write to {self.url(path)}: {_cause(error)}") from None


def side_by_side(ask: Callable[[T], U], items: Collection[T]) -> list[U]:
    """Ask a server about many things at once. Return the answers in order, or the first error."""
    if len(items) == 1:  # as for most tables, and a thread costs more than a local file does
        return list(map(ask, items))
    with ThreadPoolExecutor(_QUESTIONS_AT_ONCE) as threads:
        return list(threads.map(ask, items))


def short_name(host: str) -> str:
    """Return a host's name without its domain, which one system gives and another does not."""
    is_address = host.replace(".", "").isdigit()
    return host if is_address else host.partition(".")[0].lower()


def _cause(error: OSError) -> str:
    """Leave out the system's own words, which repeat the path."""
    return os.strerror(error.errno) if error.errno else str(error)
