"""Chooses the workload whose tables a run's plans read."""

from collections.abc import Sequence
from pathlib import Path

from mrbench import queries
from mrbench.plan import Job
from mrbench.queries.base import Workload


def choose_workload(
    data: Path | None, own_plans: Sequence[Job], has_built_in: bool, own_sql: Sequence[str] = ()
) -> Workload:
    """Choose from --data, the user's plans, and whether built-in queries run beside them.

    `own_sql` has the plans' statements, which may name tables that the plans do not scan.
    """
    built_in = queries.load_workload(queries.DEFAULT)
    if has_built_in or data is None or built_in.recognises(data):
        return built_in
    return queries.load_workload(queries.OWN, data, own_plans, own_sql)
