"""A file system that the driver and every node have mounted at the same place."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pyarrow import fs

from mrbench.errors import DataError
from mrbench.files import atomically, sync_folder
from mrbench.storage.base import Entry, Identity, Storage


class SharedFileSystem(Storage):
    def absolute(self, path: Path) -> Path:
        return path.absolute()

    def entries(self, folder: Path) -> list[Entry]:
        # pyarrow asks the server about each file, and leaves out a link whose target is gone.
        with os.scandir(folder) as found:
            return [Entry(Path(each.path), each.is_dir()) for each in found]

    def identity(self, path: Path) -> Identity:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):  # opening a pipe would wait for ever
            raise DataError(f"{path} is not a regular file")
        # No copy or `touch` can put back a file's ctime, as they can its mtime.
        return Identity(found.st_size, f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}")

    def open(self, path: Path) -> BinaryIO:
        try:
            return super().open(path)
        except UnicodeEncodeError:
            raise DataError(f"the name {str(path)!a} is not UTF-8: rename it") from None

    @contextmanager
    def create(self, path: Path) -> Iterator[BinaryIO]:
        """Open a file to write, which appears whole and on disk, or not at all."""
        with atomically(path) as draft, super().create(draft) as sink:
            yield sink
        sync_folder(path.parent)

    def __reduce__(self) -> str:
        return "SHARED"


SHARED = SharedFileSystem(fs.LocalFileSystem())
