import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from mrbench.plan import probe
from mrbench.plan.operators import Join, index_of
from mrbench.plan.probe import Probe

KINDS = {"inner": "inner", "outer": "left outer", "semi": "left semi", "anti": "left anti"}
VALUES = {
    pa.int64(): [0, 1, 2**18, 2**40, -3, None],
    pa.binary(): [b"\xff", b"", None],
    pa.float64(): [1.5, float("nan"), None],
    pa.string(): ["", "a", "é", None],
    pa.decimal128(15, 2): [Decimal("1.50"), Decimal("-2.25"), Decimal(0), None],
    # These all have one hash.
    pa.decimal128(30, 25): [*(Decimal(each).scaleb(-25) for each in range(5)), None],
}


def each_way(kind, left, right, left_key, right_key):
    """Join in a reducer and in a map, with an index of either table."""
    join = Join(kind, left_key, right_key)
    yield join(left, right)
    yield Probe(join, side_is_left=False)(left, right)
    yield Probe(join, side_is_left=True)(right, left)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(25))
def test_a_join_gives_the_rows_of_arrows(kind, seed):
    draw = random.Random(seed)
    types = draw.choices(list(VALUES), k=draw.randint(1, 2))

    def table(side):
        rows = draw.choice([0, 1, 4, 30])
        keys = {
            f"{side}{at}": pa.array(draw.choices(VALUES[t], k=rows), t)
            for at, t in enumerate(types)
        }
        return pa.table({**keys, side: pa.array(map(str, range(rows)), pa.string())}), tuple(keys)

    def in_order(rows):
        return rows.schema, sorted(map(str, rows.to_pylist()))

    (left, left_key), (right, right_key) = table("a"), table("b")
    expected = in_order(left.join(right, list(left_key), list(right_key), KINDS[kind]))
    for joined in each_way(kind, left, right, left_key, right_key):
        assert in_order(joined) == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("repeats", [False, True])
def test_keys_that_share_slots_are_told_apart(monkeypatch, kind, columns, repeats):
    monkeypatch.setattr("mrbench.plan.index._BLOCK", 3_000)
    monkeypatch.setattr("mrbench.plan.index._SLOTS_IN_CACHE", 0)
    draw = np.random.default_rng(columns)
    values = draw.integers(-(2**63), 2**63, (15_000, columns))

    def table(side):
        chosen = draw.choice(values, 10_000, replace=repeats)
        keys = {f"{side}{at}": chosen[:, at] for at in range(columns)}
        return pa.table({**keys, side: np.arange(len(chosen))}), tuple(keys)

    (left, left_key), (right, right_key) = table("a"), table("b")
    expected = left.join(right, list(left_key), list(right_key), KINDS[kind])
    by = [(name, "ascending") for name in expected.column_names]
    for joined in each_way(kind, left, right, left_key, right_key):
        assert joined.sort_by(by) == expected.sort_by(by)


def test_integers_with_the_same_bits_are_not_equal():
    left, right = pa.table({"a": [-1, 5]}), pa.table({"b": pa.array([2**64 - 1, 5], pa.uint64())})
    for joined in each_way("inner", left, right, ("a",), ("b",)):
        assert joined["a"].to_pylist() == [5]


def test_more_text_than_one_array_holds_keeps_its_type(monkeypatch):
    monkeypatch.setattr("mrbench.plan.tables._MOST_BYTES", 1)
    monkeypatch.setattr("mrbench.plan.tables._CHUNK", 2)
    left = pa.table({"a": pa.chunked_array([["x", "y"], ["z", "x"]])})
    for joined in each_way("semi", left, pa.table({"b": ["x", "z"]}), ("a",), ("b",)):
        assert joined == pa.table({"a": ["x", "z", "x"]})


@pytest.mark.parametrize(("kind", "key", "rows"), [("semi", 7, 10**6), ("inner", None, 0)])
def test_repeated_and_null_keys_make_no_product(kind, key, rows):
    """A million times a million pairs would not fit."""
    left, right = (pa.table({name: pa.repeat(pa.scalar(key, pa.int64()), 10**6)}) for name in "ab")
    assert {len(joined) for joined in each_way(kind, left, right, ("a",), ("b",))} == {rows}


def test_threads_share_one_index_of_a_side(monkeypatch):
    built = []
    monkeypatch.setattr(probe, "index_of", lambda *side: built.append(1) or index_of(*side))
    side = pa.table({"b": np.arange(200_000) // 2})
    in_map = Probe(Join("inner", ("a",), ("b",)), side_is_left=False)
    with ThreadPoolExecutor(8) as threads:
        joined = threads.map(lambda key: in_map(pa.table({"a": [key]}), side), range(32))
        assert [each["a"].to_pylist() for each in joined] == [[key, key] for key in range(32)]
    assert len(built) == 1
