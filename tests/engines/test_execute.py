import asyncio
import gc
import re
import time
import uuid

import dask.bag
import pyarrow as pa
import pytest
from distributed import SchedulerPlugin

from benchmarks.large_graphs import graph_without_data
from mrbench.engines.base import Limits
from mrbench.engines.dask import shuffle, stages
from mrbench.engines.inprocess import run_in_process
from mrbench.engines.sizing import MemoryBudget, plan_splits
from mrbench.plan import Job, Scan, col, count, join, order, probe, total
from mrbench.plan.broadcast import broadcast
from mrbench.profiler.tables import tabulate
from mrbench.queries.tpch.catalog import QUERIES
from tests.tables import read_table, reference_for

ITEMS = Scan("lineitem").select("l_orderkey", "l_linenumber")


def stages_of(outcome):
    assert outcome.error is None
    return tabulate(outcome.records, {}, 2).stages.set_index(["job", "kind", "input"]).sort_index()


def test_the_graph_is_a_bag_whose_size_is_linear_in_maps_and_reduces(small):
    plan = total("all", Job("moved", [ITEMS.by("l_orderkey")], lambda t: t), rows=count())
    stage = stages.build(plan, small, plan_splits(plan, small, 300), 200, "test", ["a", "b"]).answer
    assert isinstance(stage, dask.bag.Bag)
    # M senders, a barrier, R reducers that also send on, a barrier, and the last reducer.
    assert len(stage.__dask_optimize__(stage.dask, stage.__dask_keys__())) == 300 + 1 + 200 + 1 + 1


@pytest.mark.parametrize(("maps", "reduces"), [(1, 1), (13, 5), (3, 40)])
def test_the_shuffle_delivers_every_row_once_with_equal_keys_together(small, engine, maps, reduces):
    def signed(table):
        return table.append_column("reducer", pa.repeat(uuid.uuid4().hex, len(table)))

    plan = order("all", Job("moved", [ITEMS.by("l_orderkey")], signed), by=["l_orderkey"])
    answer = engine.execute(plan, small, maps, reduces).answer
    assert answer.drop_columns("reducer") == read_table(small, "lineitem").select([0, 3])
    rows = answer.to_pandas()
    assert rows.groupby("l_orderkey")["reducer"].nunique().max() == 1
    assert rows["reducer"].nunique() == reduces


def test_a_block_that_is_sent_twice_counts_once(small, engine):
    def repeat_sends(on):
        async def twice(run, *message):
            replies = await asyncio.gather(
                *(shuffle._core.ShuffleRun._send(run, *message) for _ in "ab")
            )
            return replies[0]

        shuffle._Run._send = twice if on else shuffle._core.ShuffleRun._send

    plan = total("all", Job("moved", [ITEMS.by("l_orderkey")], lambda t: t), rows=count())
    engine.client.run(repeat_sends, True)
    try:
        answer = engine.execute(plan, small, 4, 3).answer
    finally:
        engine.client.run(repeat_sends, False)
    assert answer.to_pylist() == [{"rows": len(read_table(small, "lineitem"))}]


@pytest.mark.parametrize(("maps", "reduces"), [(1, 1), (40, 7)])
def test_task_counts_are_exact(small, engine, maps, reduces):
    tasks = stages_of(engine.execute(QUERIES[9].plan(), small, maps, reduces))["tasks"]
    share = small.size("orders") / small.size("lineitem")
    assert tasks["sales", "map", "lineitem"] == maps
    assert tasks["sales", "map", "orders"] == max(1, round(maps * share))
    assert tasks["origins", "map", "nation"] == 1
    reducers = tasks.xs("reduce", level="kind").droplevel("input").to_dict()
    assert reducers == dict.fromkeys(reducers, reduces) | {"profits": 1}


def test_rows_and_bytes_agree_with_independent_counts(small, engine):
    def rows(sql):
        return reference_for(small, f"select count(*) from {sql}").rows[0][0].as_py()

    found = stages_of(engine.execute(QUERIES[4].plan(), small, 5, 3))
    late = rows("lineitem where l_commitdate < l_receiptdate")
    quarter = rows("orders where o_orderdate between '1993-07-01' and '1993-09-30'")
    scan, moved = (
        found.loc["late_orders", "map", "lineitem"],
        found.loc["late_orders", "shuffle", ""],
    )
    assert (scan["rows_in"], scan["rows_out"]) == (rows("lineitem"), late)
    assert scan["bytes_in"] == small.size("lineitem")
    assert scan["bytes_out"] == pytest.approx(8 * late, rel=0.02)
    assert moved["rows_in"] == moved["rows_out"] == late + quarter
    assert 2 * late < moved["bytes_out"] < 4 * late + 20 * quarter  # keys narrowed to 2 or 4 bytes
    assert found.loc["report", "reduce", ""]["rows_out"] == 5


def test_a_source_read_twice_is_two_stages(small, engine):
    names = Scan("nation").select("n_nationkey").by("n_nationkey")
    rows = Scan("supplier").lookup(names, "s_nationkey").lookup(names, "s_nationkey")
    found = stages_of(engine.execute(total("all", rows, rows=count()), small, 2, 2))
    assert set(found.loc["all", "map"].index) == {"supplier", "nation", "nation (2)"}


def test_each_execution_does_all_its_work_and_leaves_nothing(small, engine):
    def leftovers(dask_worker):
        return len(dask_worker.data) + len(dask_worker.state.tasks)

    plan = QUERIES[15].plan()
    first, second = (stages_of(engine.execute(plan, small, 3, 2)) for _ in range(2))
    assert first[["tasks", "rows_in"]].equals(second[["tasks", "rows_in"]])
    assert set(engine.client.run(leftovers).values()) == {0}


def test_a_failure_gives_its_cause_once_its_other_tasks_have_ended(small, engine, tmp_path):
    def fail_beside_a_slow_task(table):
        if table["l_orderkey"][0].as_py() == 1:
            (tmp_path / "began").touch()
            time.sleep(1)
            (tmp_path / "ended").touch()
            return table
        while not (tmp_path / "began").exists():
            time.sleep(0.01)
        raise ArithmeticError("planted")

    plan = total("all", ITEMS.apply(fail_beside_a_slow_task), rows=count())
    outcome = engine.execute(plan, small, 2, 2)
    assert (outcome.answer, outcome.error) == (None, "ArithmeticError: planted")
    assert (tmp_path / "ended").exists()


def test_overflow_on_a_worker_fails_the_query(small, engine):
    plan = total("all", ITEMS.select(big=col.l_orderkey * 2**62), rows=count())
    assert "overflow" in engine.execute(plan, small, 2, 2).error


def test_a_tables_tasks_spread_over_the_workers_and_reducers_start_where_their_data_is(
    small, engine
):
    def rescheduled(dask_scheduler):
        return sum("reschedule" in each.stimulus_id for each in dask_scheduler.transition_log)

    class Spy(SchedulerPlugin):
        name = "spy"

        def start(self, scheduler):
            self.scheduler, self.given = scheduler, []

        def transition(self, key, start, finish, *args, **kwargs):
            # Where it is sent first: an idle worker may later steal it from a stalled one.
            if finish == "processing" and "lineitem" in key[0]:
                self.given.append(self.scheduler.tasks[key].processing_on.address)

    def given(dask_scheduler):
        return dask_scheduler.plugins["spy"].given

    for number in (3, 9, 14):
        engine.client.register_plugin(Spy())
        try:
            engine.execute(QUERIES[number].plan(), small, 2, 2)
            assert sorted(engine.client.run_on_scheduler(given)) == sorted(engine.workers)
        finally:
            engine.client.unregister_scheduler_plugin("spy")
    assert engine.client.run_on_scheduler(rescheduled) == 0


def test_the_scheduler_queues_scans_and_takes_the_largest_table_first(small, engine):
    class Spy(SchedulerPlugin):
        name = "spy"

        def update_graph(self, scheduler, *, tasks, **_):
            queued = (
                scheduler.tasks[key] for key in tasks if scheduler.is_rootish(scheduler.tasks[key])
            )
            self.order = [
                task.key[0].split("-")[1] for task in sorted(queued, key=lambda t: t.priority)
            ]

    engine.client.register_plugin(Spy())
    try:
        engine.execute(QUERIES[3].plan(), small, 4, 2)
        order = engine.client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.plugins["spy"].order
        )
    finally:
        engine.client.unregister_scheduler_plugin("spy")
    assert order == ["lineitem", "lineitem", "orders", "customer"]  # after the first wave


@pytest.mark.parametrize(("option", "maps", "reduces"), [("maps", 1, 40), ("reduces", 40, 1)])
def test_a_count_that_cannot_fit_is_refused_with_one_that_does(
    small, engine, option, maps, reduces
):
    limit, counts = Limits(memory=MemoryBudget(4e6, 12, 4)), {"maps": maps, "reduces": reduces}
    plan = QUERIES[9].plan()
    error = engine.execute(plan, small, **counts, limits=limit).error
    counts[option] = int(
        re.search(rf"too much to work on in 3.81 MiB: use --{option} (\d+)", error)[1]
    )
    assert engine.execute(plan, small, **counts, limits=limit).error is None


def test_a_side_that_is_too_large_to_broadcast_is_a_clear_error(small, engine):
    plan, limit = QUERIES[3].plan(), Limits(memory=MemoryBudget(1.5e5))
    error = engine.execute(broadcast(plan), small, 80, 40, limit).error
    assert re.match(
        r"Job unshipped_side, which is broadcast, has 1,797 rows.*--joins shuffle", error
    )
    assert engine.execute(plan, small, 80, 40, limit).error is None


def test_sides_that_fit_alone_but_not_together_are_a_clear_error(small, engine):
    def joined(name, rows):
        parts = Scan("part").select("p_partkey").by("p_partkey", small=True)
        return join(name, rows.by("l_partkey"), parts)

    def error(rows):
        # A side has 2,000 rows of 8 bytes, and needs 232 kB with its copies and its index.
        plan, limit = (
            total("all", rows, rows=count()),
            Limits(memory=MemoryBudget(side_memory=400_000)),
        )
        return engine.execute(broadcast(plan), small, 2, 2, limit).error

    once = joined("once", Scan("lineitem").select("l_partkey"))
    assert error(once) is None
    assert re.match(
        "The broadcast sides once_side, twice_side have 4,000 rows.*--joins shuffle",
        error(joined("twice", once)),
    )
    assert error(once) is None
    assert engine.client.get_metadata(["mrbench-broadcast-sides"]) == {}


def test_a_graph_that_is_built_after_the_timeout_is_not_submitted(small, engine, monkeypatch):
    monkeypatch.setattr(engine.client, "persist", pytest.fail)
    assert engine.execute(QUERIES[6].plan(), small, 50, 2, Limits(1e-6)).timed_out


def test_a_broadcast_join_shuffles_only_its_small_side_and_keeps_no_index(small, engine):
    def indexes():
        gc.collect()
        return len(probe._indexes)

    plan = QUERIES[8].plan()
    rows = [
        stages_of(engine.execute(each, small, 4, 3)).xs("shuffle", level="kind")["rows_in"]
        for each in (plan, broadcast(plan))
    ]
    assert rows[0].sum() > len(read_table(small, "lineitem")) > 20 * rows[1].sum()
    assert set(engine.client.run(indexes).values()) == {0}


@pytest.mark.parametrize("number", [9, 21])
def test_a_graph_for_a_thousand_workers_is_linear_and_reads_no_data(number):
    sizes = [len(graph_without_data(number, sf=sf, workers=128 * sf // 25)) for sf in (25, 50, 100)]
    assert sizes[2] - sizes[1] == pytest.approx(2 * (sizes[1] - sizes[0]), rel=0.02)


def test_a_users_dictionary_column_crosses_the_shuffle(small, engine):
    def encoded(table):
        return pa.table({"name": table["r_name"].dictionary_encode()})

    plan = order("all", Scan("region").apply(encoded), by=["name"])
    assert engine.execute(plan, small, 2, 2).answer["name"][0].as_py() == "AFRICA"


def test_a_users_mapper_sees_its_tasks_whole_table_however_it_is_read(small, monkeypatch):
    monkeypatch.setattr("mrbench.storage.text._BLOCK", 100_000)
    sizes = ITEMS.apply(lambda table: pa.table({"rows": [len(table)]}))
    answer = run_in_process(order("all", sizes, by=["rows"]), small, maps=2)
    assert (len(answer), sum(answer["rows"].to_pylist())) == (2, 60_175)
