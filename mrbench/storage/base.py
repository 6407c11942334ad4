"""What the harness needs from a place that holds files."""

import os
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pyarrow import fs

from mrbench.errors import DataError

# A file server takes about a millisecond over each question, but answers many at once.
_QUESTIONS_AT_ONCE = 32
_FILES_PER_BATCH = 64


class Entry(NamedTuple):
    """A file or a folder in a listing."""

    path: Path
    is_folder: bool


class Identity(NamedTuple):
    """What tells a file from an earlier one at the same path, without reading it."""

    size: int
    stamp: str


@dataclass(frozen=True)
class Storage:
    """A file system of pyarrow's. Each kind overrides what it knows better than pyarrow does.

    It is pickled into every map task. Its methods raise OSError, which `reading` words for users.
    """

    filesystem: fs.FileSystem
    #: What stands before a path in its URL, such as `s3://`.
    prefix: str = ""

    def absolute(self, path: Path) -> Path:
        """Return a path that means the same on every node."""
        return path

    def entries(self, folder: Path) -> list[Entry]:
        """List what is directly in a folder."""
        found = self.filesystem.get_file_info(fs.FileSelector(str(folder)))
        return [Entry(Path(each.path), each.type == fs.FileType.Directory) for each in found]

    def identity(self, path: Path) -> Identity:
        """Return a file's size, and a stamp that changes whenever the file does."""
        found = self.filesystem.get_file_info(str(path))
        if not found.is_file:
            raise FileNotFoundError("No such file")
        return Identity(found.size, str(found.mtime_ns))

    def identities(self, paths: Sequence[Path]) -> list[Identity]:
        """Identify many files side by side, or refuse the first that cannot be."""

        def identify(start: int) -> list[Identity]:
            found = []
            for path in paths[start : start + _FILES_PER_BATCH]:
                with self.reading(path):
                    found.append(self.identity(path))
            return found

        with ThreadPoolExecutor(_QUESTIONS_AT_ONCE) as threads:
            batches = threads.map(identify, range(0, len(paths), _FILES_PER_BATCH))
            return [identity for batch in batches for identity in batch]

    def open(self, path: Path) -> BinaryIO:
        """Open a file, unbuffered, so that a seek and a read fetch only that range of bytes."""
        source: BinaryIO = self.filesystem.open_input_file(str(path))
        return source

    @contextmanager
    def create(self, path: Path) -> Iterator[BinaryIO]:
        """Open a file to write, with its bytes stored as they are given."""
        with self.filesystem.open_output_stream(str(path), compression=None) as sink:
            yield sink

    def hosts(self, path: Path, start: int, stop: int) -> frozenset[str]:
        """Name the hosts whose own disks hold these bytes: none, if all are equally far away."""
        return frozenset()

    def url(self, path: Path) -> str:
        """Return the name by which users, DuckDB and Spark know a file."""
        return f"{self.prefix}{path}"

    @contextmanager
    def reading(self, path: Path, name_host: bool = False) -> Iterator[None]:
        """Turn a failure to list, identify or read this path into a message."""
        try:
            yield
        except OSError as error:
            host = f" on {socket.gethostname()}" if name_host else ""
            # pyarrow's own words repeat the path.
            cause = os.strerror(error.errno) if error.errno else error
            raise DataError(f"cannot read {self.url(path)}{host}: {cause}") from None
