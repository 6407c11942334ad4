"""Lets DuckDB read files that have no path here. Its own extensions would have to be downloaded."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, BinaryIO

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

    def open(self, path: str, mode: str = "rb", *_: object, **__: object) -> BinaryIO:
        return self._files[path].open()
