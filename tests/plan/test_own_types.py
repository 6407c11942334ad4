"""Whole plans over the types that users' own data has, beside the SQL that says what they mean."""

import math
from datetime import date, datetime, time

import pyarrow as pa
import pytest

from mrbench.plan import Scan, col, count, group, join, max_of, min_of, order, outer_join, sum_of
from mrbench.plan.broadcast import broadcast
from mrbench.plan.describe import describe
from tests.plan import in_memory

FLOATS = [0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf, 1.5, -1.5, None]
MOMENTS = [datetime(2020, 1, 1), datetime(2020, 1, 1, 12), datetime(1960, 1, 1), None]


def rows_of(table):
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [tuple("NaN" if value != value else value for value in row) for row in rows]


def agreed(plan, sql, **tables):
    """Return a plan's rows, once they are DuckDB's, in its order and in both join modes."""
    with in_memory.database(**tables) as connection:
        expected = rows_of(connection.sql(sql).to_arrow_table())
    for jobs in (plan, broadcast(plan)):
        assert rows_of(in_memory.run(jobs, tables, maps=3, reduces=11)) == expected
    return expected


def test_word_count():
    words = Scan("text").select(word=col.line.lower().split()).explode("word")
    plan = order("top", group("counts", words, "word", n=count()), ["n desc", "word"])
    sql = r"""
        select word, count(*) as n
        from (select unnest(regexp_extract_all(lower(line), '\S+')) as word from text)
        group by word order by n desc, word
    """
    text = pa.table({"line": ["The cat", "", None, "  the\tdog THE "]})
    assert agreed(plan, sql, text=text) == [("the", 3), ("cat", 1), ("dog", 1)]
    assert "explode word" in describe(plan)


@pytest.mark.parametrize("kind", [pa.float64(), pa.float32()])
@pytest.mark.parametrize("term", ["x", "x desc", "x nulls first", "x desc nulls first"])
def test_nan_is_one_group_above_all_others_and_zero_has_no_sign(kind, term):
    plan = order("sorted", group("groups", Scan("t"), "x", n=count()), term)
    sql = f"select x, count(*) from t group by x order by {term}"
    assert len(agreed(plan, sql, t=pa.table({"x": pa.array(FLOATS * 3, kind)}))) == 7


def test_extremes_and_sums_of_every_pair_of_floats():
    pairs = [(a, b) for a in FLOATS for b in FLOATS]
    table = pa.table(
        {"k": [*range(len(pairs))] * 2, "x": [pair[i] for i in (0, 1) for pair in pairs]}
    )
    groups = group("g", Scan("t"), "k", a=min_of(col.x), b=max_of(col.x), c=sum_of(col.x))
    agreed(
        order("sorted", groups, "k"),
        "select k, min(x), max(x), sum(x) from t group by k order by k",
        t=table,
    )


def joined(left, right):
    """Return a plan that joins two columns, and its tables, whose rows have numbers and lists."""
    tables = {
        "l": pa.table(
            {"a": left, "i": range(len(left)), "tags": [[n] * n for n in range(len(left))]}
        ),
        "r": pa.table({"b": right, "j": range(len(right)), "more": [["x"]] * len(right)}),
    }
    pairs = outer_join("pairs", Scan("l").by("a"), Scan("r").by("b", small=True))
    return order("sorted", pairs.select("i", "j", "tags", "more"), ["i", "j"]), tables


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (pa.array(FLOATS), pa.array(FLOATS)),
        (pa.array([*FLOATS, 0.1], pa.float32()), pa.array([*FLOATS, 0.1])),
        (pa.array([0, 1, -(2**53), None]), pa.array([*FLOATS, 1.0, -(2.0**53)])),
        (pa.array(MOMENTS, pa.timestamp("s")), pa.array(MOMENTS, pa.timestamp("ns"))),
        (pa.array(MOMENTS), pa.array(MOMENTS, pa.timestamp("ms", "America/Lima"))),
        (pa.array([date(2020, 1, 1), date(1960, 1, 1)]), pa.array(MOMENTS)),
        (pa.array([True, False, None]), pa.array([True, True, None])),
        (pa.array([time(1), time(2)]), pa.array([time(2), None])),
        (pa.array(["a", "", None], pa.string_view()), pa.array(["", "a"], pa.large_string())),
    ],
)
def test_keys_join_by_value_and_lists_come_along(left, right):
    plan, tables = joined(left, right)
    sql = "select i, j, tags, more from l left join r on a = b order by i, j"
    assert any(j is not None for _, j, _, _ in agreed(plan, sql, **tables))


@pytest.mark.parametrize("mode", [lambda plan: plan, broadcast])
def test_an_integer_that_no_float_equals_is_refused_as_a_floats_partner(mode):
    plan, tables = joined(pa.array([2**53 + 1]), pa.array([2.0**53]))
    with pytest.raises(ValueError, match=str(2**53 + 1)):
        in_memory.run(mode(plan), tables, maps=1, reduces=5)


def test_a_column_of_nothing_but_nulls_needs_no_type():
    table = pa.table({"k": [1, 1, 2], "x": pa.nulls(3)})
    keys = group("keys", Scan("t"), "k").select(j=col.k).by("j", small=True)
    rows = join("pairs", Scan("t").by("k"), keys).select("x", y=col.x + 1, z=col.x == "a", w=None)
    plan = group("g", rows, ["x", "z", "w"], n=count(), s=sum_of(col.x), m=max_of(col.y))
    assert agreed(plan, "select null, null, null, 3, null, null", t=table)


def test_lists_break_ties_alike_at_any_task_counts():
    table = pa.table({"k": [1] * 4, "tags": [["b"], ["a", "c"], None, []]})
    plan = order("top", Scan("t"), "k", limit=2)
    for rows, maps in [(table, 1), (table[::-1], 3)]:
        assert in_memory.run(plan, {"t": rows}, maps, 1)["tags"].to_pylist() == [[], ["a", "c"]]


def test_the_greatest_of_lists_is_refused_by_name():
    plan = group("last", Scan("t"), [], last=max_of(col.words))
    with pytest.raises(TypeError, match=r"cannot compute max\(words\), where words is list"):
        in_memory.run(plan, {"t": pa.table({"words": [["a"]]})}, 1, 1)
