"""Default task counts, for tables that exist only as sizes."""

import math
from types import SimpleNamespace

import pytest

from mrbench.engines.sizing import MemoryBudget, plan_splits
from mrbench.plan import Scan, count, join, total
from mrbench.plan.schema import TableSchema


def table_of(rows, size, format="csv"):
    """As much of a data set with one file as sizing looks at."""
    dialect = None if format == "parquet" else SimpleNamespace(compression=format.endswith(".gz"))
    file = SimpleNamespace(size=size, format=format, dialect=dialect)
    schemas = {"t": TableSchema("t", None, rows_per_sf=rows)}
    return SimpleNamespace(tables={"t": (file,)}, size=lambda _: size, schemas=schemas, sf=1)


@pytest.mark.parametrize(
    ("sf", "slots", "memory", "text", "parquet", "reduces"),
    [
        (0.01, 8, 1e9, 8, 8, 8),
        (1, 2, 4e9, 12, 4, 4),
        (10, 2, 1e9, 120, 60, 60),
        (1000, 2048, 2e9, 12_288, 4096, 4096),
    ],
)
def test_rows_of_ordinary_width_alone_set_the_counts(sf, slots, memory, text, parquet, reduces):
    rows = sf * 6e6
    for format, row_bytes, maps in [
        ("csv", 20, text),
        ("csv", 130, text),
        ("csv", 250, text),
        ("csv.gz", 65, text),
        ("parquet", 140, parquet),
    ]:
        budget = MemoryBudget.of(table_of(rows, rows * row_bytes, format), slots, memory)
        assert (budget.maps, budget.reduces) == (maps, reduces)


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("rows", [5e6, 0], ids=["rows known", "rows unknown"])
def test_wide_rows_get_tasks_that_fit(format, rows):
    size = int(100e9)
    budget = MemoryBudget.of(table_of(rows, size, format), 16, 1e9)
    budget.require_scan_fits(None, budget.maps, size // budget.maps)
    budget.require_reducer_fits("job", budget.reduces, 1, size // budget.reduces)
    assert size / budget.maps > 100e6  # and no more tasks than it takes


def test_compressed_text_gets_reducers_for_what_it_holds():
    plain, packed = (table_of(1e6, 20e9, format) for format in ("csv", "csv.gz"))
    assert MemoryBudget.of(packed, 2, 1e9).reduces > 2 * MemoryBudget.of(plain, 2, 1e9).reduces


@pytest.mark.parametrize(("rows", "size"), [(0, 0), (3, 60)])
def test_an_empty_or_tiny_table_gets_one_wave(rows, size):
    budget = MemoryBudget.of(table_of(rows, size), 4, math.inf)
    assert (budget.maps, budget.reduces) == (4, 4)


@pytest.mark.parametrize(
    ("sizes", "counts"), [((100, 50), (8, 4)), ((100, 0), (8, 1)), ((0, 0), (8, 8))]
)
def test_tables_are_split_in_proportion_and_none_is_left_out(sizes, counts):
    plan = total("all", join("both", Scan("a").by("x"), Scan("b").by("y")), rows=count())
    size_of = dict(zip("ab", sizes, strict=True))
    dataset = SimpleNamespace(size=size_of.get, splits=lambda _, count: count)
    assert plan_splits(plan, dataset, 8) == dict(zip("ab", counts, strict=True))
