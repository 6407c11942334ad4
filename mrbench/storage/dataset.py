"""What a data set is: the files of eight tables, as they were when it was opened."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal

from rich.filesize import decimal as readable

from mrbench.errors import DataError
from mrbench.plan.schema import Schemas, most_rows
from mrbench.queries.tpch.schema import INPUTS, KEY, SCHEMAS

#: Of generated data.
Format = Literal["tbl", "parquet"]
#: Most builds of dbgen end each line with a pipe, which reads as one more column.
END = "(end)"


@dataclass(frozen=True)
class Dialect:
    """How a text file is written."""

    separator: str
    quoted: bool
    #: The lines before its rows, such as a header; and their bytes.
    skipped: int
    start: int
    compression: str | None
    newline: bytes = b"\n"  # which also stands for CRLF


@dataclass(frozen=True)
class TableFile:
    table: str
    path: Path
    size: int
    stamp: str
    #: What splits range over: bytes of text, row groups of Parquet, or 1 if it is compressed text.
    extent: int = 1
    names: tuple[str, ...] = ()  # its columns: TPC-H's names, and placeholders for any others
    dialect: Dialect | None = None  # None for Parquet
    #: Columns that are not in the file, and the values that folders named `column=value` give.
    constants: tuple[tuple[str, str], ...] = ()
    padded: tuple[str, ...] = ()  # columns whose values are filled up with blanks
    headings: tuple[str, ...] = ()  # a Parquet file's own names for its columns, where they differ

    @property
    def format(self) -> str:
        if self.dialect is None:
            return "parquet"
        kind = "tbl" if self.dialect.separator == "|" else "csv"
        return f"{kind}.{self.dialect.compression}" if self.dialect.compression else kind

    @property
    def local_path(self) -> Path:
        """Its path on a file system that the nodes have mounted."""
        return self.path

    @property
    def splits_anywhere(self) -> bool:
        return self.dialect is not None and not self.dialect.compression

    def held(self, columns: Sequence[str]) -> list[str]:
        """Return those of the columns that are in the file, as against its folders' names."""
        return [name for name in columns if name in self.names]

    def spelled(self, columns: Sequence[str]) -> list[str]:
        """Return the file's own names for those of the columns that it holds."""
        headings = self.headings or self.names
        return [headings[self.names.index(name)] for name in self.held(columns)]

    @property
    def row_marker(self) -> str:
        """Name a column that tells rows from other lines: a key, if the file holds one."""
        schema = INPUTS[self.table]
        held = self.held(schema.names)
        return next((name for name in held if schema.field(name).type == KEY), held[0])


def size_and_stamp(path: Path) -> tuple[int, str]:
    try:
        stat = path.stat()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    # No copy or `touch` can put back a file's ctime, as they can its mtime.
    return stat.st_size, f"{stat.st_ino}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


@dataclass(frozen=True)
class Piece:
    file: TableFile
    start: int
    stop: int


@dataclass(frozen=True)
class Removed:
    """A Parquet file of the keys of deleted orders, and their range."""

    path: Path
    least: int
    most: int


@dataclass(frozen=True)
class Split:
    """One map task's share of a table."""

    table: str
    pieces: tuple[Piece, ...]
    removed: tuple[Removed, ...] | None = None  # None where orders are never deleted


def divide(files: Sequence[TableFile], bounds: Sequence[int]) -> Iterator[Split]:
    """Cut the files, laid end to end, at these places in their extents."""
    starts = [0, *accumulate(file.extent for file in files)]
    for low, high in pairwise(bounds):
        spanned = range(bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high))
        pieces = (
            Piece(files[at], max(low - starts[at], 0), min(high - starts[at], files[at].extent))
            for at in spanned
        )
        yield Split(files[0].table, tuple(pieces))


@dataclass(frozen=True)
class Dataset:
    folder: Path
    sf: float
    tables: dict[str, tuple[TableFile, ...]]
    #: The tables that have empty rows, or values spelled like 1.0 for a key. The whole check fills
    #: this in, so that other engines need to allow for such things only where they occur.
    irregular: set[str] = field(default_factory=set, compare=False)
    #: Whether it is a few rows that no generator wrote, of which only single values are checked.
    hand_made: bool = False

    def __str__(self) -> str:
        size = readable(sum(map(self.size, self.tables)))
        caveat = "; made by hand, so only its single values are checked" if self.hand_made else ""
        return f"SF {self.sf:g} {self.format}, {size} in {self.folder}{caveat}"

    @property
    def format(self) -> str:
        return "+".join(sorted({files[0].format for files in self.tables.values()}))

    @property
    def schemas(self) -> Schemas:
        return SCHEMAS

    @property
    def most_rows(self) -> float:
        """About how many rows its longest table has."""
        return most_rows(self.schemas.values(), self.sf)

    def columns(self, table: str) -> list[str]:
        return list(INPUTS[table].names)

    @property
    def files(self) -> list[TableFile]:
        return [file for files in self.tables.values() for file in files]

    def size(self, table: str) -> int:
        return sum(file.size for file in self.tables[table])

    def splits(self, table: str, count: int) -> list[Split]:
        """Exactly `count` splits of plain text. Of others, no more than row groups or files."""
        files = self.tables[table]
        extent = sum(file.extent for file in files)
        count = count if files[0].splits_anywhere else min(count, extent)
        return list(divide(files, [extent * at // count for at in range(count + 1)]))

    def head(self, share: float) -> Dataset:
        """About this share of each table, from its start."""

        def first(files: tuple[TableFile, ...]) -> tuple[TableFile, ...]:
            extent = sum(file.extent for file in files)
            (split,) = divide(files, [0, min(extent, math.ceil(extent * share))])
            return tuple(replace(piece.file, extent=piece.stop) for piece in split.pieces)

        return replace(self, tables={name: first(files) for name, files in self.tables.items()})

    def require_unchanged(self) -> None:
        for file in self.files:
            if size_and_stamp(file.path) != (file.size, file.stamp):
                raise DataError(f"{file.path} changed during the run: run again once it is final")
