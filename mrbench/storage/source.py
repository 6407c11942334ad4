"""Opens a file to read, counting its bytes and the time spent waiting for them."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import cast

from mrbench.errors import DataError
from mrbench.storage.faults import Fault
from mrbench.storage.splits import Removed
from mrbench.storage.table import TableFile

#: Entered while waiting for the storage, as against parsing.
Timer = Callable[[], AbstractContextManager[object]]


class MeteredFile(io.BufferedReader):
    """A file that is read on the calling thread, under a timer."""

    def __init__(self, file: TableFile | Removed, reading: Timer) -> None:
        self.bytes_read = 0
        self._reading = reading
        with reading():  # a shared file system may take long to open one
            super().__init__(cast(io.RawIOBase, file.storage.open(file.path)))

    def read(self, size: int | None = -1, /) -> bytes:
        with self._reading():
            data = super().read(size)
        self.bytes_read += len(data)
        return data

    def readline(self, size: int | None = -1, /) -> bytes:
        with self._reading():
            return super().readline(size)


@contextmanager
def opened(file: TableFile | Removed, reading: Timer = nullcontext) -> Iterator[MeteredFile]:
    """Open a file, and report whatever goes wrong while it is open with its name."""
    try:
        with file.storage.reading(file.path, name_host=True), MeteredFile(file, reading) as source:
            yield source
    except Fault as fault:
        raise DataError(f"{file.storage.url(file.path)}: {fault}") from None
