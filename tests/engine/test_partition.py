from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from mrbench.engine import sizing
from mrbench.engine.partition import MAX_REDUCERS, partition
from tests.tables import read_table

KEYS = pa.table(
    {
        "number": [3, 2**40, None, 3],
        "text": ["é", "", None, "é"],
        "day": [date(1994, 1, 1), date(1960, 1, 1), None, date(1994, 1, 1)],
        "money": [Decimal("1.50"), Decimal("-2.25"), None, Decimal("1.50")],
    }
)


def routes(reducers=1000):
    keys = [*([name] for name in KEYS.column_names), KEYS.column_names]
    return [{r: t.to_pylist() for r, t in partition(KEYS, key, reducers).items()} for key in keys]


@pytest.mark.parametrize("reducers", [1, 7, MAX_REDUCERS])
def test_every_row_goes_to_one_reducer_with_its_equals(reducers):
    first = KEYS.to_pylist()[0]
    for route in routes(reducers):
        assert sum(map(len, route.values())) == len(KEYS)
        assert max(rows.count(first) for rows in route.values()) == 2
        assert all(0 <= reducer < reducers for reducer in route)


def test_other_processes_route_alike(workers):
    assert list(workers.client.run(routes).values()) == [routes()] * 2


@pytest.mark.parametrize("reducers", [3, 32])
@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("orders", ["o_orderkey"]),
        ("orders", ["o_custkey"]),
        ("partsupp", ["ps_partkey", "ps_suppkey"]),
        ("part", ["p_name"]),
    ],
)
def test_patterned_keys_spread_evenly(samples, table, key, reducers):
    rows = read_table(samples["parquet"], table)
    sizes = list(map(len, partition(rows, key, reducers).values()))
    assert len(sizes) == reducers
    assert max(sizes) < 1.2 * len(rows) / reducers


@pytest.mark.parametrize(("sf", "slots"), [(0.01, 8), (1, 2), (100, 3), (1000, 1024)])
@pytest.mark.parametrize("memory", [1e9, 1e12])
def test_default_task_counts_fill_the_slots_and_bound_a_reducers_rows(sf, slots, memory):
    maps, reduces = sizing.default_maps(sf, slots), sizing.default_reduces(sf, slots, memory)
    assert maps % slots == reduces % slots == 0
    assert sf * 6e6 / maps <= 500_000
    assert sf * 6e6 / reduces <= min(1_500_000, memory / 1000)
