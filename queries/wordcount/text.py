"""Any text in UTF-8 or UTF-16, as a table of its lines that are not empty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.plan.schema import TableSchema
from mrbench.queries.base import Executor
from mrbench.queries.one_table import PLAIN, Generator, OneTable, splits_to_check
from mrbench.queries.wordcount import generate
from mrbench.storage import text
from mrbench.storage.head import Head
from mrbench.storage.source import opened
from mrbench.storage.splits import Split
from mrbench.storage.sql import Selection, SqlSyntax
from mrbench.storage.table import Piece, TableDefinition, TableFile

_BLOCK = 4 << 20  # bytes, which stay in the CPU's cache from one mapper to the next
_USUAL_LONGEST_LINE = 1 << 20  # DuckDB must be told of any longer one
_LINES_PER_SF = 10_000_000


@dataclass(frozen=True)
class Lines(TableDefinition):
    longest_line = 128 << 20  # some corpora are one line

    def read(
        self, source: BinaryIO, piece: Piece, columns: Sequence[str], coded: bool
    ) -> Iterator[pa.Table]:
        for _, block in text.blocks(source, piece, _BLOCK):
            lines = text.lines_of(block)
            lengths = pc.binary_length(lines)
            if not pc.min(lengths).as_py():
                lines = lines.filter(pc.greater(lengths, 0))
            yield pa.table({"line": lines})

    def selection(self, file: TableFile, irregular: bool, syntax: SqlSyntax) -> Selection:
        return Selection(["line"], condition="line <> ''")

    def fingerprint_salt(self, file: TableFile) -> str:
        return str(file.size)  # a file's end also ends a line


def _as_plain(file: TableFile) -> TableFile:
    return replace(file, dialect=PLAIN, names=("line",))


class TextWorkload(OneTable):
    """A workload over text. Word count and grep share their generated sets."""

    definition = Lines(TableSchema("text", pa.schema({"line": pa.string()}), _LINES_PER_SF))
    generator = Generator(1, core_seconds_per_sf=8, blocks=generate.blocks, described=_as_plain)

    def described(self, file: TableFile) -> TableFile:
        head = Head.of(file)
        if head.is_whole and not head.content[head.dialect.start :]:
            return replace(file, extent=0)
        return replace(_as_plain(file), dialect=replace(head.dialect, syntax="txt"))

    def checked_files(self, files: list[TableFile], executor: Executor) -> list[TableFile]:
        splits = splits_to_check(files)
        longest = max(executor.map(_longest_line, splits, "Checking that the text is UTF-8"))
        if longest <= _USUAL_LONGEST_LINE:
            return files
        with_limit = partial(replace, long_line=longest)
        return [replace(file, dialect=with_limit(text.dialect_of(file))) for file in files]


def _longest_line(split: Split) -> int:
    """Return the bytes of a split's longest line, and refuse any line that is not UTF-8."""
    longest = 0
    for piece in split.pieces:
        with opened(piece.file) as source:
            for offset, block in text.blocks(source, piece):
                lines = text.checked(offset, block, piece.file, text.valid_lines_of)
                longest = max(longest, pc.max(pc.binary_length(lines)).as_py())
    return longest
