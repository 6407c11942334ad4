"""Text files, plain or compressed, as blocks of whole lines."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.errors import DataError
from mrbench.storage.faults import Fault, first_fault
from mrbench.storage.source import opened
from mrbench.storage.table import Dialect, Piece, TableFile

T = TypeVar("T")

#: A line of only blanks, separators and empty quotes, or the count that psql and sqlcmd end with.
EMPTY_ROW = re.compile(rb'(?:[ \t\r|,;]|"[ \t]*")*+|\(\d+ rows?(?: affected)?\)\r?')

_BLOCK = 16 << 20  # parsed at a time, so that a task holds its columns but not its text
_READ_AHEAD = 4 << 20  # bytes. A decompressor asks for 64 kB at a time, each a request on S3
_USUAL_LINE = 256  # bytes. It sizes the blocks of a sample, most of which then need only one
_COUNTED_UP_TO = 1 << 30  # bytes. Further in, the place is a byte: its line would take too long


def dialect_of(file: TableFile) -> Dialect:
    assert file.dialect
    return file.dialect


def blocks(source: BinaryIO, piece: Piece, size: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that start inside the piece, some at a time, with the offset of the first.

    They end in LF or CRLF, whatever the file's own line ends are. No block starts with an empty
    line, unless that could be inside quotes.
    """
    dialect = dialect_of(piece.file)
    cut = _streamed if piece.file.is_read_whole else _sought
    if rows := piece.file.rows_per_split:
        size = min(size or _BLOCK, rows * _USUAL_LINE)
    for offset, block in cut(source, piece, size or _BLOCK):
        lines = block if dialect.multiline else block.lstrip(b"\r\n")
        start = offset + len(block) - len(lines)
        if dialect.newline != b"\n":
            lines = lines.replace(dialect.newline, b"\n")
        if lines:
            yield start, lines


def lines_of(block: bytes) -> pa.Array:
    """Return a block's lines as text, with some empty ones. As in Hadoop, a lone CR ends a line."""
    block = block.replace(b"\r", b"\n")
    ends = _line_feeds(block)
    if not block.endswith(b"\n"):
        ends = np.append(ends, len(block))
    offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.replace(b"\n", b""))]
    return pa.Array.from_buffers(pa.string(), len(ends), buffers)


def _line_feeds(block: bytes) -> NDArray[np.intp]:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))


def valid_lines_of(block: bytes) -> pa.Array:
    """Return a block's lines, or raise a Fault unless they are UTF-8."""
    lines = lines_of(block)
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        raise Fault("the text is not UTF-8: convert it with `iconv`") from None
    return lines


def _sought(source: BinaryIO, piece: Piece, size: int) -> Iterator[tuple[int, bytes]]:
    first_row = dialect_of(piece.file).start

    def next_line(offset: int) -> int:
        """Return the start of the first line at or after the offset."""
        if offset <= first_row:
            return first_row
        source.seek(offset - 1)
        return offset - 1 + len(_rest_of_line(source, piece.file, offset))

    first = next_line(piece.start)
    while first < piece.stop:
        stop = min(first + size, piece.stop)
        end = next_line(stop)
        source.seek(first)
        yield first, source.read(end - first)
        first = max(end, stop)  # a file that was cut meanwhile ends before that


def _streamed(raw: BinaryIO, piece: Piece, size: int) -> Iterator[tuple[int, bytes]]:
    file = piece.file
    with as_utf8(raw, file, dialect_of(file), _READ_AHEAD) as source:
        offset = len(source.read(dialect_of(file).start))
        while block := source.read(size):
            block += _rest_of_line(source, file, offset + len(block))
            yield offset, block
            offset += len(block)
            if file.stop_after and offset >= file.stop_after:
                return


def _rest_of_line(source: BinaryIO, file: TableFile, offset: int) -> bytes:
    longest = file.definition.longest_line
    if dialect_of(file).newline == b"\r":
        rest = _up_to_return(source, longest + 1)
    else:
        rest = source.readline(longest + 1)
    if len(rest) > longest:
        raise DataError(f"{file.url}, byte {offset:,}: {too_long(file)}")
    return rest


def _up_to_return(source: BinaryIO, limit: int) -> bytes:
    """Do as `readline` does, for lines that end in CR. It runs once for each block."""
    line = bytearray()
    while len(line) < limit and not line.endswith(b"\r"):
        byte = source.read(1)
        if not byte:
            break
        line += byte
    return bytes(line)


@contextmanager
def as_utf8(
    raw: BinaryIO, file: TableFile, dialect: Dialect, read_ahead: int | None = None
) -> Iterator[BinaryIO]:
    """Give a file's text, decompressed and in UTF-8."""
    if not dialect.compression and dialect.encoding == "utf-8":
        yield raw
        return
    with file.storage.reading(file.path):
        stream = pa.input_stream(raw, dialect.compression, read_ahead)
        try:
            yield io.BufferedReader(pa.transcoding_input_stream(stream, dialect.encoding, "utf-8"))
        except UnicodeDecodeError as error:
            raise Fault(f"it starts like UTF-16, but is not: {error.reason}") from None


def too_long(file: TableFile) -> str:
    return f"a line of over {file.definition.longest_line:,} bytes"


def checked(
    offset: int,
    block: bytes,
    file: TableFile,
    check: Callable[[bytes], T],
    plainer_cause: Callable[[bytes], str | None] = lambda line: None,
) -> T:
    """Return what a check makes of a block of lines. Name the line at which it raises a Fault.

    `plainer_cause` gets that line, and may say better than the check what is wrong with it.
    """
    line_ends = _line_feeds(block) + 1
    ends = np.append(line_ends, len(block))
    starts = np.append(0, line_ends)
    are_long = ends - starts > file.definition.longest_line
    if are_long.any():
        raise fault_at(file, offset, block[: starts[are_long.argmax()]], too_long(file))
    try:
        return check(block)
    except Fault:
        at, cause = first_fault(len(ends), lambda count: check(block[: ends[count - 1]]))
    cause = plainer_cause(block[starts[at] : ends[at]]) or cause
    raise fault_at(file, offset, block[: starts[at]], cause)


def fault_at(file: TableFile, offset: int, sound: bytes, cause: str) -> DataError:
    """Return an error that names the line after the `sound` ones of a block at this offset."""
    if offset + len(sound) >= _COUNTED_UP_TO:
        return DataError(f"{file.url}, byte {offset + len(sound):,}: {cause}")
    line = _line_number(file, offset) + sound.count(b"\n")
    return DataError(f"{file.url}, line {line:,}: {cause}")


def _line_number(file: TableFile, offset: int) -> int:
    dialect = dialect_of(file)
    line = 1
    with opened(file) as raw, as_utf8(raw, file, dialect) as source:
        for start in range(0, offset, _BLOCK):
            line += source.read(min(_BLOCK, offset - start)).count(dialect.newline[-1:])
    return line
