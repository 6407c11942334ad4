"""What is particular to the in-process engine. test_contract.py has the rest."""

import threading

import pyarrow as pa
import pytest

import mrbench
from mrbench.engines.base import Limits
from mrbench.engines.inprocess import InProcessEngine, run_in_process
from mrbench.engines.sizing import MemoryBudget
from mrbench.plan import Job, Scan, col, count, group, order
from mrbench.plan.aggregates import Combine
from mrbench.queries.tpch.catalog import QUERIES

WORDS = Scan("lineitem").select(word=col.l_comment.split(" ")).explode("word")
TIGHT = Limits(memory=MemoryBudget(2e6))


def test_a_timed_execution_runs_its_tasks_in_the_calling_thread(small):
    threads = []

    def note_thread(table):
        threads.append(threading.current_thread())
        return table

    plan = Job("all", [Scan("region").apply(note_thread).by()], note_thread)
    assert len(InProcessEngine().execute(plan, small, 2, 2).answer) == 5
    assert threads == [threading.current_thread()] * 3


@pytest.mark.parametrize(
    "run",
    [
        run_in_process,
        lambda plan, data: InProcessEngine().compute(plan, data),
        lambda plan, data: mrbench.evaluate(mrbench.Plan(lambda: plan), data=data.folder),
    ],
    ids=["run_in_process", "compute", "evaluate"],
)
def test_a_users_exception_keeps_its_traceback(least, run):
    def users_mapper(table):
        if len(table):
            raise ArithmeticError("planted")
        return table

    with pytest.raises(ArithmeticError, match="planted") as raised:
        run(order("all", Scan("region").apply(users_mapper), by=["r_name"]), least)
    assert raised.traceback[-1].name == "users_mapper"


def test_a_users_mapper_sees_its_tasks_whole_table_however_it_is_read(small, monkeypatch):
    monkeypatch.setattr("mrbench.storage.text._BLOCK", 100_000)
    keys = Scan("lineitem").select("l_orderkey")
    sizes = keys.apply(lambda table: pa.table({"rows": [len(table)]}))
    answer = run_in_process(order("all", sizes, by=["rows"]), small, maps=2)
    assert (len(answer), sum(answer["rows"].to_pylist())) == (2, 60_175)


@pytest.mark.parametrize(
    "plan",
    [
        group("words", WORDS, by=["word"], uses=count()),
        order("last", WORDS, by=["word desc"], limit=3),
        QUERIES[1].plan(),
    ],
    ids=["word count", "top rows", "decimals and averages"],
)
def test_a_map_whose_rows_would_not_fit_combines_them_in_parts(small, monkeypatch, plan):
    monkeypatch.setattr("mrbench.storage.text._BLOCK", 100_000)
    outcome = InProcessEngine().execute(plan, small, 1, 1, TIGHT)
    assert outcome.error is None
    everything = [(name, "ascending") for name in outcome.answer.column_names]
    assert outcome.answer.sort_by(everything) == run_in_process(plan, small).sort_by(everything)


@pytest.mark.parametrize(
    "plan",
    [
        Job("words", [WORDS.by("word", combine=lambda table: table.slice(0, 1))], lambda t: t),
        group("words", WORDS.apply(lambda table: table), by=["word"], uses=count()),
        group("comments", Scan("lineitem").select("l_comment"), by=["l_comment"], uses=count()),
    ],
    ids=["a user's combiner", "a user's mapper", "as many keys as rows"],
)
def test_a_map_that_combining_in_parts_cannot_help_is_refused(small, monkeypatch, plan):
    monkeypatch.setattr("mrbench.storage.text._BLOCK", 100_000)
    error = InProcessEngine().execute(plan, small, 1, 1, TIGHT).error
    assert error.startswith("A map task keeps over")


def test_few_groups_are_combined_block_by_block_and_sent_once(small, monkeypatch):
    summary = QUERIES[1].plan().parents[0]
    partials = order("sent", Job("partials", summary.maps, lambda table: table), by=[])
    with monkeypatch.context() as without_sample:
        without_sample.setattr("mrbench.engines.work._SAMPLE_ROWS", 10**9)
        whole = run_in_process(partials, small)
    sizes = []
    combine = Combine.__call__
    monkeypatch.setattr(
        Combine, "__call__", lambda *given: sizes.append(len(given[1])) or combine(*given)
    )
    monkeypatch.setattr("mrbench.storage.text._BLOCK", 2_500_000)
    assert run_in_process(partials, small) == whole
    assert max(sizes) < 30_000
