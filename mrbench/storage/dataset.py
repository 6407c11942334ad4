"""What a data set is: the files of some tables, as they were when it was opened."""

from __future__ import annotations

import bisect
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby
from pathlib import Path
from typing import BinaryIO, ClassVar, Literal, overload

import pyarrow as pa
from rich.filesize import decimal as readable

from mrbench.errors import DataError
from mrbench.plan.schema import Schemas, TableSchema, most_rows
from mrbench.storage.base import Storage
from mrbench.storage.shared import SHARED
from mrbench.storage.sql import Selection, SqlSyntax

#: The name of the empty column after a separator that ends each line.
END = "(end)"

_LARGEST_SAMPLE = 64 << 20  # bytes of text, which is about a split of the default size
_LEAST_PART_IN_STRETCHES = 8  # where stretches lie closer, reading on is faster than seeking


@dataclass(frozen=True)
class TableDefinition(ABC):
    """A table's schema, and the rules by which its files become rows. Each workload has its own.

    It is pickled into every map task.
    """

    schema: TableSchema
    #: In bytes. A split's reader looks this far for the end of a line.
    longest_line: ClassVar[int] = 65_536
    #: The length of every row, if they have only one.
    row_bytes: ClassVar[int | None] = None
    #: What results call its files' format, if that does not follow from how they are written.
    format: ClassVar[str | None] = None

    @abstractmethod
    def read(
        self, source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool
    ) -> Iterator[pa.Table]:
        """Yield a piece's rows in the schema's types. With `coded`, text may be dictionaries."""

    @abstractmethod
    def selection(self, file: TableFile, irregular: bool, syntax: SqlSyntax) -> Selection:
        """Return SQL that gives the same rows as `read`, from another engine's reader."""

    def fingerprint_salt(self, file: TableFile) -> str:
        """Return what decides a file's rows beside its bytes and its folders' values."""
        return ""


@dataclass(frozen=True)
class Dialect:
    """How a text file is written."""

    separator: str
    quoted: bool
    #: How many lines come before its rows, such as a header.
    skipped: int
    #: The offset of its first row.
    start: int
    compression: str | None
    newline: bytes = b"\n"  # which also stands for CRLF
    #: Whether a line holds separated fields, a JSON object, or plain text.
    syntax: Literal["csv", "jsonl", "txt"] = "csv"
    #: Whether some quotes hold a line break, so that not every line starts a row.
    multiline: bool = False
    #: Offsets are those of the text once it is decompressed and in UTF-8.
    encoding: Literal["utf-8", "utf-16"] = "utf-8"
    #: The bytes of its table's longest line, if that is longer than other engines expect.
    long_line: int | None = None


@dataclass(frozen=True)
class TableFile:
    """One file of a table."""

    definition: TableDefinition
    path: Path
    size: int
    stamp: str
    #: What splits range over: the row groups of Parquet, or the bytes of text. For text that is
    #: read whole, it is the file's weight among the table's other files.
    extent: int = 1
    #: Its columns, by the schema's names. Any others have placeholders.
    names: tuple[str, ...] = ()
    dialect: Dialect | None = None  # None for Parquet
    #: Columns that are not in the file, and the values that folders named `column=value` give.
    constants: tuple[tuple[str, str], ...] = ()
    padded: tuple[str, ...] = ()  # columns whose values are filled up with blanks
    headings: tuple[str, ...] = ()  # the file's own names for its columns, where they differ
    types_digest: int = 0  # tells apart Parquet files that store their columns in other types
    storage: Storage = SHARED
    #: For a sample of a file that cannot be split: the bytes of text after which to stop.
    stop_after: int | None = None
    #: For a sample that keeps all the splits: the rows that each of them gives at most.
    rows_per_split: int | None = None

    @classmethod
    def at(
        cls, definition: TableDefinition, paths: Sequence[Path], storage: Storage = SHARED
    ) -> list[TableFile]:
        """Return files with their identities, and nothing yet about their contents."""
        return [
            cls(definition, path, *identity, storage=storage)
            for path, identity in zip(paths, storage.identities(paths), strict=True)
        ]

    @property
    def table(self) -> str:
        return self.definition.schema.name

    @property
    def columns(self) -> pa.Schema:
        """The table's columns, whether or not the file holds them."""
        return self.definition.schema.columns

    @property
    def url(self) -> str:
        return self.storage.url(self.path)

    @property
    def local_path(self) -> Path:
        """Its path on a file system that the nodes have mounted."""
        return self.path

    @property
    def format(self) -> str:
        if self.dialect is None:
            return "parquet"
        syntax = "tbl" if self.dialect.separator == "|" else self.dialect.syntax
        kind = self.definition.format or syntax
        return f"{kind}.{self.dialect.compression}" if self.dialect.compression else kind

    @property
    def form(self) -> Hashable:
        """What files must share for another engine to read them with one reader."""
        dialect = self.dialect and replace(self.dialect, start=0)
        return dialect, self.names, self.headings, self.padded, self.types_digest

    @property
    def is_read_whole(self) -> bool:
        """Whether it is text whose rows can be found only from its start."""
        dialect = self.dialect
        if dialect is None:
            return False
        return bool(dialect.compression) or dialect.multiline or dialect.encoding != "utf-8"

    @property
    def splits_anywhere(self) -> bool:
        return self.dialect is not None and not self.is_read_whole

    def held(self, columns: Sequence[str]) -> list[str]:
        """Return those of the columns that are in the file, as against its folders' names."""
        return [name for name in columns if name in self.names]

    def spelled(self, columns: Sequence[str]) -> list[str]:
        """Return the file's own names for those of the columns that it holds."""
        headings = self.headings or self.names
        return [headings[self.names.index(name)] for name in self.held(columns)]


@dataclass(frozen=True)
class Piece:
    """A range of a file's extent."""

    file: TableFile
    start: int
    stop: int

    @classmethod
    def whole(cls, file: TableFile) -> Piece:
        return cls(file, 0, file.extent)


@dataclass(frozen=True)
class Removed:
    """A Parquet file of the keys of deleted rows, and their range. The key is the first column."""

    path: Path
    least: int
    most: int
    storage: Storage = SHARED


@dataclass(frozen=True)
class Split:
    """One map task's share of a table."""

    definition: TableDefinition
    pieces: tuple[Piece, ...]
    removed: tuple[Removed, ...] | None = None  # None where rows are never deleted

    @property
    def table(self) -> str:
        return self.definition.schema.name

    def stretches(self, count: int, size: int) -> Split:
        """Return a sample of a split of bytes: a stretch from anywhere in each of `count` parts.

        Splits of equal size give equal shares of their rows. A small split is returned whole.
        """
        starts = [0, *accumulate(piece.stop - piece.start for piece in self.pieces)]
        part = starts[-1] / count
        if part < _LEAST_PART_IN_STRETCHES * size:
            return self
        # Not at even steps, which may fall in with sorted runs. Each split has its own places.
        places = random.Random(f"{self.pieces[0].file.path.name} {self.pieces[0].start}")
        stretches = []
        for number in range(count):
            low = int(number * part + places.random() * (part - size))
            for at in _spanned(starts, low, low + size):
                piece = self.pieces[at]
                start = piece.start + low - starts[at]
                stop = min(start + size, piece.stop)
                stretches.append(Piece(piece.file, max(start, piece.start), stop))
        return replace(self, pieces=tuple(stretches))


@dataclass(frozen=True)
class Splits(Sequence[Split]):
    """Files laid end to end, and cut at `bounds` in their extents.

    A Split is made only when it is asked for, so a driver pays nothing for each map task.
    """

    files: Sequence[TableFile]
    bounds: Sequence[int]
    added: Mapping[int, tuple[Piece, ...]] = field(default_factory=dict)  # to splits, by index
    removed: tuple[Removed, ...] | None = None

    def __len__(self) -> int:
        return max(len(self.bounds) - 1, 0)

    @overload
    def __getitem__(self, index: int) -> Split: ...
    @overload
    def __getitem__(self, index: slice) -> Splits: ...
    def __getitem__(self, index: int | slice) -> Split | Splits:
        chosen = range(len(self))[index]
        return self._split(chosen) if isinstance(chosen, int) else self._part(chosen)

    @cached_property
    def _starts(self) -> list[int]:
        return _starts(self.files)

    def _split(self, index: int) -> Split:
        low, high = self.bounds[index : index + 2]
        pieces = []
        for at in _spanned(self._starts, low, high):
            file, start = self.files[at], self._starts[at]
            pieces.append(Piece(file, max(low - start, 0), min(high - start, file.extent)))
        return Split(self.files[0].definition, (*pieces, *self.added.get(index, ())), self.removed)

    def _part(self, indexes: range) -> Splits:
        """Return consecutive splits, with only the files that they need."""
        bounds = self.bounds[indexes.start : indexes.stop + 1]
        spanned = _spanned(self._starts, bounds[0], bounds[-1])
        if not spanned:  # they are empty, and need a file only for its definition
            first = min(spanned.start, len(self.files) - 1)
            spanned = range(first, first + 1)
        files = self.files[spanned.start : spanned.stop]
        offset = self._starts[spanned.start]
        added = {at - indexes.start: own for at, own in self.added.items() if at in indexes}
        return Splits(files, [bound - offset for bound in bounds], added, self.removed)


def split_evenly(files: Sequence[TableFile], count: int) -> Splits:
    """Return exactly `count` splits of plain text. Row groups and whole files may allow fewer."""
    starts = _starts(files)
    extent = starts[-1]
    if all(file.splits_anywhere for file in files):
        return Splits(files, [extent * at // count for at in range(count + 1)])

    def nearest_cut(bound: int) -> int:
        at = bisect.bisect_right(starts, bound) - 1
        if not files[at].is_read_whole:
            return bound
        return min(starts[at], starts[at + 1], key=lambda end: abs(end - bound))

    count = min(count, extent)
    cuts = {nearest_cut(extent * at // count) for at in range(count)}
    return Splits(files, sorted(cuts | {extent}))


def _spanned(starts: Sequence[int], low: int, high: int) -> range:
    """Return the places of the files between two bounds, given where each starts."""
    return range(bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high))


def _starts(files: Sequence[TableFile]) -> list[int]:
    return [0, *accumulate(file.extent for file in files)]


@dataclass(frozen=True)
class Dataset:
    """The files of each table, by its name."""

    folder: Path
    sf: float
    tables: dict[str, tuple[TableFile, ...]]
    #: The tables that have empty rows or unusually spelled values. The workload's check finds
    #: them, so that other engines need to allow for such things only where they occur.
    irregular: frozenset[str] = field(default=frozenset(), compare=False)
    #: Whether it is a few rows that no generator wrote, of which only single values are checked.
    hand_made: bool = False
    #: What Spark runs on the tables' first rows before it is timed.
    warm_up_sql: str | None = None
    #: Changes for the reference to apply. For a table: the one of `tables` that has rows to add,
    #: and the one that has the keys of rows to delete.
    inserts: Mapping[str, str] = field(default_factory=dict)
    deletes: Mapping[str, str] = field(default_factory=dict)
    #: For the reference, which reads whole files: the rows of each table that is a file's `head`.
    first_rows: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"SF {self.sf:g} {self.describe_files()}"

    def describe_files(self) -> str:
        size = readable(sum(map(self.size, self.tables)))
        caveat = "; made by hand, so only its single values are checked" if self.hand_made else ""
        return f"{self.format}, {size} in {self.folder}{caveat}"

    @property
    def format(self) -> str:
        return "+".join(sorted({files[0].format for files in self.tables.values()}))

    @property
    def schemas(self) -> Schemas:
        """The tables that a query can name."""
        changes = {*self.inserts.values(), *self.deletes.values()}
        return {
            name: files[0].definition.schema
            for name, files in self.tables.items()
            if name not in changes
        }

    @property
    def most_rows(self) -> float:
        """About how many rows its longest table has."""
        return most_rows(self.schemas.values(), self.sf)

    @property
    def files(self) -> list[TableFile]:
        return [file for files in self.tables.values() for file in files]

    def columns(self, table: str) -> list[str]:
        return list(self.tables[table][0].columns.names)

    def size(self, table: str) -> int:
        return sum(file.size for file in self.tables[table])

    def splits(self, table: str, count: int) -> Splits:
        """Return exactly `count` splits of plain text, and at most that many of other files."""
        return split_evenly(self.tables[table], count)

    def head(self, share: float) -> Dataset:
        """Return about this share of each table, from its start."""

        def first(files: tuple[TableFile, ...]) -> tuple[TableFile, ...]:
            extent = sum(file.extent for file in files)
            (split,) = Splits(files, [0, min(extent, math.ceil(extent * share))])
            return tuple(
                replace(piece.file, extent=piece.stop, stop_after=_LARGEST_SAMPLE)
                for piece in split.pieces
            )

        return replace(self, tables={name: first(files) for name, files in self.tables.items()})

    def start(self, size: int) -> Dataset:
        """Return about so many bytes of each table: its first whole files, or the start of one."""
        tables = {}
        for name, files in self.tables.items():
            ends = accumulate(file.size for file in files)
            tables[name] = tuple(file for file, end in zip(files, ends, strict=True) if end <= size)
            if not tables[name]:
                first = replace(self, tables={name: files[:1]})
                tables[name] = first.head(size / files[0].size).tables[name]
        return replace(self, tables=tables)

    @property
    def cut_tables(self) -> list[str]:
        """The tables of which this sample has only the start of a file."""
        return [name for name, files in self.tables.items() if files[0].stop_after]

    def sample(self, rows_per_split: Mapping[str, int]) -> Dataset:
        """Return these tables with the same splits, each of which ends after so many rows."""
        tables = {
            name: tuple(replace(file, rows_per_split=rows) for file in self.tables[name])
            for name, rows in rows_per_split.items()
        }
        return replace(self, tables=self.tables | tables)

    def require_unchanged(self) -> None:
        """Refuse files that have been written to, replaced or removed since they were opened."""
        for storage, run in groupby(self.files, lambda file: file.storage):
            files = list(run)
            identities = storage.identities([file.path for file in files])
            for file, identity in zip(files, identities, strict=True):
                if identity != (file.size, file.stamp):
                    raise DataError(
                        f"{file.url} changed during the run: run again once it is final"
                    )
