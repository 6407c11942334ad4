import random
from decimal import Decimal

import pyarrow as pa
import pytest

from mrbench.engines.inprocess import run_in_process
from mrbench.plan import Scan, anti_join, col, join, order, outer_join, sum_of, total
from mrbench.plan.broadcast import broadcast
from mrbench.plan.operators import Join
from mrbench.plan.probe import Probe
from mrbench.queries.tpch.catalog import QUERIES

VALUES = {
    pa.int64(): [0, 1, 2**18, 2**40, -3, None],
    pa.binary(): [b"\xff", b"", None],
    pa.float64(): [1.5, float("nan"), None],
    pa.string(): ["", "a", "é", None],
    pa.decimal128(15, 2): [Decimal("1.50"), Decimal("-2.25"), Decimal(0), None],
}


@pytest.mark.parametrize("kind", ["inner", "outer", "semi", "anti"])
@pytest.mark.parametrize("seed", range(25))
def test_a_probe_gives_the_rows_of_arrows_join(kind, seed):
    draw = random.Random(seed)
    types = draw.choices(list(VALUES), k=draw.randint(1, 2))

    def table(side):
        rows = draw.choice([0, 1, 30])
        keys = {
            f"{side}{at}": pa.array(draw.choices(VALUES[t], k=rows), t)
            for at, t in enumerate(types)
        }
        return pa.table({**keys, side: pa.array(range(rows), pa.int64())}), tuple(keys)

    def in_order(rows):
        return rows.schema.types, sorted(map(str, rows.to_pylist()))

    (left, left_key), (right, right_key) = table("a"), table("b")
    operator = Join(kind, left_key, right_key)
    expected = in_order(operator(left, right))
    assert in_order(Probe(operator, side_is_left=False)(left, right)) == expected
    if kind == "inner":
        assert in_order(Probe(operator, side_is_left=True)(right, left)) == expected


def test_keys_that_share_a_bucket_do_not_match():
    side, keys = pa.table({"b": range(0, 400_000, 2)}), pa.table({"a": range(400_000)})
    assert Probe(Join("semi", ("a",), ("b",)), False)(keys, side)["a"] == side["b"]


def test_a_join_that_is_read_twice_or_not_at_all_stays_a_job(small):
    jobs = broadcast(QUERIES[17].plan()).jobs
    assert sum(each.source.name == "lineitem" for job in jobs for each in job.maps) == 1
    nations = Scan("nation").select("n_nationkey").by("n_nationkey")
    last = outer_join("last", nations, Scan("supplier").by("s_nationkey", small=True))
    answers = (
        run_in_process(order("all", each, by=[]), small, 2, 3) for each in (last, broadcast(last))
    )
    assert next(answers) == next(answers)


def test_only_a_side_that_a_map_can_do_without_the_others_may_be_marked():
    small, large = Scan("part").by("p_partkey", small=True), Scan("lineitem").by("l_partkey")
    for make, sides in [(anti_join, (small, large)), (join, (small, small))]:
        with pytest.raises(ValueError, match="only its right side"):
            make("bad", *sides)


def test_a_users_mapper_after_a_join_still_has_equal_keys_together(small):
    def customers(table):
        return pa.table({"n": [len(table["o_custkey"].unique())]})

    sides = Scan("orders").by("o_custkey"), Scan("customer").by("c_custkey", small=True)
    plan = total("all", join("placed", *sides).apply(customers), n=sum_of(col.n))
    assert run_in_process(broadcast(plan), small, 4, 3).to_pylist() == [{"n": 1000}]


@pytest.mark.parametrize(("kind", "key", "rows"), [("semi", 7, 10**6), ("inner", None, 0)])
def test_repeated_and_null_keys_make_no_product(kind, key, rows):
    """A million times a million pairs would not fit."""
    left, right = (pa.table({name: pa.repeat(pa.scalar(key, pa.int64()), 10**6)}) for name in "ab")
    assert len(Probe(Join(kind, ("a",), ("b",)), False)(left, right)) == rows
