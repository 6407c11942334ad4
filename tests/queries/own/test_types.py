"""A column has one type, from all of its values, and no value is changed in silence."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from mrbench.errors import DataError, UsageError
from tests.queries.own.reading import checked, read, workload_for, written

NOON = datetime(2024, 1, 2, 12, 30)


def column(values, separator=","):
    """A file for each value, so that no block has two."""
    return {f"t/{at}.csv": f'k{separator}v\nk{separator}"{v}"\n' for at, v in enumerate(values)}


def assert_same(found, expected):
    assert [(type(each), each) for each in found] == [(type(each), each) for each in expected]


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [
        (["1", " -2 ", "NA", "", "9223372036854775807"], [1, -2, None, None, 2**63 - 1]),
        (["1", "2.5", "1e3", ".5", "-inf"], [1.0, 2.5, 1000.0, 0.5, float("-inf")]),
        (["true", "FALSE", "NULL"], [True, False, None]),
        (["2024-01-02", "2024/01/03"], [date(2024, 1, 2), date(2024, 1, 3)]),
        (
            ["2024-01-02 12:30", "2024-01-02T12:30:00.0000009", "2024-01-02"],
            [NOON, NOON, datetime(2024, 1, 2)],
        ),
        (
            ["2024-01-02T12:30:00Z", "2024-01-02 13:30:00 +0100", "2024-01-02 12:30:00 UTC"],
            [NOON.replace(tzinfo=UTC)] * 3,
        ),
        (["", ""], [None, None]),
    ],
)
def test_the_values_of_all_files_decide_a_type(tmp_path, spelled, expected):
    assert_same(read(tmp_path, column(spelled))["v"].to_pylist(), expected)


@pytest.mark.parametrize(
    "spelled",
    [
        ["1", "2.50", "NA", "word"],
        ["1", "007"],
        ["1", "+4912345"],
        ["1", "12345678901234567890"],
        ["1", "9223372036854775808"],
        ["0.5", "1234567890123456789"],
        ["1", "0x1F", "1e999"],
        ["10.0.0.1", "1.2.3", " padded "],
        ["true", "1"],
    ],
)
def test_a_column_is_text_if_a_number_would_change_any_value(tmp_path, spelled):
    assert read(tmp_path, column(spelled))["v"].to_pylist() == spelled


def test_one_decimal_comma_settles_the_others(tmp_path):
    assert read(tmp_path, column(["2", "1,234", "1,5"], ";"))["v"].to_pylist() == [2, 1.234, 1.5]


@pytest.mark.parametrize(
    ("spelled", "separator", "message"),
    [
        (["2", "1,234"], ";", r"'1,234' in .*1\.csv is not a plain number"),
        (["2", "1.234"], ";", "the point could mark decimals or thousands"),
        (["2", "1,5"], ",", "could be one number or a list of two"),
        (["2.5", "$1,234.50"], ",", r"'\$1,234.50' in .* is not a plain number"),
        (["2024-01-02", "01/02/2024"], ",", "'01/02/2024' in .* cannot be read as a date"),
        (["2024-01-02", "2024-02-30"], ",", "'2024-02-30' in"),
        (["2024-01-02 12:30", "2024-01-02T12:30:00Z"], ",", "has a time zone, and .* has none"),
    ],
)
def test_a_column_in_doubt_is_refused_only_if_a_plan_reads_it_undeclared(
    tmp_path, spelled, separator, message
):
    folder = written(tmp_path / "data", column(spelled, separator))
    with pytest.raises(DataError, match=rf'column v of t: .*{message}.*types={{"v": "text"}}'):
        checked(folder, select=["v"])
    checked(folder, select=["k"])
    assert checked(folder, {"v": "text"}).schemas["t"].columns.field("v").type == pa.string()


@pytest.mark.parametrize(
    ("declared", "spelled", "expected"),
    [
        ("text", ["1", "2"], ["1", "2"]),
        ("int32", ["007", "7.0", "+7", "NA"], [7, 7, 7, None]),
        ("float", ["1,5", "2"], [1.5, 2.0]),
        (
            "decimal(22,2)",
            ["12345678901234567890", "0,1"],
            [Decimal(12345678901234567890), Decimal("0.1")],
        ),
        ("bool", ["1", "0"], [True, False]),
        ("timestamp", ["2024-01-02"], [datetime(2024, 1, 2)]),
    ],
)
def test_a_declared_type_is_kept(tmp_path, declared, spelled, expected):
    assert_same(read(tmp_path, column(spelled), {"v": declared})["v"].to_pylist(), expected)


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("int", "x", r"1\.csv, line 2: v: 'x' is not a number"),
        ("int", "7.5", "7.5 is not a whole number"),
        ("int8", "300", "line 2: v: not int8"),
        ("decimal(5,2)", "0.125", "line 2: v: not decimal"),
        ("float", "1,234", "the comma could mark decimals or thousands"),
    ],
)
def test_a_value_that_a_declared_type_would_change_is_refused(tmp_path, declared, value, message):
    with pytest.raises(DataError, match=message):
        checked(written(tmp_path / "data", column(["1", value])), {"v": declared})


def test_a_type_that_no_text_spells_cannot_be_declared(tmp_path):
    with pytest.raises(UsageError, match="column v of t cannot be declared as binary"):
        workload_for(written(tmp_path, column(["1"])), {"v": pa.binary()})


def test_json_keeps_its_own_types_across_files(tmp_path):
    first = (
        '{"n": 1, "s": "200", "m": 1, "id": 1, "l": [], "at": "2024-01-02 12:30", "o": {"a": 1}}'
    )
    second = '{"n": 2.0, "m": "-", "id": 12345678901234567890, "l": [1, 2], "late": true}'
    files = {"t/0.jsonl": first, "t/1.jsonl": second}
    rows = read(tmp_path, files, select=["n", "s", "m", "id", "l", "at", "late"])
    assert rows["n"].type == pa.float64()
    assert rows.to_pydict() == {
        "n": [1, 2],
        "s": ["200", None],
        "m": ["1", "-"],
        "id": ["1", "12345678901234567890"],
        "l": [[], [1, 2]],
        "at": [NOON, None],
        "late": [None, True],
    }
    assert read(tmp_path, files, {"s": "int"}, ["s"])["s"].to_pylist() == [200, None]
    with pytest.raises(DataError, match="column o of t: it holds nested objects"):
        checked(tmp_path / "data", select=["o"])


def test_parquet_from_different_writers_has_one_schema(tmp_path):
    first = {
        "n": pa.array([1], pa.int8()),
        "s": pa.array(["a"]).dictionary_encode(),
        "at": pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("ns", "Asia/Seoul")),
        "late": pa.nulls(1),
        "o": [{"a": 1}],
        "day": ["2024/01/02"],
    }
    second = first | {
        "n": pa.array([0.5], pa.float32()),
        "s": pa.array(["b"], pa.large_string()),
        "at": pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("ms", "UTC")),
        "late": [True],
    }
    files = {"t/0.parquet": pa.table(first), "t/1.parquet": pa.table(second)}
    assert read(tmp_path, files, {"day": "date"}).to_pydict() == {
        "n": [1, 0.5],
        "s": ["a", "b"],
        "at": [NOON.replace(tzinfo=UTC)] * 2,
        "late": [None, True],
        "o": [{"a": 1}] * 2,
        "day": [NOON.date()] * 2,
    }


def test_parquet_files_that_disagree_are_named(tmp_path):
    files = {"t/0.parquet": pa.table({"v": [1]}), "t/1.parquet": pa.table({"v": ["x"]})}
    with pytest.raises(DataError, match=r"it is string in .*1\.parquet, and int64 in other files"):
        checked(written(tmp_path / "data", files))


def test_a_duration_is_read_only_as_the_number_that_sql_sees(tmp_path):
    files = {"t.parquet": pa.table({"id": [1], "took": pa.array([1500], pa.duration("ms"))})}
    with pytest.raises(DataError, match=r'took of t: it is a duration\[ms\].* "int"'):
        read(tmp_path / "a", files, select=["took"])
    assert read(tmp_path / "b", files, select=["id"]).to_pylist() == [{"id": 1}]
    assert read(tmp_path / "c", files, types={"took": "int"})["took"].to_pylist() == [1500]
