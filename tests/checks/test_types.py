"""Answers over users' own tables, with their types and names."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pytest

from mrbench.checks import reference
from mrbench.checks.compare import difference
from mrbench.checks.ranking import ranking
from mrbench.checks.syntax import quoted
from mrbench.errors import UsageError
from mrbench.plan.schema import TableSchema
from tests.checks.test_floats import passes, reference_of

NOON = datetime(2024, 5, 1, 12)
# Clocks in Berlin showed this time twice.
REPEATED = datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("stored", "right", "wrong"),
    [
        ([True, None], [None, True], [[1, None], [True, False]]),
        ([1.0], [1], [[True]]),
        ([math.nan, None, -0.0], [0.0, None, math.nan], [[None, None, 0.0], [math.nan] * 3]),
        ([math.inf], [math.inf], [[-math.inf], [1.7e308]]),
        (
            [NOON],
            pa.array([NOON], pa.timestamp("ns")),
            [[NOON.replace(tzinfo=UTC)], [NOON + timedelta(microseconds=1)], [NOON.date()]],
        ),
        ([REPEATED], [REPEATED], [[REPEATED.replace(fold=1)], [REPEATED.replace(tzinfo=None)]]),
        (pa.array([1], pa.timestamp("ns")), None, [pa.array([2], pa.timestamp("ns"))]),
        ([timedelta(days=1, seconds=1)], None, [[timedelta(days=1)]]),
        ([[math.nan, None, 1.0]], None, [[[None, math.nan, 1.0]], [[math.nan, None]]]),
        ([[], None], [None, []], [[[], []]]),
        (["", None], pa.array([None, ""]).dictionary_encode(), [["", ""]]),
    ],
)
def test_values_are_equal_just_when_they_mean_the_same(stored, right, wrong):
    expected = reference_of("select v from t", v=stored)
    assert passes(expected, v=stored if right is None else right)
    assert [each for each in wrong if passes(expected, v=each)] == []


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("my.logs", "a.b"),
        ('a "b"', 'say "x"'),
        ("order", "limit"),
        ("2024-05", "result"),
        ("é", "É (%) / b;"),
    ],
)
def test_any_table_or_column_name_is_checked(table, column):
    rows = pa.table({column: [0.5, 0.25, 2.0], "key": [1, 1, 2]})
    name = quoted(column)
    sql = f"select sum({name}) as {name} from {quoted(table)} group by key order by {name} desc"
    with duckdb.connect() as connection:
        connection.execute(f"create table {quoted(table)} as from rows")
        expected = reference.answer(connection, sql, {table: TableSchema(table, rows.schema)})
    assert difference(pa.table({column: [2.0, 0.75]}), expected) is None
    assert difference(pa.table({column: [0.75, 2.0]}), expected)


def test_an_answer_may_not_use_the_checks_own_names():
    with pytest.raises(UsageError, match="rename that column"):
        ranking("select 1 as mrbench_rank", {})
