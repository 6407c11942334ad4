"""Each operator and function beside its twin in DuckDB, on values at the edges of each type."""

import math
import operator
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import product

import pyarrow as pa
import pytest

from mrbench.plan import col
from mrbench.plan.operators import Select
from mrbench.plan.sql import render
from tests.plan.in_memory import database

FLOATS = [0.0, -0.0, 0.1, 0.35, 2.5, -3.5, 2.0**53, 3e38, math.inf, -math.inf, math.nan]
MOMENTS = [datetime(1969, 12, 31, 23, 59, 59), datetime(2020, 2, 29), datetime(2020, 3, 1, 15, 30)]
FINE_MOMENTS = [
    *MOMENTS,
    datetime(2020, 2, 29, 23, 59, 59, 500_000),
    datetime(1960, 1, 1, 0, 0, 0, 1),
]
LINES = ["", " ", "a", " The  cat\tİS\r\n", "a,,b,", "x\vy\xa0z", "GET /a(1) 200", "é😀\nß"]
COLUMNS = {
    name: pa.array([*values, None], kind)
    for name, (values, kind) in {
        "double": ([*FLOATS, 1e308], pa.float64()),
        "float": (FLOATS, pa.float32()),
        "finite": ([0.125, -0.125, 0.5, 1.005, 2.5, 2.675, -3.5], pa.float64()),
        "int": ([0, 1, -3, 2**24 + 1, 2**53 + 1], pa.int64()),
        "unsigned": ([0, 1, 2**64 - 1], pa.uint64()),
        "money": ([*map(Decimal, ["0", "0.10", "0.35", "2.50", "-3.55"])], pa.decimal128(15, 2)),
        "bool": ([True, False], pa.bool_()),
        "date": ([each.date() for each in MOMENTS], pa.date32()),
        "s": (MOMENTS, pa.timestamp("s")),
        "us": (FINE_MOMENTS, pa.timestamp("us")),
        "ns": (FINE_MOMENTS, pa.timestamp("ns")),
        "zoned": (FINE_MOMENTS, pa.timestamp("us", "Asia/Seoul")),
        "text": (LINES, pa.string()),
        "large": (LINES, pa.large_string()),
        "list": ([[], [None], [1, 2, 3]], pa.large_list(pa.int64())),
        "digits": (["0", " 12 ", "-007"], pa.string()),
        "numbers": (["1.005", "-0.125", "1e2", " +3"], pa.string()),
        "flags": (["true", "FALSE", "1"], pa.string()),
        "iso": (["2020-02-29", "2020-02-29T01:02:03.5", "1969-12-31 23:59"], pa.string()),
        "offsets": (["2020-02-29T01:02:03Z", "2020-02-29 01:02:03.5+09:00"], pa.string()),
        "apache": (["10/Oct/2000:23:55:36 -0700", "01/Jan/2021:00:00:00 +0530"], pa.string()),
        "syslog": (["Oct  1 01:02:03", "Feb 28 23:59:59"], pa.string()),
        "clock": (["Mon March 69 12:05 AM", "Tue May 68 01:05 PM"], pa.string()),
    }.items()
}
COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@pytest.fixture(scope="module")
def agree():
    """Gives a function that requires expressions, by their SQL, to have DuckDB's values."""

    def plain(value):
        return "NaN" if value != value else value

    def check(table, expressions):
        ours = Select(expressions, where=None)(table)
        theirs = connection.from_arrow(table).select(", ".join(expressions)).to_arrow_table()
        for sql, got, expected in zip(expressions, ours.columns, theirs.columns, strict=True):
            assert [*map(plain, got.to_pylist())] == [*map(plain, expected.to_pylist())], sql

    with database() as connection:
        yield check


def every_pair(a, b):
    places = product(range(len(COLUMNS[a])), range(len(COLUMNS[b])))
    left, right = zip(*places, strict=True)
    return pa.table({"a": COLUMNS[a].take(list(left)), "b": COLUMNS[b].take(list(right))})


def both_ways(operators, other, sql):
    forward = {f"a {symbol} {sql}": each(col.a, other) for symbol, each in operators.items()}
    return forward | {f"{sql} {symbol} a": each(other, col.a) for symbol, each in operators.items()}


@pytest.mark.parametrize(
    ("a", "b"), list(product(["double", "float"], ["double", "float", "int", "money"]))
)
def test_floats_with_any_numbers(agree, a, b):
    expressions = both_ways(COMPARISONS | ARITHMETIC, col.b, "b")
    agree(every_pair(a, b), expressions | {"coalesce(b, a)": col.b.fill_null(col.a)})


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *product(["date", "s", "us"], ["us", "ns", "zoned"]),
        *[("zoned", "zoned"), ("bool", "bool"), ("unsigned", "int"), ("text", "large")],
    ],
)
def test_comparisons_of_other_types(agree, a, b):
    agree(every_pair(a, b), both_ways(COMPARISONS, col.b, "b"))


SEOUL = timezone(timedelta(hours=9))


@pytest.mark.parametrize(
    ("column", "constant"),
    [
        *product(["double", "float", "int"], [0.1, -0.0, -3.5, 1e-7, math.nan, -math.inf]),
        *product(["double", "float"], [0, 2, Decimal("0.1")]),
        *product(["date", "s", "us", "zoned"], [date(2020, 2, 29), FINE_MOMENTS[3]]),
        *product(["date", "us", "zoned"], [datetime(2020, 2, 29, 9, tzinfo=SEOUL)]),
        ("bool", True),
    ],
)
def test_constants_and_their_sql_literals(agree, column, constant):
    sql = render("{{ value }}", {"value": constant})
    operators = COMPARISONS | ARITHMETIC if column in ("double", "float", "int") else COMPARISONS
    expressions = both_ways(operators, constant, sql)
    expressions[f"a in ({sql})"] = col.a.is_in(constant)
    expressions[f"coalesce(a, {sql})"] = col.a.fill_null(constant)
    agree(pa.table({"a": COLUMNS[column]}), expressions)


A = col.a
HOUR = render("{{ hour }}", {"hour": timedelta(hours=1)})
PATTERNS = [
    *[(r"(\w+) (\S+)", n) for n in (0, 1, 2)],
    (r"(?i)(?P<first>T)(?:h)((x)?e)", 3),
    (r"[(]\(?(?P<digit>\d)[])]", 1),
    (r"\Q(\E([[:digit:](]+)", 1),
    (r"[^](]\\?(.)$", 1),
    (r"(?s)(.)\n(.)", 1),
]
# fmt: off
FUNCTIONS = [
    (["text", "large"], {
        r"regexp_extract_all(a, '\S+')": A.split(),
        r"regexp_extract_all(left(a, 1), '\S+')": A.left(1).split(),
        r"regexp_extract_all(case when a < 'x' then a end, '\S+')": A.only_if(A < "x").split(),
        "string_split(a, ',')": A.split(","),
        "string_split(a, ',,')[2]": A.split(",,").item(1),
        "lower(a)": A.lower(),
        "length(a)": A.length(),
        "regexp_matches(a, '^a|😀.')": A.matches("^a|😀."),
        **{f"regexp_extract(a, '{pattern}', {n})": A.group(pattern, n) for pattern, n in PATTERNS},
    }),
    (["list"], {"a[1]": A.item(0), "a[4]": A.item(3), "a[-3]": A.item(-3), "len(a)": A.length()}),
    (["date", "s", "us", "ns", "zoned"], {
        "year(a)": A.year(), "month(a)": A.month(), "day(a)": A.day(), "hour(a)": A.hour(),
        "epoch(a)": A.epoch(),
        "a::date": A.cast("date"),
        "a::timestamp": A.cast("timestamp"),
        "a::timestamp::timestamp_s": A.cast(pa.timestamp("s")),
        "a::timestamp::timestamptz": A.cast("timestamptz"),
        f"a - {HOUR}": A - timedelta(hours=1),
        f"{HOUR} + a": timedelta(hours=1) + A,
        **{f"date_trunc('{each}', a)": A.truncate(each) for each in ("year", "week", "hour")},
    }),
    (["double", "text", "list", "bool", "us"], {
        "a is null": A.is_null(), "coalesce(a, null)": A.fill_null(None),
        "case when a is null then a end": A.only_if(A.is_null()),
    }),
    (["double", "int", "money"], {"a + null": A + None, "a / null": A / None}),
    (["finite", "int", "money", "digits"], {
        "a::bigint": A.cast("int"),
        "a::double": A.cast("float"),
        "a::decimal(20, 1)": A.cast("decimal(20,1)"),
    }),
    (["finite", "numbers"], {
        "a::decimal(9, 2)": A.cast("decimal(9,2)"), "a::float": A.cast("float32"),
    }),
    (["double", "int", "flags"], {"a::bool": A.cast("bool")}),
    (["bool"], {"a::bigint": A.cast("int"), "a::double": A.cast("float")}),
    (["int", "money", "bool", "date"], {"a::text": A.cast("text")}),
    (["iso"], {"a::timestamp": A.cast("timestamp"), "a::timestamp_s": A.cast(pa.timestamp("s"))}),
    (["offsets"], {"a::timestamptz": A.cast("timestamptz")}),
    *(
        ([column], {f"strptime(a, '{format}')": A.parse_timestamp(format)})
        for column, format in [
            ("apache", "%d/%b/%Y:%H:%M:%S %z"),
            ("syslog", "%b %d %H:%M:%S"),
            ("clock", "%a %B %y %I:%M %p"),
        ]
    ),
]
# fmt: on


@pytest.mark.parametrize(
    ("column", "expressions"),
    [(column, expressions) for columns, expressions in FUNCTIONS for column in columns],
)
def test_functions(agree, column, expressions):
    values = COLUMNS[column]
    agree(pa.table({"a": pa.chunked_array([values[1:], values[:0], values[:2]])}), expressions)
    agree(pa.table({"a": values}).schema.empty_table(), expressions)


@pytest.mark.parametrize(
    ("expression", "value", "message"),
    [
        (A.cast("int"), "-", "cast.a as int64.: .*'-'"),
        (A.cast("int"), math.nan, "cast.a as int64."),
        (A.cast("int8"), 300, "300"),
        (A.cast("decimal(3,2)"), 10.0, "does not fit"),
        (A.cast("decimal(3,2)"), math.inf, "inf"),
        (A.parse_timestamp("%Y-%m-%d"), "2021-02-29", "'2021-02-29'"),
        (A * 2, 2**62, r"a \* 2: overflow"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_that_names_the_expression(
    expression, value, message
):
    with pytest.raises(ValueError, match=f"cannot compute .*{message}"):
        expression.evaluate(pa.table({"a": [value]}))


def test_a_value_that_where_has_dropped_is_not_cast():
    table = pa.table({"a": pa.array(["1", "-", "1"]).dictionary_encode()})
    assert Select({"n": A.cast("int")}, where=A != "-")(table)["n"].to_pylist() == [1, 1]


def test_any_name_can_be_a_columns():
    table = pa.table({"Unit Price": [2], "_id": [3]})
    assert (col["Unit Price"] * col["_id"]).evaluate(table).to_pylist() == [6]
