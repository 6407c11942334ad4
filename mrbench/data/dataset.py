"""What a data set is: eight files, as they were when it was opened."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rich.filesize import decimal as readable

from mrbench.errors import DataError

Format = Literal["tbl", "parquet"]


@dataclass(frozen=True)
class TableFile:
    table: str
    path: Path
    size: int
    stamp: str

    @classmethod
    def at(cls, table: str, path: Path) -> TableFile:
        try:
            stat = path.stat()
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from error
        # No copy or `touch` can put back a file's ctime, as they can its mtime.
        stamp = f"{stat.st_ino}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        return cls(table, path, stat.st_size, stamp)


@dataclass(frozen=True)
class Split:
    """One map task's share of a file: a range of bytes for text, of row groups for Parquet."""

    file: TableFile
    start: int
    stop: int


@dataclass(frozen=True)
class Dataset:
    folder: Path
    format: Format
    sf: float
    files: dict[str, TableFile]

    def __str__(self) -> str:
        size = readable(sum(file.size for file in self.files.values()))
        return f"SF {self.sf:g} {self.format}, {size} in {self.folder}"

    def require_unchanged(self) -> None:
        for file in self.files.values():
            if TableFile.at(file.table, file.path) != file:
                raise DataError(f"{file.path} changed during the run: run again once it is final")
