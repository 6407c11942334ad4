"""Hashes keys by value, whatever their types, alike in every process and on every host.

Arrow has no hash function, and Polars does not promise the same hashes on another processor. These
use only wrapping 64-bit arithmetic on whole columns, and make no Python object for a row.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.plan.expressions import decoded
from mrbench.plan.times import TICKS_PER_SECOND
from mrbench.plan.unscaled import contiguous, unscaled

Hashes: TypeAlias = NDArray[np.uint64]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_HASHED_PLACES = 18  # the most decimals that fit in 64 bits
_SECONDS_PER_DAY = 86_400
_BLOCK_BYTES = 1 << 18  # how much text is hashed at a time, so that the work stays in the cache
_SAMPLE_ROWS = 256
#: By a count of bytes from 0 to 7: the mask that keeps so many of a word.
_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(8)], np.uint64)


def hashed(table: pa.Table, key: Sequence[str] | range) -> Hashes:
    """Return a hash of each row's key. Use its high bits, which depend on every bit of the key.

    Keys that differ only in a last column of integers have different hashes.
    """
    hashes = _bits(table[key[0]]) * _GOLDEN_RATIO
    for name in key[1:]:
        hashes ^= hashes >> _HALF
        hashes ^= _bits(table[name])
        hashes *= _GOLDEN_RATIO
    return hashes


def _bits(column: pa.ChunkedArray) -> Hashes:
    """Return 64 bits for each value. Equal values get equal bits: 2, 2.0 and 2.00 too.

    A NULL gets 0, as do zero and the empty text.
    """
    kind = column.type
    if pa.types.is_integer(kind):
        return _integers(column).view(np.uint64)
    if pa.types.is_dictionary(kind):
        return _dictionary_bits(column)
    if pa.types.is_decimal(kind):
        return _decimal_bits(column)
    if pa.types.is_floating(kind):
        return _float_bits(column)
    if pa.types.is_date64(kind):
        return _timestamp_bits(column.cast(pa.timestamp("ms")))
    if pa.types.is_timestamp(kind):
        return _timestamp_bits(column)
    if pa.types.is_null(kind):
        return np.zeros(len(column), np.uint64)
    if pa.types.is_boolean(kind) or pa.types.is_temporal(kind):
        return _bits(column.cast(pa.int64() if kind.bit_width == 64 else pa.int32()))
    return _text_bits(column)


def _integers(column: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    return np.asarray(column.fill_null(0) if column.null_count else column, dtype=np.int64)


def _scramble(words: Hashes) -> Hashes:
    """Make each bit of a word depend on all of them, in place. Zero stays zero."""
    for _ in range(2):
        words ^= words >> _HALF
        words *= _GOLDEN_RATIO
    words ^= words >> _HALF
    return words


def _dictionary_bits(column: pa.ChunkedArray) -> Hashes:
    if sum(len(chunk.dictionary) for chunk in column.chunks) >= len(column):
        return _bits(decoded(column))
    chunks = [
        _for_each_row(_bits(pa.chunked_array([chunk.dictionary])), chunk.indices)
        for chunk in column.chunks
    ]
    return np.concatenate(chunks)


def _for_each_row(distinct: Hashes, indices: pa.Array) -> Hashes:
    """Look up the bits of each row's entry in a dictionary."""
    return _integers(pa.array(distinct.view(np.int64)).take(indices)).view(np.uint64)


def _float_bits(column: pa.ChunkedArray) -> Hashes:
    """Hash a whole value as an integer, which pandas makes floats of when one is missing."""
    values = np.nan_to_num(np.asarray(column, dtype=np.float64))
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    bits = _scramble(values.view(np.uint64).copy())
    bits.view(np.int64)[is_whole] = values[is_whole]
    return bits


def _timestamp_bits(column: pa.ChunkedArray) -> Hashes:
    """Add the day's number to a hash of the time of day, so midnight hashes as its date does."""
    per_second = TICKS_PER_SECOND[column.type.unit]
    days, ticks = np.divmod(_integers(column.cast(pa.int64())), _SECONDS_PER_DAY * per_second)
    nanoseconds = ticks * (TICKS_PER_SECOND["ns"] // per_second)
    bits: Hashes = days.view(np.uint64) + _scramble(nanoseconds.view(np.uint64))
    return bits


def _decimal_bits(column: pa.ChunkedArray) -> Hashes:
    """Add each value's whole part to its first decimals, so a whole value hashes as an integer."""
    filled = column.fill_null(pa.scalar(0, column.type)) if column.null_count else column
    digits = unscaled(filled)
    scale = column.type.scale
    if digits is not None and 0 <= scale <= _HASHED_PLACES:
        fraction = np.fmod(digits, 10**scale)  # toward zero, as Arrow's cast truncates below
        whole = (digits - fraction) // 10**scale
        fraction *= 10 ** (_HASHED_PLACES - scale)
    else:
        whole = _low_words(filled, scale=0)
        fraction = _low_words(filled, _HASHED_PLACES) - whole * 10**_HASHED_PLACES
    return np.asarray(whole + fraction).view(np.uint64)


def _low_words(column: pa.ChunkedArray, scale: int) -> NDArray[np.int64]:
    """Truncate decimals to this many places, and return the low 64 bits of their digits."""
    values = contiguous(column.cast(pa.decimal256(76, scale), safe=False))
    words = np.frombuffer(values.buffers()[1] or b"", np.int64, 4 * len(values), 32 * values.offset)
    return words[::4]


def _text_bits(column: pa.ChunkedArray) -> Hashes:
    if not _repeats_values(column):
        return _hash_each_text(column)
    encoded = column.dictionary_encode().combine_chunks()
    return _for_each_row(_hash_each_text(encoded.dictionary), encoded.indices)


def _repeats_values(column: pa.ChunkedArray) -> bool:
    """Guess from a sample whether a dictionary would save time. The hashes are the same anyway."""
    if len(column) < 4 * _SAMPLE_ROWS:
        return False
    sample = column.slice(len(column) // 2, _SAMPLE_ROWS)
    return len(sample.unique()) < _SAMPLE_ROWS // 2


def _hash_each_text(texts: pa.Array | pa.ChunkedArray) -> Hashes:
    if not len(texts):
        return np.zeros(0, np.uint64)
    values = contiguous(texts.cast(pa.large_binary()))
    if values.null_count:
        values = values.fill_null(b"")
    _, offset_buffer, data_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(values) + 1, 8 * values.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    bits = np.empty(len(values), np.uint64)
    start = 0
    while start < len(values):
        window = offsets[start : start + _BLOCK_BYTES // 8]
        rows = max(1, int(np.searchsorted(window, window[0] + _BLOCK_BYTES)) - 1)
        block = window[: rows + 1]
        bits[start : start + rows] = _hash_block(data[block[0] : block[-1]], block - block[0])
        start += rows
    return bits


def _hash_block(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Hashes:
    """Cut each text into words of 8 bytes, scramble each word with its position, and add them up.

    Every text ends in a word of its last 0 to 7 bytes, and of their count.
    """
    lengths = np.diff(offsets)
    counts = (lengths >> 3) + 1
    ends = np.cumsum(counts)
    positions = 8 * (np.arange(ends[-1]) - np.repeat(ends - counts, counts))
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    word_at_each_byte = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    words = word_at_each_byte[np.repeat(offsets[:-1], counts) + positions]
    tails = lengths & 7
    words[ends - 1] = words[ends - 1] & _BYTE_MASKS[tails] | (tails << 56).view(np.uint64)
    words += positions.view(np.uint64) * _GOLDEN_RATIO
    bits: Hashes = np.add.reduceat(_scramble(words), ends - counts)
    return bits
