"""Text whose words follow Zipf's law, and whose vocabulary grows with its size, as in a language.

Among the 20,000 commonest words, the frequency of rank r is proportional to 1 / (r + 2). Beyond
them it falls as 1 / r², without end, so the vocabulary grows as the square root of the size.

It uses only a bit generator's raw output and exact arithmetic, so every machine writes the same.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_SEED = 2008
_WORDS_PER_SF = 160_000_000
_CHUNK_WORDS = 1 << 17  # each chunk has its own seed, so that parts are made independently
_COMMON = 20_000
_SLOT_BITS = 20  # of a word's 64 random bits: those that choose a common word, or any rare one
_RARE_BITS = 40  # those that choose which rare one
_LINE_BITS = 4  # those that end the line, if they are all 0

# A word is its rank, written in syllables. Odd and even places have their own, for variety.
_SYLLABLES = np.frombuffer(
    b"tekalominusaderipobevigohafuzeya" + b"renolikutamesidapagebovahifozuwe", "S2"
).reshape(2, -1)
_BASE = _SYLLABLES.shape[1]


def blocks(sf: float, part: int, parts: int) -> Iterator[bytes]:
    """Yield a part's lines. The parts end to end are the same text, however many they are."""
    total = round(sf * _WORDS_PER_SF)
    chunks = math.ceil(total / _CHUNK_WORDS)
    for chunk in range(chunks * part // parts, chunks * (part + 1) // parts):
        yield _chunk(chunk, min(_CHUNK_WORDS, total - chunk * _CHUNK_WORDS))


def _chunk(number: int, count: int) -> bytes:
    bits = np.random.PCG64([_SEED, number]).random_raw(count)
    places = _rank_of_each_slot().take((bits >> 64 - _SLOT_BITS).view(np.int64))
    rare = np.flatnonzero(places == _COMMON)
    fractions = (bits[rare] >> _LINE_BITS & (1 << _RARE_BITS) - 1).view(np.int64) + 1
    rare_words = _spelled((_COMMON << _RARE_BITS) // fractions)
    places[rare] += np.arange(len(rare), dtype=places.dtype)
    words = pa.concat_arrays([_common_words(), rare_words]).take(places)

    ends = np.frombuffer(words.buffers()[1], np.int32)[1 : count + 1]
    text = np.frombuffer(words.buffers()[2], np.uint8, ends[-1]).copy()
    text[ends[bits & (1 << _LINE_BITS) - 1 == 0] - 1] = text[-1] = ord("\n")
    return text.tobytes()


@cache
def _rank_of_each_slot() -> NDArray[np.int32]:
    """Share out equally likely slots among the common ranks. The rest have `_COMMON`."""
    so_far = np.cumsum(1 / (np.arange(1, _COMMON + 1) + 2))
    whole = so_far[-1] + 1  # the rare words' frequencies add up to 1, by the same measure
    middles = (np.arange(1 << _SLOT_BITS) + 0.5) * (whole / (1 << _SLOT_BITS))
    return np.asarray(so_far.searchsorted(middles), np.int32)


@cache
def _common_words() -> pa.Array:
    return _spelled(np.arange(_COMMON))


def _spelled(ranks: NDArray[np.int64]) -> pa.Array:
    """Return a distinct word for each rank, with a space after it. Commoner ones are shorter."""
    left = ranks + 1
    places: list[NDArray[np.bytes_]] = []
    while left.any():
        rest, digits = np.divmod(left - 1, _BASE)
        places.append(np.where(left > 0, _SYLLABLES[len(places) % 2].take(digits), b""))
        left = np.maximum(rest, 0)
    letters = np.column_stack([*places, np.full(len(ranks), b" ", "S2")]).view(np.uint8)
    offsets = np.append(0, np.count_nonzero(letters, axis=1).cumsum()).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(letters[letters > 0])]
    return pa.Array.from_buffers(pa.binary(), len(ranks), buffers)
