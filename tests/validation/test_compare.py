from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from mrbench.validation import reference
from mrbench.validation.compare import difference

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
