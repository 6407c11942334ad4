"""Plans that users write, in a notebook or a file."""

import os
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

from mrbench.errors import MrbenchError, UsageError
from mrbench.files import expanded
from mrbench.plan.digest import plan_digest
from mrbench.plan.jobs import Job
from mrbench.plan.query import Parameters, Query
from mrbench.plan.quotients import round_late
from mrbench.plan.typecheck import check_types

#: Users' plans are Q101, Q102 and so on, in the order given.
FIRST_NUMBER = 101


@dataclass(frozen=True)
class Plan:
    """A Job, or a function from parameters to one. With SQL, its answer is checked."""

    job: Job | Callable[..., Job]
    sql: str | None = None
    title: str | None = None
    file: Path | None = None

    def _repr_svg_(self) -> str:
        return self.build(self.query(FIRST_NUMBER).parameters())._repr_svg_()

    def query(self, number: int) -> Query:
        job = self.job
        function: Callable[..., object] = (lambda: job) if isinstance(job, Job) else job
        name = job.name if isinstance(job, Job) else getattr(job, "__name__", "plan")
        template = (self.sql or "").strip()

        @wraps(function)
        def plan(**parameters: object) -> Job:
            if not isinstance(made := function(**parameters), Job):
                raise TypeError(f"it gives a {type(made).__name__}, and must give a Job")
            return round_late(made)

        title = " ".join(str(self.title or name).split())
        return Query(number, title, plan, lambda _: {}, template)

    def build(self, parameters: Parameters) -> Job:
        """Make the jobs and check them, so that faults are named before any worker is started."""
        query = self.query(FIRST_NUMBER)
        try:
            job = query.plan(**parameters)
            check_types(job)
            query.sql(parameters)
        except Exception as error:
            raise UsageError(f"plan {self.file or query.title}: {error}") from error
        return job

    def require_columns(self, parameters: Parameters, of_sql: list[str]) -> None:
        """Refuse a plan whose answer is known to have other columns than its SQL's."""
        names = check_types(self.build(parameters))
        if names is not None and names != of_sql:
            raise UsageError(
                f"plan {self.file or self.query(FIRST_NUMBER).title} gives the columns "
                f"{', '.join(names)}, but its SQL gives {', '.join(of_sql)}: "
                "give both the same names in the same order"
            )

    def digest(self, parameters: Parameters) -> str:
        """Hash all that the plan does with these parameters, once it has passed its checks."""
        return plan_digest(self.build(parameters), self.sql or "", self.file)


def as_plan(source: object) -> Plan:
    if isinstance(source, Plan):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_file(expanded(source).absolute())
    if isinstance(source, Job) or callable(source):
        return Plan(source)
    raise UsageError(f"a plan must be a Job, a function that gives one, or a file: not {source!r}")


def _from_file(path: Path) -> Plan:
    """Its functions belong to no module, so they travel to the workers whole."""
    if not path.is_file():
        raise UsageError(f"no plan file {path}")
    try:
        # Its `__file__` must not depend on the folder from which it was named.
        names = runpy.run_path(str(path.parent.resolve() / path.name))
        beside = path.with_suffix(".sql")
        sql = names.get("SQL") or (beside.read_text("utf-8-sig") if beside.exists() else None)
    except MrbenchError:
        raise
    except Exception as error:
        raise UsageError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    if not (isinstance(plan := names.get("plan"), Job) or callable(plan)):
        raise UsageError(f"{path} must define `plan`: a Job, or a function that gives one")
    return Plan(plan, sql, names.get("TITLE", path.stem), path)
