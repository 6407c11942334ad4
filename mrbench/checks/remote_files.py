"""Lets DuckDB read files that have no path here. Its own extensions would have to be downloaded."""

import re
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import duckdb
from fsspec import AbstractFileSystem

from mrbench.storage.location import Location


def register(connection: duckdb.DuckDBPyConnection, files: Iterable[Location]) -> None:
    """Have a connection find these files by their URLs. Only their bytes come from us."""
    remote = {str(file): file for file in files if not file.is_mounted}
    if remote:
        connection.register_filesystem(_KnownFiles(remote))


class _KnownFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = ("mrbench", "s3", "hdfs", "node")
    cachable = False

    def __init__(self, files: dict[str, Location]) -> None:
        super().__init__()
        self._files = files

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def glob(self, path: str, *_: object, **__: object) -> list[str]:
        """Undo `views.file_list`, whose patterns each match one file."""
        return [re.sub(r"\[([*?[])]", r"\1", path)]

    def info(self, path: str, **_: object) -> dict[str, Any]:
        if path not in self._files:
            raise FileNotFoundError(path)
        return {"name": path, "size": self._files[path].size, "type": "file"}

    def modified(self, path: str) -> datetime:
        """Return any fixed time. A connection is not kept, so nothing that it caches goes stale."""
        return datetime.fromtimestamp(0, UTC)

    def open(self, path: str, mode: str = "rb", *_: object, **__: object) -> "_SharedHandle":
        return _SharedHandle(self._files[path])


class _SharedHandle:
    """A file that DuckDB's threads read at once, each with a `seek` and then a `read`.

    A read without a seek goes on where the last one ended, whichever thread made that.
    """

    def __init__(self, file: Location) -> None:
        self._reading = partial(file.storage.reading, file.path, name_host=True)
        with self._reading():
            self._source = file.open()
        self._lock = threading.Lock()
        self._sought: dict[int, int] = {}  # by thread

    def seek(self, offset: int) -> None:
        with self._lock:
            self._sought[threading.get_ident()] = self._source.seek(offset)

    def tell(self) -> int:
        return self._source.tell()

    def read(self, size: int) -> bytes:
        with self._lock, self._reading():
            if threading.get_ident() in self._sought:
                self._source.seek(self._sought.pop(threading.get_ident()))
            else:  # the file is read in order, so any other thread's seek is spent
                self._sought.clear()
            return self._source.read(size)

    def close(self) -> None:
        self._source.close()
