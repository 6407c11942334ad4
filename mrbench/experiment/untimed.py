"""What the API offers beside timed runs."""

import os

import pandas as pd

from mrbench import queries
from mrbench.data.dataset import Dataset
from mrbench.data.generate import Recipe
from mrbench.engine.inprocess import run_in_process
from mrbench.errors import UsageError
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.settings import Settings
from mrbench.plan.describe import describe
from mrbench.progress import Progress


def generate(
    *, sf: float | str, out: str | os.PathLike[str], format: str = "tbl", progress: bool = True
) -> Dataset:
    """Write a data set to the folder `out`. One that is already there whole is kept."""
    settings = Settings.of(sf=sf, format=format, out=out)
    _require_single(settings, "sf")
    if settings.out is None:
        raise UsageError("--out must be a folder")
    return Recipe(settings.sf[0], settings.format, settings.out).make(Progress(not progress))


def explain(
    query: int | str,
    *,
    sql: bool = False,
    params: dict[str, object] | None = None,
    seed: int | str | None = None,
) -> str:
    """A query's jobs, or with `sql` its reference statement, as text."""
    settings = Settings.of(queries=query, params=params, seed=seed)
    _require_single(settings, "queries")
    chosen = queries.load(settings.queries[0])
    parameters = settings.parameters(chosen.number)
    if sql:
        return chosen.sql(parameters)
    given = (f"{name}={value}" for name, value in parameters.items() if value is not None)
    heading = f"Q{chosen.number}: {chosen.title}\nParameters: {', '.join(given)}"
    return f"{heading}\n\n{describe(chosen.plan(**parameters))}"


def evaluate(query: int, **options: object) -> pd.DataFrame:
    """A query's answer from this one thread, untimed and unchecked, so a debugger can follow.

    Takes `run`'s sf, format, data, cache, params, seed, maps and reduces.
    """
    if others := options.keys() - {
        "sf",
        "format",
        "data",
        "cache",
        "params",
        "seed",
        "maps",
        "reduces",
    }:
        raise UsageError(f"evaluate does not take {', '.join(sorted(others))}")
    settings = Settings.of(queries=query, **options)
    _require_single(settings, "queries", "sf", "maps", "reduces")
    dataset = Datasets(settings, Progress(quiet=True)).get()
    (number,), (maps,), (reduces,) = settings.queries, settings.maps or [1], settings.reduces or [1]
    plan = queries.load(number).plan(**settings.parameters(number))
    answer: pd.DataFrame = run_in_process(plan, dataset, maps, reduces).to_pandas()
    return answer


def _require_single(settings: Settings, *options: str) -> None:
    for option in options:
        if len(getattr(settings, option) or []) > 1:
            raise UsageError(f"only `run` takes a list of {option}: give one value")
