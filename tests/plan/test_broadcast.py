import pyarrow as pa
import pytest

from mrbench.engines.inprocess import run_in_process
from mrbench.plan import Scan, anti_join, col, join, order, outer_join, sum_of, total
from mrbench.plan.broadcast import broadcast
from mrbench.queries.tpch.catalog import QUERIES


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
