"""A file system that the driver and every node have mounted at the same place."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mrbench.errors import DataError
from mrbench.files import atomically, sync_folder
from mrbench.storage.base import Entry, Identity, Storage, Writer


class SharedFileSystem(Storage):
    kind = "shared"

    def url(self, path: Path) -> str:
        return str(path)

    def absolute(self, path: Path) -> Path:
        return path.absolute()

    def entries(self, folder: Path) -> list[Entry]:
        with os.scandir(folder) as found:
            return [Entry(Path(each.path), each.is_dir()) for each in found]

    def is_file(self, path: Path) -> bool:
        return path.is_file()

    def identity(self, path: Path) -> Identity:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):  # opening a pipe would wait for ever
            raise DataError(f"{path} is not a regular file")
        # No copy or `touch` can put back a file's ctime, as they can its mtime.
        return Identity(found.st_size, f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}")

    def open(self, path: Path, identity: Identity | None = None) -> BinaryIO:
        try:
            str(path).encode()
        except UnicodeEncodeError:  # DuckDB could not be told of it
            raise DataError(f"the name {str(path)!a} is not UTF-8: rename it") from None
        # The default is the file system's block, which on Lustre and GPFS is megabytes.
        return path.open("rb", buffering=8192)

    @contextmanager
    def create(self, path: Path) -> Iterator[BinaryIO]:
        """Open a file to write, which appears whole and on disk, or not at all."""
        with atomically(path) as draft, draft.open("wb") as sink:
            yield sink
        sync_folder(path.parent)

    def write(self, path: Path, writer: Writer) -> None:
        with self.create(path) as sink:
            writer(sink)

    def move(self, path: Path, target: Path) -> None:
        path.rename(target)

    def remove(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def server(self, path: Path) -> str | None:
        from mrbench.storage.mounts import mounts_of  # the command line's help must not wait for it

        (mount,) = mounts_of([path])
        return mount.server

    def __reduce__(self) -> str:
        return "SHARED"


SHARED = SharedFileSystem()
