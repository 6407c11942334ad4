import pyarrow as pa
import pytest

from mrbench.plan import Scan, col, group, iterate, join, max_of, order
from mrbench.plan.broadcast import broadcast
from mrbench.plan.iteration import MOST_ITERATIONS
from tests.plan.in_memory import run

TABLES = {"t": pa.table({"id": [1, 2, 2], "step": [10, 20, 20]})}
STEPS = group("steps", Scan("t"), by=["id"], step=max_of(col.step))


def add_a_step(rows):
    moved = join("moved", rows.by("id"), STEPS.by("id", small=True))
    return moved.select("id", at=col.at + col.step)


def walk(times):
    return order("last", iterate(STEPS.select("id", at=0), add_a_step, times), by=["id"])


def test_each_iteration_has_its_own_jobs_and_shares_those_made_outside():
    assert [job.name for job in walk(3).jobs] == ["steps", "moved_1", "moved_2", "moved_3", "last"]
    assert run(walk(3), TABLES, 2, 2)["at"].to_pylist() == [30, 60]


def test_a_job_that_only_the_step_reads_runs_once():
    plan = order("last", iterate(Scan("t").select("id", at=0), add_a_step, 2), by=["id"])
    assert [job.name for job in plan.jobs] == ["steps", "moved_1", "moved_2", "last"]


def test_the_most_iterations_run_in_both_join_modes():
    for plan in (walk(MOST_ITERATIONS), broadcast(walk(MOST_ITERATIONS))):
        assert run(plan, TABLES, 1, 1)["at"].to_pylist() == [1000, 2000]


@pytest.mark.parametrize("times", [0, MOST_ITERATIONS + 1, 1.5])
def test_other_counts_are_refused(times):
    with pytest.raises(ValueError, match="iterations must be from 1 to 100"):
        walk(times)
