import uuid
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from mrbench.profiler.checksum import checksum, wrapped
from tests.plan.in_memory import shuffled

STRUCT = pa.struct({"a": pa.int32(), "b": pa.string()})
#: A type, and three of its values, the first of them as like a NULL as can be.
COLUMNS = [
    (pa.bool_(), [False, True, True]),
    (pa.int8(), [0, -1, 7]),
    (pa.int64(), [0, -(2**63), 2**63 - 1]),
    (pa.float32(), [0.0, -0.0, 1.5]),
    (pa.float64(), [0.0, float("nan"), 1e-300]),
    (pa.date32(), [date(1970, 1, 1), date(1969, 1, 1), date(2020, 1, 1)]),
    (pa.timestamp("us", "UTC"), [0, 1, 2]),
    (pa.decimal128(15, 2), [Decimal(0), Decimal("-0.01"), Decimal("9.99")]),
    (pa.decimal256(50, 0), [Decimal(0), Decimal(2**130 + 1), Decimal(-5)]),
    (pa.string(), ["", "\0", "naïve text"]),
    (pa.large_binary(), [b"", b"a", b"\xff" * 9]),
    (pa.string_view(), ["", "a", "more than twelve bytes"]),
    (pa.binary(3), [b"\0\0\0", b"abc", b"abd"]),
    (pa.dictionary(pa.int32(), pa.string()), ["", "a", "b"]),
    (pa.list_(pa.int64()), [[], [None], [0, 5]]),
    (pa.large_list(pa.list_(pa.string())), [[], [[]], [["a"], None]]),
    (pa.list_(pa.int16(), 2), [[None, None], [0, 0], [1, 2]]),
    (STRUCT, [{}, {"a": 0}, {"a": 1, "b": "x"}]),
    (pa.map_(pa.string(), pa.int64()), [[], [("a", None)], [("a", 1), ("b", 2)]]),
    (pa.uuid(), [uuid.UUID(int=each).bytes for each in (0, 1, 2**100)]),
    (pa.list_view(pa.int64()), [[], [0], [1, 2]]),
]
each_type = pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(k) for k, _ in COLUMNS])


def of(values, kind):
    return checksum([pa.table({"x": pa.array(values, kind)})])


@each_type
def test_slices_chunks_and_order_do_not_matter(kind, values):
    values = [*values, None] * 5
    column = pa.array([values[2], *values, values[1]], kind)
    chunks = [column.slice(12, 9), column.slice(3, 0), column.slice(1, 2), column.slice(3, 9)]
    assert checksum([pa.table({"x": pa.chunked_array(chunks)})]) == of(values[::-1], kind)


@each_type
def test_the_reducers_checksums_add_up_to_the_maps(kind, values):
    table = pa.table({"key": range(40), "x": pa.array([*values, None] * 10, kind)})
    received = [checksum([each]) for each in shuffled([table], ["key"], 7)]
    assert wrapped(sum(received)) == checksum([table])


@each_type
def test_a_changed_lost_or_doubled_value_changes_it(kind, values):
    first, second, _ = values
    changed = [values, [first, second, first], [None, *values[1:]], values[1:], [*values, first]]
    changed.append([first, first, values[2]] if second != values[2] else [])
    assert len({of(each, kind) for each in changed}) == len(changed)


def test_what_lies_under_a_null_does_not_matter():
    validity = pa.array([True, False]).buffers()[1]
    hiding = pa.Array.from_buffers(pa.int64(), 2, [validity, pa.array([1, 99]).buffers()[1]])
    assert checksum([pa.table({"x": hiding})]) == of([1, None], pa.int64())


def test_swapped_columns_change_it():
    table = pa.table({"a": [1, 2], "b": [3, 4]})
    assert checksum([table]) != checksum([table.select(["b", "a"])])
