"""What is particular to Dask. test_contract.py has what holds for every engine."""

import asyncio
import gc
import time
import warnings

import dask.bag
import pytest
from distributed import SchedulerPlugin

from benchmarks.large_graphs import graph_without_data
from mrbench.engines.base import Limits
from mrbench.engines.dask import stages
from mrbench.engines.dask.private import shuffle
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


def test_the_graph_is_a_bag_whose_size_is_linear_in_maps_and_reduces(small):
    plan = total("all", Job("moved", [ITEMS.by("l_orderkey")], lambda t: t), rows=count())
    layout = Layout(plan, small, plan_splits(plan, small, 300), 200, MemoryBudget(), "test")
    stage = stages.build(layout, ["a", "b"])
    assert isinstance(stage, dask.bag.Bag)
    # M senders, a barrier, R reducers that also send on, a barrier, and the last reducer.
    assert len(stage.__dask_optimize__(stage.dask, stage.__dask_keys__())) == 300 + 1 + 200 + 1 + 1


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_only_a_broadcast_calls_on_the_scheduler_and_it_leaves_nothing(small, engine, monkeypatch):
    calls = []
    run_on_scheduler = engine.client.run_on_scheduler
    monkeypatch.setattr(
        engine.client, "run_on_scheduler", lambda *call: calls.append(run_on_scheduler(*call))
    )
    plan = QUERIES[3].plan()
    assert engine.execute(plan, small, 2, 2).error is None
    assert not calls
    assert engine.execute(broadcast(plan), small, 2, 2).error is None
    assert len(calls) == 1
    assert engine.client.get_metadata(["mrbench-broadcast-sides"]) == {}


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
def test_a_graph_for_a_thousand_workers_is_linear_and_reads_no_data(number):
    sizes = [len(graph_without_data(number, sf=sf, workers=128 * sf // 25)) for sf in (25, 50, 100)]
    assert sizes[2] - sizes[1] == pytest.approx(2 * (sizes[1] - sizes[0]), rel=0.02)
