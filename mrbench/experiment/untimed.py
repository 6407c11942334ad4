"""What the API offers beside timed runs."""

import os
from html import escape
from numbers import Integral
from typing import Self

import pandas as pd

from mrbench.engines.inprocess import InProcessEngine, run_in_process
from mrbench.errors import UsageError
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.settings import Settings
from mrbench.plan import Job
from mrbench.plan.describe import describe
from mrbench.progress import Progress
from mrbench.storage.dataset import Dataset
from mrbench.storage.fingerprint import fingerprint


def generate(
    *, sf: float | str, out: str | os.PathLike[str], format: str = "tbl", progress: bool = True
) -> Dataset:
    """Write a data set to the folder `out`. One that is already there whole is kept."""
    settings = Settings.of(sf=sf, format=format, out=out)
    _require_single(settings, "sf")
    if settings.out is None:
        raise UsageError("--out must be a folder")
    data = settings.workload.generated(settings.sf[0], settings.format, settings.out, cached=False)
    return data.make(Progress(not progress))


def explain(
    query: object,
    *,
    sql: bool = False,
    params: dict[str, object] | None = None,
    seed: int | str | None = None,
    joins: str | None = None,
) -> str:
    """The jobs of a query or a plan, or with `sql` its reference statement, as text."""
    settings = Settings.of(**_chosen(query), params=params, seed=seed, joins=joins)
    _require_single(settings, "numbers")
    chosen = settings.query(settings.numbers[0])
    parameters = settings.parameters(chosen.number)
    if sql and not chosen.template:
        raise UsageError(f"{chosen.title} has no SQL")
    if sql:
        return chosen.sql(parameters)
    given = (f"{name}={value}" for name, value in parameters.items() if value is not None)
    heading = f"Q{chosen.number}: {chosen.title}\nParameters: {', '.join(given)}"
    return _Explanation(heading, settings.plan(chosen.number, parameters))


class _Explanation(str):
    """Text that a notebook shows below the plan's diagram."""

    _plan: Job

    def __new__(cls, heading: str, plan: Job) -> Self:
        text = super().__new__(cls, f"{heading}\n\n{describe(plan)}")
        text._plan = plan
        return text

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def _repr_html_(self) -> str:
        return f"{self._plan._repr_svg_()}<pre>{escape(self)}</pre>"


def _chosen(query: object) -> dict[str, object]:
    """A number names a query, and anything else is a plan or its file."""
    numbered = isinstance(query, Integral) or (isinstance(query, str) and not query.endswith(".py"))
    return {"queries" if numbered else "plans": query}


def evaluate(query: object, **options: object) -> pd.DataFrame:
    """A query's or plan's answer from this one thread, untimed and unchecked, for a debugger.

    Takes `run`'s sf, format, data, cache, params, seed, joins, maps and reduces.
    """
    taken = {"sf", "format", "data", "cache", "params", "seed", "joins", "maps", "reduces"}
    if others := options.keys() - taken:
        raise UsageError(f"evaluate does not take {', '.join(sorted(others))}")
    settings = Settings.of(**_chosen(query), **options)
    _require_single(settings, "numbers", "sf", "maps", "reduces")
    dataset = Datasets(settings, Progress(quiet=True)).get()
    if settings.data:
        data_fingerprint = fingerprint(dataset, settings.cache, map)
        dataset = settings.workload.check(
            dataset, data_fingerprint, settings.cache, InProcessEngine()
        )
    (number,), (maps,), (reduces,) = settings.numbers, settings.maps or [1], settings.reduces or [1]
    plan = settings.plan(number, settings.parameters(number))
    answer: pd.DataFrame = run_in_process(plan, dataset, maps, reduces).to_pandas()
    return answer


def _require_single(settings: Settings, *options: str) -> None:
    for option in options:
        if len(getattr(settings, option) or []) > 1:
            name = "queries" if option == "numbers" else option
            raise UsageError(f"only `run` takes a list of {name}: give one value")
