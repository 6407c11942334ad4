"""The start of a text file, which shows how it is written: a `.csv` may well hold pipes."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from mrbench.errors import DataError
from mrbench.storage import text
from mrbench.storage.source import opened
from mrbench.storage.table import Dialect, TableFile

#: The line above a header by which Excel is told the separator.
SEPARATOR_LINE = re.compile(rb'"?sep=.*', re.IGNORECASE)

_MOST_OF_A_LINE = 1 << 20  # bytes

# By their first bytes. Those of the first kind have pyarrow's names.
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5)|(?P<bz2>BZh\d(1AY&SY|\x17))")
_PACKED_OTHERWISE = re.compile(rb'(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04)|(?P<LZ4>\x04"M\x18)')


@dataclass(frozen=True)
class Line:
    """A line of text, without its line end, whose separator is not known beforehand."""

    content: bytes
    number: int = 1
    end: int = 0  # the offset of the next line

    @property
    def separator(self) -> str:
        """The separator that it most likely has."""
        if b"|" in self.content:
            return "|"
        # Text holds commas more often than semicolons, and so do prices like 1,50.
        bare = re.sub(rb'"[^"]*"', b"", self.content).decode(errors="replace")
        return max("\t;,", key=lambda each: sum(map(_is_plain, bare.split(each))))

    @property
    def ends_inside_quotes(self) -> bool:
        opens_a_field = re.search(rb'(?:^|[|,;\t]) ?"(?:[^"]|"")*$', self.content)
        return bool(opens_a_field) and self.content.count(b'"') % 2 == 1

    def split(self, separator: str, quoted: bool) -> list[str]:
        line = self.content.decode(errors="replace").replace("\r", " ").replace("\n", " ")
        return next(csv.reader([line], delimiter=separator, quotechar='"' if quoted else None))


def _is_plain(field: str) -> bool:
    return not re.search(r"[\t;,]", field) or bool(re.fullmatch(r"-?\d+,\d+", field))


@dataclass(frozen=True)
class Head:
    """A text file's first bytes, decompressed and in UTF-8: enough of them for two lines."""

    file: TableFile
    content: bytes
    #: Its compression, encoding, line ends and start, as if each line were a row of plain text.
    dialect: Dialect
    is_whole: bool

    @classmethod
    def of(cls, file: TableFile) -> Self:
        size = 2 * min(file.definition.longest_line, _MOST_OF_A_LINE) + len(codecs.BOM_UTF8)

        def first_bytes(dialect: Dialect) -> bytes:
            with opened(file) as raw, text.as_utf8(raw, file, dialect) as source:
                return source.read(size)

        dialect = Dialect("", False, 0, 0, compression=None)
        content = first_bytes(dialect)
        if compressed := _COMPRESSED.match(content):
            dialect = replace(dialect, compression=compressed.lastgroup)
            content = first_bytes(dialect)
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            dialect = replace(dialect, encoding="utf-16")
            content = first_bytes(dialect)
        start = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
        dialect = replace(dialect, start=start, newline=_newline(content))
        _require_text(file, content.partition(dialect.newline[-1:])[0])
        return cls(file, content, dialect, is_whole=len(content) < size)

    def lines(self) -> Iterator[Line]:
        """Yield the lines that hold something."""
        file = self.file
        source = io.BytesIO(self.content.replace(self.dialect.newline[-1:], b"\n"))
        source.seek(self.dialect.start)
        for number, line in enumerate(source, start=1):
            if len(line) > file.definition.longest_line:
                raise DataError(f"{file.url}, line {number}: {text.too_long(file)}")
            content = line.rstrip(b"\r\n")
            if not text.EMPTY_ROW.fullmatch(content):
                yield Line(content, number, source.tell())


def _newline(content: bytes) -> bytes:
    if b"\r\r\n" in content:  # from Python's csv module on Windows
        return b"\r\r\n"
    lone_returns = content.count(b"\r") - content.count(b"\r\n")
    return b"\r" if lone_returns > content.count(b"\n") else b"\n"


def _require_text(file: TableFile, first_line: bytes) -> None:
    if packed := _PACKED_OTHERWISE.match(first_line):
        raise DataError(
            f"{file.url} is packed as {packed.lastgroup}: use gzip, zstd or bzip2, or unpack it"
        )
    if b"\0" in first_line:
        raise DataError(
            f"{file.url} is neither Parquet nor text in UTF-8, or in UTF-16 with a byte-order "
            "mark: its first line has a NUL byte. Unpack an archive, or convert text with `iconv`"
        )
