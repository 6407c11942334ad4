"""Random plans must give what DuckDB gives for the same SQL.

The tables have no NULLs, as TPC-H's have none. `only_if`, outer joins and sums of no rows make
them, and conditions that nothing passes make empty inputs.
"""

import os
import random

import pytest

from mrbench.checks import reference, views
from mrbench.checks.compare import difference
from mrbench.engines.inprocess import run_in_process
from mrbench.plan.broadcast import broadcast
from mrbench.plan.describe import describe
from mrbench.plan.quotients import round_late
from mrbench.plan.typecheck import check_types
from mrbench.queries.tpch.schema import SCHEMAS, TABLES
from tests.plan.random_plans import COLUMNS, VALUES, RandomPlans
from tests.tables import tiny

#: Raise it for a longer search after changing the vocabulary.
SEEDS = int(os.environ.get("MRBENCH_RANDOM_PLANS", 150))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    draw = random.Random(0)

    def rows(table, count):
        kinds, key = COLUMNS[table], TABLES[table].names[0]
        return [
            {name: draw.choice(VALUES[kind]) for name, kind in kinds.items()} | {key: number}
            for number in range(count)
        ]

    tables = {"part": rows("part", 9), "lineitem": rows("lineitem", 20)}
    return tiny(tmp_path_factory.mktemp("tiny"), **tables, nation=rows("nation", 6))


@pytest.fixture(scope="module")
def database(data, tmp_path_factory):
    with views.connect(data, tmp_path_factory.mktemp("scratch"), threads=1) as connection:
        yield connection


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_plan_means_what_its_sql_means(data, database, seed):
    plan, sql = RandomPlans(random.Random(seed)).plan()
    plan = round_late(plan)
    check_types(plan, SCHEMAS)
    expected = reference.answer(database, sql, SCHEMAS)
    for jobs, maps, reduces in [(plan, 1, 1), (plan, 4, 7), (broadcast(plan), 3, 2)]:
        fault = difference(run_in_process(jobs, data, maps, reduces), expected)
        assert fault is None, f"M={maps}, R={reduces}\n{sql}\n{describe(jobs)}\n{fault}"


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_and_on_workers_too(data, database, engine, seed):
    plan, sql = RandomPlans(random.Random(seed)).plan()
    plan = round_late(plan)
    outcome = engine.execute(broadcast(plan) if seed % 2 else plan, data, 3, 4)
    assert outcome.error is None
    assert difference(outcome.answer, reference.answer(database, sql, SCHEMAS)) is None
