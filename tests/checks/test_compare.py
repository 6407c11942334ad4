from decimal import Decimal
from fractions import Fraction

import duckdb
import pyarrow as pa
import pytest

from mrbench.checks import ranking as rankings
from mrbench.checks import reference
from mrbench.checks.compare import difference
from mrbench.checks.ranking import DUCKDB_CONFIG
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.queries.tpch.schema import SCHEMAS
from tests.tables import reference_for

SCORES = "select * from (values ('a', 9), ('b', 5), ('c', 5), ('d', 5), ('e', 1)) as t(name, score)"


def verdict(sql, **columns):
    return difference(pa.table(columns), reference.answer(duckdb.connect(), sql, SCHEMAS))


def ranking(names, ending):
    scores = [{"a": 9, "e": 1}.get(name, 5) for name in names]
    return verdict(f"{SCORES} {ending}", name=list(names), score=scores)


@pytest.mark.parametrize(
    ("ending", "right", "wrong"),
    [
        ("", ["abcde", "edcba"], ["abcd", "abcdee", "abcdd"]),
        ("order by score desc", ["abcde", "adcbe"], ["bacde", "abced", "abbde", "abcd"]),
        ("order by score desc, name", ["abcde"], ["acbde"]),
        ("order by score desc limit 3", ["abc", "adb"], ["abe", "abb", "abz", "ab", "abcd", "bcd"]),
        ("order by score desc\nlimit 9\n", ["abcde"], ["abcd"]),
    ],
)
def test_rows_may_swap_only_within_a_tie(ending, right, wrong):
    assert [names for names in right + wrong if ranking(names, ending) is None] == right


def test_a_sum_must_match_to_the_last_digit():
    sql = "select 123456789012345678.123456 as total"
    assert verdict(sql, total=[Decimal("123456789012345678.123456")]) is None
    assert verdict(sql, total=[Decimal("123456789012345678.123457")])
    assert verdict(sql, total=[123456789012345678.123456])


def test_a_quotient_may_differ_only_by_the_rounding_of_a_double():
    sql = "select 2438842.38 / 7 as yearly"
    assert verdict(sql, yearly=[Decimal("348406.054285714285714")]) is None
    assert verdict(sql, yearly=[Decimal("348406.0542857")])


def test_null_is_neither_zero_nor_no_row():
    sql = "select null::double as share"
    assert verdict(sql, share=[None]) is None
    assert verdict(sql, share=[0])
    assert verdict(sql, share=[])
    assert verdict("select 0::double as share", share=[None])


def test_columns_must_be_in_the_order_of_the_sql():
    assert "columns" in verdict("select 1 as a, 1 as b", b=[1], a=[1])


def test_the_first_differing_rows_are_shown():
    lines = ranking("ebcz", "order by score desc, name").splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "Rows: got 4, expected 5, differing 3",
        "name | score",
        "row 1 got e | 1",
        "expected a | 9",
        "row 4 got z | 5",
        "expected d | 5",
        "row 5 got no row",
        "expected e | 1",
    ]


def verdict_on_regions(select, **columns):
    with duckdb.connect(config=DUCKDB_CONFIG) as database:
        database.execute("create table region as select unnest([1, 2, 4]) as r_regionkey")
        return difference(
            pa.table(columns), reference.answer(database, f"{select} from region", SCHEMAS)
        )


def test_long_row_numbers_keep_the_columns_in_line():
    sql = "select i from range(11383) as t(i) order by i"
    lines = verdict(sql, i=[*range(11382), 0]).splitlines()
    assert lines[1:] == [
        "                      i",
        "  row 11,383 got      0",
        "             expected 11382",
    ]


def near(value, off=0):
    """A fraction as a plan gives it: to 15 decimals."""
    return Decimal(f"{round((Fraction(value) + Fraction(off)) * 10**15)}e-15")


# It is a third, but the double that holds its first operand is off by about 1e-11.
THIRD = "(avg(r_regionkey) + 1000000) - 1000002"


@pytest.mark.parametrize(
    ("select", "exact", "too_far"),
    [
        ("select avg(r_regionkey) as x", "7/3", 1e-13),
        ("select 100 * avg(r_regionkey) as x", "700/3", 1e-11),
        ("select sum(r_regionkey / 3) as x", "7/3", 1e-13),
        ("select avg(r_regionkey / 1000000000) as x", "7/3000000000", 1e-14),
        (f"select {THIRD} as x", "1/3", 1e-8),
        (f"select -1000 * ({THIRD}) as x", "-1000/3", 1e-5),
        (f"select 1 / nullif({THIRD}, 0) as x", "3", 1e-7),
        (f"select coalesce({THIRD}, 0) as x", "1/3", 1e-8),
        (f"select case when count(*) > 0 then {THIRD} else 0 end as x", "1/3", 1e-8),
        (f"select case when count(*) = 0 then {THIRD} else 1 / 3 end as x", "1/3", 1e-13),
        (f"select max((select {THIRD} from region)) as x", "1/3", 1e-8),
        (f"select sum(max(r_regionkey) + {THIRD}) over () as x", "13/3", 1e-8),
    ],
)
def test_a_double_may_be_off_only_by_its_own_rounding(select, exact, too_far):
    assert verdict_on_regions(select, x=[near(exact)]) is None
    assert verdict_on_regions(select, x=[near(exact, too_far)])


@pytest.mark.parametrize(
    "sql",
    [
        "with c(y) as ({}) select c.y as x from c",
        "with c as ({}) select b.* from c as a join c as b using (x)",
        "from ({}) as a semi join ({}) as b on a.x = b.x",
        "select y as x from ({}) as t(y)",
        "select min(x) as x from ({}) group by all",
        "with c as ({}) select x from c where x in (select * from c)",
    ],
)
@pytest.mark.slow
def test_an_error_is_followed_through_subqueries(sql):
    sql = sql.replace("{}", f"select {THIRD} as x from (values (1), (2), (4)) as t(r_regionkey)")
    assert verdict(sql, x=[near("1/3")]) is None
    assert verdict(sql, x=[near("1/3", 1e-8)])


@pytest.mark.parametrize("rows", ["select distinct x from {}", "select x from {} group by x"])
def test_rows_that_differ_only_in_their_errors_still_merge(rows):
    zeros = "(select a / 1 - a as x from (values (1), (1000)) as t(a))"
    assert verdict(rows.format(zeros), x=[0]) is None


def test_no_other_column_or_condition_loosens_a_column():
    both = f"select avg(r_regionkey) as x, {THIRD} as y"
    assert verdict_on_regions(both, x=[near("7/3")], y=[near("1/3")]) is None
    assert verdict_on_regions(both, x=[near("7/3", 1e-13)], y=[near("1/3")])
    sql = "select 1 / 3 as x where (select avg(i / 7) - 1 from range(99) as t(i)) > 0"
    assert verdict(sql, x=[near("1/3")]) is None
    assert verdict(sql, x=[near("1/3", 1e-13)])


def test_swapped_names_never_swap_errors():
    sql = "with c as (select 1 / 3 as a, 1e6 / 1 - 1e6 as b) select b as x from c as t(b, a)"
    assert verdict(sql, x=[near("1/3")]) is None
    assert verdict(sql, x=[near("1/3", 1e-13)])


def test_a_divisor_that_is_only_rounding_excuses_nothing():
    assert verdict("select 1 / (1 / 10 + 2 / 10 - 3 / 10) as x", x=[0])


def test_a_long_sum_is_as_tight_as_a_short_one_unless_a_peer_made_it():
    sql, exact = "select sum((i % 2) / 10) as x from range(2000000) as t(i)", 100_000
    assert verdict(sql, x=[near(exact)]) is None
    assert verdict(sql, x=[near(exact, 1e-8)])
    plain = duckdb.connect().sql(sql).to_arrow_table()
    expected = reference.answer(duckdb.connect(), sql, SCHEMAS)
    assert difference(plain, expected)
    assert difference(plain, expected, drift=2_000_000 / 8) is None


def test_a_condition_sees_the_same_sums_as_the_answer(small):
    sums = "select sum(l_quantity / 7) as s from lineitem group by l_shipmode"
    sql = f"select count(*) as n, sum(s) as s from ({sums}) where s in ({sums})"
    assert reference_for(small, sql).rows["n"].to_pylist() == [7]


@pytest.mark.parametrize("number", QUERIES)
@pytest.mark.slow
def test_a_built_in_query_is_answered_as_it_is_written(number):
    query = QUERIES[number]
    found = rankings.ranking(query.sql(query.parameters()), SCHEMAS)
    assert (found.bounded_body, found.errors) == (found.body, {})


def test_dividing_by_zero_gives_null():
    sql = "select 4 / (r_regionkey - 2) as x"
    assert verdict_on_regions(sql, x=[-4, None, 2]) is None
    assert verdict_on_regions(sql, x=[-4, float("inf"), 2])


def test_any_values_get_a_verdict():
    assert verdict("select 'nan'::double as x", x=[float("nan")]) is None
    assert verdict("select 'nan'::double as x", x=[1.0])
    assert verdict("select 1 / 2 as x", x=["0.5"])
    assert verdict("select [{'a': 1}] as x", x=[[{"a": 1}]]) is None
    assert verdict("select [{'a': 1}] as x", x=[[{"a": 2}]])


@pytest.mark.slow
def test_many_doubles_in_no_order_are_paired_off():
    """Trying each row against every other would take minutes."""
    sql, values = "select i / 8 as x from range(30000) as t(i)", [i / 8 for i in range(30_000)]
    assert verdict(sql, x=values[::-1]) is None
    assert "differing 30,000" in verdict(sql, x=[value + 0.01 for value in values])


def test_doubles_tie_only_if_rounding_alone_parts_them():
    sql = """
        select * from (values ('a', 1 / 10), ('b', 0.3 / 3), ('c', 0.0999999999 / 1)) as t(name, x)
        order by x, name
    """
    values = {"a": 0.1, "b": 0.1, "c": 0.0999999999}
    orders = ["cab", "cba", "abc"]
    verdicts = [verdict(sql, name=list(each), x=[values[n] for n in each]) for each in orders]
    assert [each is None for each in verdicts] == [True, False, False]
