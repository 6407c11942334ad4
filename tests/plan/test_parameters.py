from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from mrbench.errors import UsageError
from mrbench.plan import Scan, col, count, total
from mrbench.plan.own import Plan
from tests.plan.in_memory import database


def slow_visits(
    seconds: float = 1,
    cached=False,
    since: datetime = datetime(2024, 1, 1),
    day: date | None = None,
    size: int = 0,
    others: tuple = (),
):
    return total("all", Scan("visits").select(where=col.seconds > seconds), n=count())


QUERY = Plan(slow_visits, "select 1 -{{ seconds }}, {{ cached }}, {{ since }}, {{ day }}").query(
    101
)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("seconds", "0.25", 0.25),
        ("seconds", "-1e-6", -1e-6),
        ("cached", "true", True),
        ("cached", "False", False),
        ("since", "2024-03-15 08:30", datetime(2024, 3, 15, 8, 30)),
        ("since", "2024-03-15", datetime(2024, 3, 15)),
        ("since", "2024-03-15T08:30:00.5+02:00", datetime(2024, 3, 15, 6, 30, 0, 500_000, UTC)),
        ("day", "2024-03-15", date(2024, 3, 15)),
        ("size", "5000000000", 5_000_000_000),
    ],
)
def test_an_override_is_read_as_its_parameters_type(name, text, value):
    for given in (text, value):
        found = QUERY.parameters(overrides={name: given})[name]
        assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("seconds", "nan", "q101.seconds must be a number such as"),
        ("cached", "maybe", "q101.cached must be true or false"),
        ("since", "15/03/2024", "q101.since must be a time such as"),
        ("size", "1" * 20, "q101.size must be a whole number up to"),
        ("others", "1", "can be set only if it is an int, float"),
    ],
)
def test_an_override_of_another_type_is_refused(name, text, message):
    with pytest.raises(UsageError, match=message):
        QUERY.parameters(overrides={name: text})


def test_parameters_become_sql_literals_of_their_types():
    overrides = {"seconds": "-0.1", "cached": "true", "since": "2024-03-15T08:30:00+02:00"}
    with database() as connection:
        row = connection.sql(QUERY.sql(QUERY.parameters(overrides=overrides))).to_arrow_table()
    expected = [1.1, True, datetime(2024, 3, 15, 6, 30, tzinfo=UTC), None]
    assert [column[0].as_py() for column in row.columns] == expected


def test_a_float_and_a_decimal_that_look_alike_make_different_plans():
    plan = Plan(slow_visits)
    assert plan.digest({"seconds": 0.5}) != plan.digest({"seconds": Decimal("0.5")})
