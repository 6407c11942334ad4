"""An order on R reducers gives what one reducer would, in even ranges."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import mrbench
from mrbench.plan import Scan, col, count, group, order, total, write
from mrbench.plan.ranges import by_ranges
from mrbench.plan.sorting import Sort
from tests.plan.in_memory import reduced, run

ROWS = 6_000
KINDS = {
    "integers": lambda number: number - 50,
    "text": lambda number: "é" * (number % 3) + str(number),
    "floats": lambda number: (
        [float("nan"), -0.0, 0.0, float("inf")][number] if number < 4 else number / 7
    ),
    "decimals": lambda number: Decimal(number) / 4,
    "dates": lambda number: date(2000, 1, 1) + timedelta(number),
    "truth": lambda number: number % 2 == 0,
}


def sorted_by(*terms):
    return order("sorted", Scan("t"), by=terms)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("term", ["x", "x desc", "x nulls first", "x desc nulls first"])
@pytest.mark.parametrize("nulls", [0, 0.01, 0.5])
def test_ranges_end_to_end_are_the_order_of_one_reducer(kind, term, nulls):
    random = np.random.default_rng(1)
    values = [KINDS[kind](number) for number in random.integers(100, size=ROWS).tolist()]
    x = pa.array(values, mask=random.random(ROWS) < nulls)
    tables = {"t": pa.table({"x": x, "id": random.permutation(ROWS)})}
    parts = reduced(by_ranges(sorted_by(term)), tables, maps=3, reduces=7)
    assert pa.concat_tables(parts)["id"] == run(sorted_by(term), tables, 1, 1)["id"]
    assert len(parts) == 7
    assert max(map(len, parts)) < 1.5 * ROWS / 7


def test_identical_rows_are_shared_out():
    table = pa.table({"x": np.repeat([1, 2, 3], [ROWS // 2, 10, ROWS // 2])})
    parts = reduced(by_ranges(sorted_by("x")), {"t": table}, maps=4, reduces=9)
    assert pa.concat_tables(parts) == table
    assert max(map(len, parts)) < 1.5 * ROWS / 9


def test_ranges_are_even_when_a_filter_leaves_one_task_all_the_rows():
    table = pa.table({"x": np.arange(256 * ROWS)})
    rows = Scan("t").select("x", where=col.x < ROWS)
    parts = reduced(by_ranges(order("sorted", rows, by=["x"])), {"t": table}, maps=256, reduces=64)
    assert max(map(len, parts)) < 1.5 * ROWS / 64


def test_a_users_function_sees_each_row_once():
    seen = []

    def noting(table):
        seen.extend(table["x"].to_pylist())
        return table

    plan = by_ranges(order("sorted", Scan("t").apply(noting), by=["x desc"]))
    assert run(plan, {"t": pa.table({"x": [1, 2, 3]})}, 2, 2).to_pydict() == {"x": [3, 2, 1]}
    assert seen == [1, 2, 3]


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_more_reducers_than_rows(rows):
    table = pa.table({"x": np.arange(rows)[::-1]})
    answer = run(by_ranges(sorted_by("x")), {"t": table}, maps=2, reduces=8)
    assert answer["x"].to_pylist() == list(range(rows))


@pytest.mark.parametrize("shared", [0, 5, 7, 8, 12])
def test_bytes_sort_unsigned_however_long_a_prefix_they_share(shared):
    values = np.random.default_rng(2).choice(np.array([0, 1, 127, 128, 255], np.uint8), (2000, 12))
    values[:, :shared] = 200
    rows = [each.tobytes() for each in values]
    column = pa.array(rows, pa.binary(12))
    table = pa.table({"x": pa.chunked_array([column[:700], column[700:]])})
    assert Sort(("x",))(table)["x"].to_pylist() == sorted(rows)
    assert (
        run(by_ranges(sorted_by("x desc")), {"t": table}, 2, 5)["x"].to_pylist()
        == sorted(rows)[::-1]
    )


def test_only_a_last_order_without_a_limit_is_spread():
    def reducers(job):
        return [each.reducers(8) for each in mrbench.Plan(job).build({}).jobs]

    assert reducers(sorted_by("x")) == [1, 8]
    assert reducers(order("top", Scan("t"), by=["x"], limit=3)) == [1]
    # A function that reads an order is promised all of its rows at once.
    assert reducers(total("all", sorted_by("x").apply(lambda table: table), n=count())) == [1, 1]
    assert reducers(write(group("keys", Scan("t"), by=["x"]))) == [8]
