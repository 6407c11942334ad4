from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from mrbench.validation import reference
from mrbench.validation.compare import difference
from mrbench.validation.ranking import DUCKDB_CONFIG

SCORES = "select * from (values ('a', 9), ('b', 5), ('c', 5), ('d', 5), ('e', 1)) as t(name, score)"


def verdict(sql, **columns):
    return difference(pa.table(columns), reference.answer(duckdb.connect(), sql))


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
        return difference(pa.table(columns), reference.answer(database, f"{select} from region"))


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        ("avg(r_regionkey)", "2.333333333333333", "2.3333333333334"),
        ("100 * avg(r_regionkey)", "233.3333333333333", "233.333333334"),
        ("sum(r_regionkey / 3)", "2.3333333334", "2.33333334"),
    ],
)
def test_only_arithmetic_on_doubles_widens_the_tolerance(value, right, wrong):
    assert verdict_on_regions(f"select {value} as x", x=[Decimal(right)]) is None
    assert verdict_on_regions(f"select {value} as x", x=[Decimal(wrong)])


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
