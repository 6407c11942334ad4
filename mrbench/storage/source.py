"""Opens a file to read, counting its bytes and the time spent waiting for them."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO, cast

from mrbench.errors import DataError
from mrbench.storage import ranges
from mrbench.storage.base import Block
from mrbench.storage.faults import Fault
from mrbench.storage.location import Location
from mrbench.storage.splits import Removed
from mrbench.storage.table import TableFile

#: Entered while waiting for the storage, as against parsing.
Timer = Callable[[], AbstractContextManager[object]]


class MeteredFile(io.BufferedIOBase):
    """A file that is read on the calling thread, under a timer."""

    def __init__(self, location: Location, reading: Timer, blocks: Sequence[Block] | None) -> None:
        self.bytes_read = 0
        #: Those of them that this host's own disk gave.
        self.bytes_local = 0
        self._reading = reading
        with reading():  # a shared file system may take long to open one
            self._file = location.open()
            self.local_ranges = location.storage.local_ranges(location.path, blocks)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int | None = -1, /) -> bytes:
        with self._reading():
            data = self._file.read(-1 if size is None else size)
        self.bytes_read += len(data)
        if self.local_ranges:
            stop = self._file.tell()
            own = ranges.within((stop - len(data), stop), self.local_ranges)
            self.bytes_local += ranges.length(own)
        return data

    def readline(self, size: int | None = -1, /) -> bytes:
        with self._reading():
            return self._file.readline(-1 if size is None else size)

    def close(self) -> None:
        if hasattr(self, "_file"):  # Python also closes what failed to open
            self._file.close()
        super().close()


@contextmanager
def metered(
    location: Location, reading: Timer, blocks: Sequence[Block] | None = None
) -> Iterator[MeteredFile]:
    """Open a file, and report whatever goes wrong while it is open with its name."""
    try:
        with (
            location.storage.reading(location.path, name_host=True),
            MeteredFile(location, reading, blocks) as source,
        ):
            yield source
    except Fault as fault:
        raise DataError(f"{location}: {fault}") from None


@contextmanager
def opened(file: TableFile | Removed, reading: Timer = nullcontext) -> Iterator[BinaryIO]:
    """Open a table's file like that, for a reader that needs no counts."""
    with metered(file.location, reading) as source:
        yield cast(BinaryIO, source)
