"""Plans that are easy to get wrong, beside the SQL that says what they mean."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from mrbench.checks.compare import difference
from mrbench.engines.inprocess import run_in_process
from mrbench.plan import (
    Scan,
    average,
    col,
    count,
    count_distinct,
    group,
    join,
    max_of,
    order,
    outer_join,
    sum_of,
    total,
)
from mrbench.plan.broadcast import broadcast
from mrbench.plan.quotients import round_late
from mrbench.plan.typecheck import check_types
from mrbench.queries.tpch.schema import SCHEMAS
from tests.tables import reference_for

pytestmark = pytest.mark.slow

ITEMS, PART, NATION = Scan("lineitem"), Scan("part"), Scan("nation")
BOTH = outer_join(
    "both",
    Scan("customer").select("c_custkey").by("c_custkey"),
    Scan("orders").select("o_custkey", "o_orderstatus").by("o_custkey", small=True),
)
BOTH_SQL = "customer left join orders on c_custkey = o_custkey"
TAXES = ITEMS.select("l_tax", "l_discount", "l_quantity", "l_shipmode")


@pytest.fixture
def answer(small):
    """Gives a plan's rows, once they are DuckDB's for two task counts and in both join modes."""

    def checked(plan, sql):
        plan = round_late(plan)
        check_types(plan, SCHEMAS)
        reference = reference_for(small, sql)
        for jobs, maps, reduces in [(plan, 3, 5), (broadcast(plan), 2, 1)]:
            table = run_in_process(jobs, small, maps, reduces)
            assert difference(table, reference) is None
        return [tuple(row.values()) for row in table.to_pylist()]

    return checked


def counted(rows):
    return total("all", rows, n=count())


def test_count_distinct_skips_null(answer):
    plan = count_distinct("kinds", BOTH, by=[], of="o_orderstatus", called="n")
    assert answer(plan, f"select count(distinct o_orderstatus) as n from {BOTH_SQL}") == [(3,)]


def test_null_is_neither_in_a_list_nor_out_of_it(answer):
    others = BOTH.select("c_custkey", where=~col.o_orderstatus.is_in(["F", "O"]))
    sql = f"select count(*) as n from {BOTH_SQL} where o_orderstatus not in ('F', 'O')"
    assert answer(counted(others), sql) == [(363,)]


def test_is_in_takes_a_single_text_whole(answer):
    mailed = ITEMS.select("l_tax", where=col.l_shipmode.is_in("MAIL"))
    sql = "select count(*) as n from lineitem where l_shipmode = 'MAIL'"
    assert answer(counted(mailed), sql) == [(8669,)]


@pytest.mark.parametrize(
    ("rows", "source"),
    [
        (ITEMS.select(where=col.l_shipmode == "MAIL"), "lineitem where l_shipmode = 'MAIL'"),
        (ITEMS.select(), "lineitem"),
        (BOTH.select(), BOTH_SQL),
        (PART.apply(lambda table: table.select([])), "part"),
        (PART.select().attach(total("nations", NATION, nations=count())), "part"),
        (order("some", PART.select(), by=[], limit=7), "(from part limit 7)"),
        (order("every", PART.select(), by=[]), "part"),
    ],
)
def test_rows_without_columns_are_still_counted(answer, rows, source):
    assert answer(counted(rows), f"select count(*) as n from {source}") != [(0,)]


def test_aggregates_that_print_alike_stay_apart(answer):
    a, b, odd = col.p_size, col.p_partkey, getattr(col, "p_size + 1")
    rows = PART.select("p_size", "p_partkey", **{"p_size + 1": col.p_size * 7})
    outputs = [(a + b).as_integer() * 2, a + b * 2, a + 1, odd]
    plan = total("all", rows, **{f"s{at}": sum_of(each) for at, each in enumerate(outputs)})
    sql = """
        select sum((p_size + p_partkey) * 2) as s0, sum(p_size + p_partkey * 2) as s1,
            sum(p_size + 1) as s2, sum(p_size * 7) as s3
        from part
    """
    assert len(set(*answer(plan, sql))) == 4


@pytest.mark.parametrize(
    ("value", "sql"),
    [
        (100 * average(col.l_tax), "100 * avg(l_tax)"),
        (10**9 * (1 - average(col.l_tax).fill_null(0)), "1000000000 * (1 - avg(l_tax))"),
        (1 / average(col.l_tax / 1000), "1 / avg(l_tax / 1000)"),
        (average(col.l_tax) - average(col.l_discount), "avg(l_tax) - avg(l_discount)"),
        (average(col.l_tax) / average(col.l_discount), "avg(l_tax) / avg(l_discount)"),
        (sum_of(col.l_quantity / 7), "sum(l_quantity / 7)"),
        (sum_of(col.l_tax / col.l_discount), "sum(l_tax / l_discount)"),
        (max_of(col.l_tax) / (count() - count()), "max(l_tax) / (count(*) - count(*))"),
    ],
)
def test_arithmetic_on_quotients_is_judged_right(answer, value, sql):
    answer(total("all", TAXES, x=value), f"select {sql} as x from lineitem")


def test_a_later_job_may_compute_with_an_average(answer):
    means = group("means", ITEMS, ["l_shipmode"], tax=average(col.l_tax), of=average(col.l_partkey))
    scaled = means.select("l_shipmode", percent=100 * col.tax, cube=col.of * col.of * col.of)
    sql = """
        select l_shipmode, 100 * avg(l_tax) as percent,
            avg(l_partkey) * avg(l_partkey) * avg(l_partkey) as cube
        from lineitem group by l_shipmode order by percent
    """
    assert len(answer(order("report", scaled, by="percent"), sql)) == 7


def test_a_difference_is_as_accurate_as_its_operands(answer):
    prices = Scan("orders").select("o_orderkey", "o_totalprice")
    mean = total("mean", prices, mean=average(col.o_totalprice))
    above = prices.attach(mean).select("o_orderkey", d=col.o_totalprice - col.mean)
    sql = "select o_orderkey, o_totalprice - (select avg(o_totalprice) from orders) d from orders"
    answer(order("sorted", above, by=["d", "o_orderkey"]), f"{sql} order by d, o_orderkey")


def test_a_quotient_keeps_its_digits_from_step_to_step(answer):
    prices = Scan("orders").select("o_orderkey", "o_totalprice")
    shares = prices.attach(total("all", prices, all=sum_of(col.o_totalprice)))
    shares = shares.select("o_orderkey", share=col.o_totalprice / col.all)
    top = order("top", shares, ["share desc"], 50).select("share", ppm=col.share * 10**6)
    sql = """
        select share, share * 1000000 as ppm
        from (select o_totalprice / (select sum(o_totalprice) from orders) as share from orders)
        order by ppm desc limit 50
    """
    rows = answer(order("sorted", top, ["ppm desc"]), sql)
    assert {value.as_tuple().exponent for row in rows for value in row} == {-15}


@pytest.mark.parametrize("then_select", [False, True])
def test_equal_sums_of_stored_quotients_tie(answer, then_select):
    sevenths = ITEMS.select("l_partkey", x=col.l_quantity / 7)
    terms = ["s desc", "l_partkey"]
    top = order("top", group("sums", sevenths, "l_partkey", s=sum_of(col.x)), terms, 100)
    if then_select:
        top = order("again", top.select("l_partkey", "s"), terms)
    sql = "select l_partkey, sum(l_quantity / 7) as s from lineitem group by 1"
    answer(top, f"{sql} order by s desc, l_partkey limit 100")


def test_keys_and_users_functions_get_rounded_quotients(answer):
    thirds = NATION.select(a=col.n_nationkey / 3).select(b=col.a * 3)
    kinds = group("kinds", thirds, "b")
    pairs = join("pairs", thirds.by("b"), NATION.select("n_nationkey").by("n_nationkey"))
    assert answer(counted(pairs), "select 25 as n") == [(25,)]
    types = kinds.apply(lambda table: pa.table({"type": [str(table["b"].type)]}))
    answer(group("types", types, "type"), "select 'decimal128(38, 15)' as type")


def test_equal_quotients_tie_though_their_doubles_differ(answer):
    prices = ITEMS.select("l_orderkey", each=col.l_extendedprice / col.l_quantity)
    sql = "select l_orderkey, l_extendedprice / l_quantity as each from lineitem"
    answer(
        order("top", prices, ["each desc", "l_orderkey"], 200),
        f"{sql} order by 2 desc, 1 limit 200",
    )


@pytest.mark.parametrize(
    ("left", "right", "on"),
    [
        (col.p_size, col.n_nationkey, "p_size = n_nationkey"),
        (col.p_size * Decimal("0.50"), col.n_nationkey, "p_size * 0.50 = n_nationkey"),
        (col.p_size * Decimal("-0.5"), col.n_nationkey / -4, "p_size * 2 = n_nationkey"),
        (col.p_size * Decimal("1e6"), col.n_nationkey * 10**6 / 1, "p_size = n_nationkey"),
    ],
)
def test_numbers_of_unlike_types_join_by_value(answer, left, right, on):
    parts, nations = PART.select(a=left), NATION.select(b=right).by("b", small=True)
    sql = f"select count(*) as n from part join nation on {on}"
    assert answer(counted(join("pairs", parts.by("a"), nations)), sql) != [(0,)]
    answer(counted(parts.lookup(nations, "a")), sql)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("n_nationkey", pc.dictionary_encode),
        ("n_name", pc.dictionary_encode),
        ("n_name", lambda names: names.cast(pa.large_string())),
    ],
)
def test_keys_that_a_users_function_has_encoded_still_meet(answer, key, change):
    changed = NATION.apply(lambda table: pa.table({"other": change(table[key])}))
    pairs = join("pairs", NATION.by(key), changed.by("other", small=True))
    assert answer(counted(pairs), "select 25 as n") == [(25,)]


@pytest.mark.parametrize("term", ["asc", "DESC", " desc  nulls first", "NULLS LAST"])
def test_an_order_is_written_as_in_sql(answer, term):
    plan = order("sorted", group("kinds", BOTH, "o_orderstatus"), by=f"o_orderstatus {term}")
    sql = f"select distinct o_orderstatus from {BOTH_SQL} order by 1 {term}"
    assert len(answer(plan, sql)) == 4


def test_a_scalar_subquery_with_no_row_is_null(answer):
    nowhere = NATION.select("n_name", where=col.n_nationkey < 0)
    plan = total("all", PART.select("p_size").attach(nowhere), n=count(), named=count(col.n_name))
    assert answer(plan, "select count(*) as n, 0 as named from part") == [(2000, 0)]


def test_a_job_may_have_the_name_that_a_broadcast_side_would_get(answer):
    sql = f"select count(*) as n from {BOTH_SQL}"
    assert answer(total("both_side", BOTH, n=count()), sql) == [(15500,)]
