"""What is particular to Dask. test_contract.py has what holds for every engine."""

import asyncio
import gc
import time
import warnings

import dask.bag
import numpy as np
import pytest
from distributed import get_worker

from benchmarks.large_cluster import absent_data
from mrbench.engines.base import Limits
from mrbench.engines.dask.placement import scan_batches
from mrbench.engines.dask.private import scheduler, shuffle
from mrbench.engines.dask.stages import Graph
from mrbench.engines.layout import Layout
from mrbench.engines.sizing import MemoryBudget, plan_splits
from mrbench.plan import Job, Scan, count, probe, total
from mrbench.plan.broadcast import broadcast
from mrbench.profiler.tables import tabulate
from mrbench.queries.tpch.catalog import QUERIES
from tests.tables import read_table

ITEMS = Scan("lineitem").select("l_orderkey", "l_linenumber")


def stages_of(outcome):
    assert outcome.error is None
    return tabulate(outcome.records, {}, 2).stages.set_index(["job", "kind", "input"]).sort_index()


@pytest.mark.parametrize(("maps", "reduces"), [(2, 2), (3000, 2000)])
def test_the_graph_is_a_bag_whose_size_follows_the_workers(small, maps, reduces):
    plan = total("all", Job("moved", [ITEMS.by("l_orderkey")], lambda t: t), rows=count())
    layout = Layout(plan, small, plan_splits(plan, small, maps), reduces, MemoryBudget(), "test")
    answer = Graph(layout, ["tls://a:1", "tls://b:1"], threads=1).answer
    assert isinstance(answer, dask.bag.Bag)
    # In each of two steps a partition for each worker and a barrier, and then the last reducer.
    assert len(answer.dask) == 2 * (2 + 1) + 1


@pytest.mark.parametrize("tasks", [0, 1, 5, 24, 2_900, 170_000])
@pytest.mark.parametrize(("workers", "threads"), [(1, 2), (2, 1), (16, 128), (256, 8), (3000, 8)])
def test_scans_are_batched_once_each_in_few_batches_that_end_small(tasks, workers, threads):
    batches = scan_batches(np.ones(tasks), workers, threads)
    assert [task for batch in batches for task in batch] == list(range(tasks))
    assert len(batches) <= max(1_024, 5 * workers)
    assert all(len(batch) <= max(threads, tasks / workers / 15) for batch in batches[-1:])


@pytest.mark.parametrize("sizes", [[9, 9, 4, 2, 1, 0, 0], [0, 0, 0]])
def test_small_tables_do_not_push_a_large_ones_tasks_into_one_batch(sizes):
    batches = scan_batches(np.array(sizes, float), workers=2, threads=1)
    assert [task for batch in batches for task in batch] == list(range(len(sizes)))
    assert sum(sizes[task] for task in batches[0]) == sizes[0]


def test_a_block_that_is_sent_twice_counts_once(small, engine):
    def repeat_sends(on):
        async def twice(run, *message):
            replies = await asyncio.gather(
                *(shuffle._core.ShuffleRun._send(run, *message) for _ in "ab")
            )
            return replies[0]

        shuffle.Run._send = twice if on else shuffle._core.ShuffleRun._send

    plan = total("all", Job("moved", [ITEMS.by("l_orderkey")], lambda t: t), rows=count())
    engine.client.run(repeat_sends, True)
    try:
        answer = engine.execute(plan, small, 4, 3).answer
    finally:
        engine.client.run(repeat_sends, False)
    assert answer.to_pylist() == [{"rows": len(read_table(small, "lineitem"))}]


@pytest.mark.slow
def test_each_execution_does_all_its_work_and_leaves_nothing(small, engine):
    def leftovers(dask_worker):
        return len(dask_worker.data) + len(dask_worker.state.tasks)

    plan = QUERIES[15].plan()
    first, second = (stages_of(engine.execute(plan, small, 3, 2)) for _ in range(2))
    assert first[["tasks", "rows_in"]].equals(second[["tasks", "rows_in"]])
    assert set(engine.client.run(leftovers).values()) == {0}


@pytest.mark.slow
def test_a_failure_gives_its_cause_once_its_other_tasks_have_ended(small, engine, tmp_path):
    def fail_beside_a_slow_task(table):
        if table["l_orderkey"][0].as_py() == 1:
            (tmp_path / "began").touch()
            time.sleep(0.5)
            (tmp_path / "ended").touch()
            return table
        while not (tmp_path / "began").exists():
            time.sleep(0.01)
        raise ArithmeticError("planted")

    plan = total("all", ITEMS.apply(fail_beside_a_slow_task), rows=count())
    outcome = engine.execute(plan, small, 2, 2)
    assert (outcome.answer, outcome.error) == (None, "ArithmeticError: planted")
    assert (tmp_path / "ended").exists()


@pytest.mark.slow
def test_each_worker_begins_with_a_share_of_the_largest_table(small, engine):
    for number in (3, 9, 14):
        outcome = engine.execute(QUERIES[number].plan(), small, 2, 2)
        tasks = tabulate(outcome.records, {}, 2).tasks
        scans = tasks.query("phase == 'map' and input == 'lineitem'")
        assert sorted(scans["worker"]) == sorted(engine.workers)


@pytest.mark.slow
def test_a_worker_that_is_held_up_leaves_the_other_all_but_its_first_batch(small, engine, tmp_path):
    held_up = min(engine.workers)

    def wait_for_the_other(table):
        if get_worker().address != held_up:
            (tmp_path / str(table["l_orderkey"][0])).touch()
        while get_worker().address == held_up and len(list(tmp_path.iterdir())) < 12:
            time.sleep(0.01)
        return table

    plan = total("all", ITEMS.apply(wait_for_the_other), rows=count())
    outcome = engine.execute(plan, small, 16, 2, Limits(60))
    assert outcome.answer.to_pylist() == [{"rows": len(read_table(small, "lineitem"))}]
    scans = tabulate(outcome.records, {}, 2).tasks.query("phase == 'map'")
    assert sorted(scans["index"]) == list(range(16))
    assert (scans["worker"] == held_up).sum() == 4
    assert engine.client.run_on_scheduler(lambda: len(scheduler._backlogs)) == 0


def test_dask_does_not_warn_of_our_graphs_size_and_still_does_of_others(small, engine):
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1B"}):
        with warnings.catch_warnings(action="error", category=UserWarning):
            assert engine.execute(QUERIES[6].plan(), small, 2, 2).error is None
            assert engine.map(len, ["four"], "Counting") == [4]
            assert engine.call(min(engine.workers), len, "four") == 4
        with pytest.warns(UserWarning, match="large graph"):
            engine.client.submit(len, "four").result()


def test_a_graph_that_is_built_after_the_timeout_is_not_submitted(small, engine, monkeypatch):
    monkeypatch.setattr(engine.client, "persist", pytest.fail)
    assert engine.execute(QUERIES[6].plan(), small, 50, 2, Limits(1e-6)).timed_out


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("number", [9, 21])
def test_a_graph_for_two_thousand_cores_is_no_larger_for_more_data(number):
    def graph(sf):
        plan, data = QUERIES[number].plan(), absent_data(sf)
        budget = MemoryBudget.of(data, 2048, 2e9)
        splits = plan_splits(plan, data, budget.maps)
        layout = Layout(plan, data, splits, budget.reduces, budget, "test")
        return Graph(layout, [f"tls://node{at}:1" for at in range(256)], threads=8)

    large, larger = graph(1_000), graph(10_000)
    assert len(large.answer.dask) == len(larger.answer.dask) < 6 * 256
    assert sum(len(each[scheduler.ANYWHERE]) for each in larger.backlogs.values()) <= 4 * 256 * len(
        larger.backlogs
    )
