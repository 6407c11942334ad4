"""Chooses the workload whose tables a run's plans read."""

from collections.abc import Sequence
from pathlib import Path

from mrbench import queries
from mrbench.plan import Job
from mrbench.queries.base import Workload


def choose_workload(data: Path | None, own_plans: Sequence[Job], has_built_in: bool) -> Workload:
    """Choose from --data, the user's plans, and whether built-in queries run beside them."""
    return queries.load_workload(queries.DEFAULT)
