"""Random plans must give what DuckDB gives for the same SQL.

Most run on tables in memory that have every type, and NULLs. The others read TPC-H's files, which
have none: there `only_if`, outer joins and sums of no rows make them.
"""

import os
import random

import pyarrow as pa
import pytest

from mrbench.checks import reference, views
from mrbench.checks.compare import difference
from mrbench.engines.inprocess import run_in_process
from mrbench.plan.broadcast import broadcast
from mrbench.plan.describe import describe
from mrbench.plan.quotients import round_late
from mrbench.plan.schema import TableSchema
from mrbench.plan.typecheck import check_types
from mrbench.queries.tpch.schema import SCHEMAS, TABLES
from tests.plan import in_memory
from tests.plan.random_plans import COLUMNS, OWN_COLUMNS, VALUES, RandomPlans
from tests.tables import tiny

#: Raise it for a longer search after changing the vocabulary.
SEEDS = int(os.environ.get("MRBENCH_RANDOM_PLANS", 150))
QUICK_SEEDS = 15

OWN_KINDS = {
    table: {name: kind for name, (kind, _) in columns.items()}
    for table, columns in OWN_COLUMNS.items()
}


@pytest.fixture(scope="module")
def own_tables():
    draw = random.Random(0)

    def table(columns, rows):
        return pa.table(
            {
                name: pa.array(draw.choices([*VALUES[kind], None], k=rows), type)
                for name, (kind, type) in columns.items()
            }
        )

    sizes = {"visits": 24, "pages": 12, "codes": 7}
    return {name: table(OWN_COLUMNS[name], rows) for name, rows in sizes.items()}


@pytest.fixture(scope="module")
def own_database(own_tables):
    with in_memory.database(**own_tables) as connection:
        yield connection


@pytest.mark.parametrize(
    "seed",
    [
        *range(QUICK_SEEDS),
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(QUICK_SEEDS, SEEDS)),
    ],
)
def test_a_random_plan_means_what_its_sql_means(own_tables, own_database, seed):
    plan, sql = RandomPlans(random.Random(seed), OWN_KINDS).plan()
    plan = round_late(plan)
    schemas = {
        name: TableSchema(name, table.schema, fixed_size=name == "codes")
        for name, table in own_tables.items()
    }
    check_types(plan, schemas)
    expected = reference.answer(own_database, sql, schemas)
    for jobs, maps, reduces in [(plan, 1, 1), (plan, 4, 7), (broadcast(plan), 3, 2)]:
        fault = difference(in_memory.run(jobs, own_tables, maps, reduces), expected)
        assert fault is None, f"M={maps}, R={reduces}\n{sql}\n{describe(jobs)}\n{fault}"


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


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS // 5))
def test_and_on_files(data, database, seed):
    plan, sql = RandomPlans(random.Random(seed), COLUMNS).plan()
    plan = round_late(plan)
    check_types(plan, SCHEMAS)
    expected = reference.answer(database, sql, SCHEMAS)
    for jobs, maps, reduces in [(plan, 4, 7), (broadcast(plan), 3, 2)]:
        fault = difference(run_in_process(jobs, data, maps, reduces), expected)
        assert fault is None, f"M={maps}, R={reduces}\n{sql}\n{describe(jobs)}\n{fault}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000, 1012))
def test_and_on_workers_too(data, database, engine, seed):
    plan, sql = RandomPlans(random.Random(seed), COLUMNS).plan()
    plan = round_late(plan)
    outcome = engine.execute(broadcast(plan) if seed % 2 else plan, data, 3, 4)
    assert outcome.error is None
    assert difference(outcome.answer, reference.answer(database, sql, SCHEMAS)) is None
