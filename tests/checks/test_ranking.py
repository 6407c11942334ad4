import duckdb
import pytest

from mrbench.checks.compare import difference
from mrbench.checks.ranking import ranking
from mrbench.queries.tpch.schema import SCHEMAS
from tests.tables import reference_for

SELECT = """
    select n_name, n_regionkey + 0 as r, 'é order by (' as note from nation as n
    where n_name in (select n_name from nation order by 1 limit 9)
"""


@pytest.mark.parametrize(
    ("ending", "ranks", "limit"),
    [
        ("", [1, 1, 1, 1], None),
        ("limit 2", [1, 1, 1, 1], 2),
        ("order by r desc limit 2", [1, 2, 2], 2),
        ("ORDER\n BY 2 DESC -- best first\n LIMIT 2 OFFSET 0; -- top", [1, 2, 2], 2),
        ('order by "R" desc fetch first 2 rows only', [1, 2, 2], 2),
        ("order by n_regionkey + 0 desc nulls last limit 2;", [1, 2, 2], 2),
        ("order by r", [1, 2, 2, 4], None),
        ("order by all limit 3", [1, 2, 3], 3),
    ],
)
def test_ties_are_found_however_the_order_is_written(ending, ranks, limit):
    with duckdb.connect() as database:
        rows = "values ('a', 1), ('b', 5), ('c', 5), ('d', 9)"
        database.execute(f"create table nation as from ({rows}) as t(n_name, n_regionkey)")
        found = ranking(SELECT + ending, SCHEMAS)
        answer = database.sql(found.for_duckdb()).fetchall()
    assert ([row[-1] for row in answer], found.limit) == (ranks, limit)
    if "order" in ending.lower():
        assert answer[0][0] == ("d" if "desc" in ending.lower() else "a")


@pytest.mark.slow
@pytest.mark.parametrize("offset", ["1000000000000000", "1e15"])
def test_values_that_are_each_near_the_next_do_not_all_tie(least, offset):
    sql = f"""
        select l_orderkey, l_linenumber,
            rank() over (order by l_orderkey, l_linenumber) / 1 + {offset} as x
        from lineitem order by x
    """
    everything = reference_for(least, sql).rows.select(range(3)).sort_by("x")
    first_three = reference_for(least, f"{sql} limit 3")
    assert difference(everything[:3], first_three) is None
    assert difference(everything[-3:], first_three)


@pytest.mark.parametrize(
    ("select", "value"),
    [
        ("select count(*) n from t unpivot (v for n in (columns(* exclude k)))", 2),
        ("select least(*columns(* exclude k)) n from t", 2),
        ("select #4 n from t, (select 6.5e0 q) u", 6.5),
    ],
)
def test_bounds_do_not_change_what_a_statement_means(least, select, value):
    view = "select 1 k, avg(r_regionkey) a, sum(r_regionkey / 2) s from region"
    assert reference_for(least, f"with t as ({view}) {select}").rows["n"].to_pylist() == [value]


@pytest.mark.slow
def test_the_bound_of_a_long_product_stays_short():
    product = " * ".join(["(1 + l_tax / 12)"] * 16)
    assert len(ranking(f"select sum({product}) s from lineitem", SCHEMAS).bounded_body) < 200_000
