import random
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from mrbench.engines import sizing, widths
from mrbench.engines.dask.outbox import Outbox
from mrbench.engines.dask.placement import reducers_on
from mrbench.engines.layout import SendStage
from mrbench.engines.routing import route
from mrbench.engines.spool import Spool
from mrbench.engines.widths import narrowed
from mrbench.limits import MOST_REDUCERS
from mrbench.profiler.journal import StageId
from tests.tables import read_table

KEYS = pa.table(
    {
        "number": [3, 2**40, None, 3],
        "text": ["é", "", None, "é"],
        "day": [date(1994, 1, 1), date(1960, 1, 1), None, date(1994, 1, 1)],
        "time": [datetime(2020, 1, 1, 8), datetime(1960, 1, 1), None, datetime(2020, 1, 1, 8)],
        "share": [0.5, float("inf"), None, 0.5],
        "flag": [True, False, None, True],
        "money": [Decimal("1.50"), Decimal("-2.25"), None, Decimal("1.50")],
    }
)


def routes(reducers=1000):
    keys = [*([name] for name in KEYS.column_names), KEYS.column_names]
    routed = (route(KEYS, key, reducers) for key in keys)
    return [{r: block.to_pylist() for r, block in each.blocks()} for each in routed]


@pytest.mark.parametrize("reducers", [1, 7, MOST_REDUCERS])
def test_every_row_goes_to_one_reducer_with_its_equals(reducers):
    first = KEYS.to_pylist()[0]
    for blocks in routes(reducers):
        assert sum(map(len, blocks.values())) == len(KEYS)
        assert max(rows.count(first) for rows in blocks.values()) == 2
        assert all(0 <= reducer < reducers for reducer in blocks)


def test_other_processes_route_alike(engine):
    assert list(engine.client.run(routes).values()) == [routes()] * 2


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
@pytest.mark.slow
def test_patterned_keys_spread_evenly(samples, table, key, reducers):
    rows = read_table(samples["parquet"], table)
    sizes = route(rows, key, reducers).lengths
    assert len(sizes) == reducers
    assert max(sizes) < 1.2 * len(rows) / reducers


@pytest.mark.parametrize(("sf", "slots"), [(0.01, 8), (1, 2), (100, 3), (1000, 1024)])
@pytest.mark.parametrize("memory", [1e9, 1e12])
@pytest.mark.slow
def test_default_task_counts_fill_the_slots_and_bound_a_tasks_rows(samples, sf, slots, memory):
    for format, rows in [("tbl", 500_000), ("parquet", 1_500_000)]:
        room = sizing.MemoryBudget.of(replace(samples[format], sf=sf), slots, memory)
        assert room.maps % slots == room.reduces % slots == 0
        assert sf * 6e6 / room.maps <= min(rows, memory / 1000)
        assert sf * 6e6 / room.reduces <= min(1_500_000, memory / 1000)


def random_table(draw, rows):
    """Each column has values at the edges of one width, and sometimes NULLs."""

    def numbers(widths):
        edge = 2 ** draw.choice(widths)
        edges = [0, -1, edge - 1, -edge, *[edge, -edge - 1][: draw.randint(0, 2) * (edge != 2**63)]]
        edges += [None] * (draw.random() < 0.2)
        return draw.choices(edges, k=rows + 1)

    money = [n if n is None else Decimal(f"{n}e-2") for n in numbers([7, 15, 31, 63, 64, 100])]
    table = {
        "key": pa.array(numbers([2, 7, 15, 31, 63]), pa.int64()),
        "money": pa.array(money, pa.decimal128(38, 2)),
        "text": pa.array(draw.choices(["", "a", "é", None], k=rows + 1), pa.string()),
    }
    return pa.table(table).slice(1)


@pytest.mark.parametrize("seed", range(40))
def test_any_tables_reach_the_reducers_whole_once_and_with_equal_keys_together(
    seed, tmp_path, monkeypatch
):
    monkeypatch.setattr(widths, "_LEAST_ROWS", 2)
    draw = random.Random(seed)
    key, reducers = draw.sample(["key", "money", "text"], draw.randint(1, 3)), draw.randint(1, 300)
    tables = [random_table(draw, draw.choice([0, 1, 50])) for _ in range(12)]
    stage = SendStage(StageId("test", 0, "send"), key, reducers, first_worker=draw.randrange(9))
    workers = [f"tls://host{at}:1" for at in range(draw.randint(1, 4))]
    buffer_sizes = [1, 2_000, 1e9]
    outboxes = [Outbox(workers, each, draw.choice(buffer_sizes), float) for each in workers]
    spools = {
        each: Spool(tmp_path / str(at), draw.choice(buffer_sizes))
        for at, each in enumerate(workers)
    }

    def deliver(shards):
        for worker, shard in shards.items():
            spools[worker].store(spools[worker].add(shard.unpacked()))

    for task, table in enumerate(tables):
        outbox = draw.choice(outboxes)
        for _ in range(draw.randint(1, 2)):  # as when Dask repeats a partition
            deliver(outbox.add(stage, task, route(table, key, reducers, table.nbytes)))
    for outbox in outboxes:
        deliver(outbox.drain())
    received = [
        spools[worker].read(0, reducer)
        for at, worker in enumerate(workers)
        for reducer in reducers_on(at, stage, len(workers))
    ]
    assert len(received) == reducers
    order = [(name, "ascending") for name in tables[0].column_names]
    assert pa.concat_tables(received).sort_by(order) == pa.concat_tables(tables).sort_by(order)
    keys = [len(each.group_by(key).aggregate([])) for each in [pa.concat_tables(tables), *received]]
    assert keys[0] == sum(keys[1:])


def test_numbers_travel_in_the_bytes_that_they_need(small):
    items = read_table(small, "lineitem").select(["l_orderkey", "l_quantity", "l_extendedprice"])
    assert narrowed(items).schema.types == [pa.int32(), pa.int16(), pa.int32()]


def test_equal_numbers_of_any_types_go_to_the_same_reducer():
    def reducers(values, kind):
        table = pa.table({"key": pa.array(values, kind), "row": range(len(values))})
        blocks = route(table, ["key"], 1000).blocks()
        return {row: at for at, block in blocks for row in block["row"].to_pylist()}

    decimals = [pa.decimal128(15, 2), pa.decimal128(38, 15), pa.decimal256(50, 30)]
    others = [pa.int32(), pa.float64(), pa.dictionary(pa.int8(), pa.int64())]
    whole = [0, 7, -7, 10**9, None]
    for kind in decimals + others:
        assert reducers(whole, kind) == reducers(whole, pa.int64())
    fractions = [Decimal(text) for text in ("0.5", "-0.5", "123456789.25", "0.25")]
    for kind in decimals:
        assert reducers(fractions, kind) == reducers(fractions, decimals[0])
        assert len(set(reducers(fractions, kind).values())) == 4


def test_the_columns_are_announced_without_the_first_tasks_data(small):
    routed = route(read_table(small, "lineitem"), ["l_orderkey"], 4)
    announced = routed.emptied().rows
    assert announced.schema.equals(routed.rows.schema, check_metadata=True)
    assert announced.get_total_buffer_size() + announced.serialize().size < 2_000
