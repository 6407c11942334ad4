import random
import tracemalloc
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from mrbench.plan.keys import hashed

TEXTS = ["", "a", "a\0", "é", "12345678", "123456789", "abcdefgh12345678", "12345678abcdefgh"]


def hashes(values, kind=None):
    column = values if isinstance(values, pa.ChunkedArray | pa.Array) else pa.array(values, kind)
    return hashed(pa.table({"key": column}), ["key"]).tolist()


def by_definition(text):
    """Hash one text with Python's integers, which no processor or byte order can change."""
    golden, modulus = 0x9E3779B97F4A7C15, 2**64
    data = text.encode()
    data += bytes(7 - len(data) % 8) + bytes([len(data) % 8])
    total = 0
    for at in range(0, len(data), 8):
        word = (int.from_bytes(data[at : at + 8], "little") + at * golden) % modulus
        for _ in range(2):
            word = (word ^ word >> 32) * golden % modulus
        total += word ^ word >> 32
    return total * golden % modulus


@pytest.mark.parametrize("copies", [1, 300])  # with many, through a dictionary
@pytest.mark.parametrize(
    "kind",
    [
        *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view()),
        pa.dictionary(pa.int8(), pa.string()),
    ],
)
def test_a_text_hashes_alike_in_every_type_and_place(kind, copies):
    column = pa.array(["cut off", *[*TEXTS, None] * copies], kind)
    chunks = pa.chunked_array([column[1:4], column[4:4], column[4:]])
    expected = [*map(by_definition, TEXTS), 0] * copies
    assert hashes(chunks) == hashes(column[1:]) == expected
    assert len(set(expected)) == len(TEXTS)
    assert hashes([], kind) == []
    assert hashes([None] * 2000, kind) == [0] * 2000


def test_texts_hash_alike_across_blocks():
    draw = random.Random(0)
    lengths = [0] * 40_000 + [draw.choice([3, 8, 500]) for _ in range(3000)] + [300_000, 1]
    texts = [draw.randbytes(length).hex()[:length] for length in lengths]
    assert hashes(texts[::-1] + texts[-3000:])[:3000] == [*map(by_definition, texts[:-3001:-1])]
    assert hashes(texts)[-3000:] == [*map(by_definition, texts[-3000:])]


PATTERNS = {
    "middle": lambda n: f"https://example.org/products/{n}/reviews/index.html",
    "end": lambda n: f"https://example.org/a/rather/long/path?page={n}",
    "letters": lambda n: "".join("ab"[n >> bit & 1] for bit in range(15)),
    "every eighth letter": lambda n: "".join("-------" + "ab"[n >> bit & 1] for bit in range(15)),
    "hours": lambda n: datetime(2020, 1, 1) + timedelta(hours=n),
    "seconds": lambda n: datetime(2020, 1, 1) + timedelta(seconds=n),
    "quarters": lambda n: n / 4,
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_keys_that_hardly_differ_spread_evenly(pattern):
    found = np.array(hashes([PATTERNS[pattern](n) for n in range(2**15)]), np.uint64)
    assert len(set(found)) == len(found)
    sizes = np.bincount((found >> np.uint64(58)).astype(int), minlength=64)
    assert 0.8 * 512 < sizes.min() <= sizes.max() < 1.2 * 512


@pytest.mark.parametrize(
    ("column", "bytes_per_row"),
    [
        (lambda numbers: pa.chunked_array([numbers.cast("string"), ["x" * 2**20]]), 64),
        (lambda numbers: numbers.cast(pa.timestamp("ms")), 48),
        (lambda numbers: numbers.cast(pa.decimal256(60, 30)), 48),
    ],
)
def test_hashing_takes_little_memory_even_beside_a_key_of_a_megabyte(column, bytes_per_row):
    """A Python object for each row would take more, and padding to the longest key far more."""
    table = pa.table({"key": column(pa.array(np.arange(200_000)))})
    tracemalloc.start()
    try:
        hashed(table, ["key"])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < bytes_per_row * len(table)


def test_an_instant_hashes_alike_in_every_unit_and_zone():
    moments = [datetime(1969, 12, 31, 23, 59, 59), datetime(2020, 2, 29), None]
    expected = hashes(moments)
    for unit in ("s", "ms", "ns"):
        assert hashes(moments, pa.timestamp(unit)) == expected
        assert hashes(moments, pa.timestamp(unit, "Asia/Seoul")) == expected
    assert hashes([date(2020, 2, 29)]) == hashes([date(2020, 2, 29)], pa.date64()) == [expected[1]]


def test_a_long_decimal_hashes_as_a_short_one_does():
    values = [Decimal(text) for text in ("-1.25", "-0.01", "0", "9999999999999.99")]
    for kind in (pa.decimal128(38, 20), pa.decimal128(38, 15), pa.decimal256(76, 40)):
        assert hashes(values, kind) == hashes(values, pa.decimal128(15, 2))
    huge = [Decimal(10**30 + n) for n in range(3)]
    assert hashes(huge, pa.decimal128(38, 0)) == hashes(huge, pa.decimal256(76, 30))
    assert len(set(hashes(huge))) == 3


def test_floats_that_sql_finds_equal_hash_alike():
    assert hashes([0.0, float("nan"), 0.5]) == hashes([-0.0, -float("nan"), 0.5], pa.float32())
