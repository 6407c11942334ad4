"""A table's files, how they are written, and the rules by which they become rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, ClassVar, Literal, NamedTuple

import pyarrow as pa

from mrbench.plan.schema import TableSchema
from mrbench.storage.base import Block, Identity, Storage
from mrbench.storage.location import Location
from mrbench.storage.shared import SHARED
from mrbench.storage.sql import Selection, SqlSyntax

#: The name of the empty column after a separator that ends each line.
END = "(end)"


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
    def location(self) -> Location:
        return Location(self.path, self.storage, Identity(self.size, self.stamp))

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


class Piece(NamedTuple):
    """A range of a file's extent."""

    file: TableFile
    start: int
    stop: int
    #: The blocks that it lies in, where its storage has said which hosts hold them.
    blocks: tuple[Block, ...] | None = None

    @property
    def length(self) -> int:
        return self.stop - self.start

    @classmethod
    def whole(cls, file: TableFile) -> Piece:
        return cls(file, 0, file.extent)
