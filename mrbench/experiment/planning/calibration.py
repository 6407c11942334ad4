"""Runs the queries and their references over a small data set here, for a few seconds."""

import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mrbench.analysis import words
from mrbench.checks import statements
from mrbench.checks.reference import ReferenceQuery
from mrbench.engines.inprocess import InProcessEngine
from mrbench.errors import MrbenchError, OutOfSpace, root_cause
from mrbench.experiment.planning.demand import Demand, measure
from mrbench.experiment.setting_up import Experiment
from mrbench.progress import Progress
from mrbench.records.dimensions import Variant
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset

# Parquet is read so much faster that it takes more of it to show a query's own work.
_SCALE_FACTORS = {"tbl": 0.05, "parquet": 0.1}
_LEAST_SF = 0.001
_BYTES_PER_TABLE = 16_000_000  # of the user's own tables
_PATIENCE_S = 60  # for one reference


@dataclass
class Calibration:
    """What was measured on the small set."""

    small: Dataset
    demands: dict[int, Demand] = field(default_factory=dict)
    #: DuckDB's core-seconds for each unit of scale factor, for the queries that have SQL.
    references: dict[int, float] = field(default_factory=dict)
    #: Why each of the other queries has no demand.
    failures: list[str] = field(default_factory=list)


def calibrate(experiment: Experiment, variant: Variant) -> Calibration:
    """Measure each query. Nothing is left on disk."""
    options, queries = experiment.options, experiment.queries
    catalog = queries.workload.catalog
    # What a user's function prints must not end up in the JSON or in the job script.
    with tempfile.TemporaryDirectory(prefix="mrbench-") as name, redirect_stdout(sys.stderr):
        folder = Path(name)
        found = Calibration(_small_set(experiment, variant["format"], folder))
        for number in queries.numbers:
            plan, is_users = queries.plan(number, variant), number not in catalog.queries
            try:
                found.demands[number] = measure(
                    plan, found.small, catalog.has_scale_factor, is_users
                )
            except Exception as error:  # of a user's function, or of types that were only sampled
                cause = root_cause(error)
                found.failures.append(f"{words.label(number)}: {type(cause).__name__}: {cause}")
        if experiment.oracle.checks or options.baseline:
            for number in filter(queries.sql, found.demands):
                with suppress(MrbenchError, MemoryError, OutOfSpace):
                    found.references[number] = _duckdb(queries.sql(number), found.small, folder)
    return found


def _small_set(experiment: Experiment, format: str, folder: Path) -> Dataset:
    """Return the workload's sample of the user's files, or else a generated set."""
    datasets, workload = experiment.datasets, experiment.queries.workload
    if datasets.own and (
        start := workload.sample(datasets.own, _BYTES_PER_TABLE, InProcessEngine())
    ):
        return start
    format = "parquet" if format == "parquet" else "tbl"
    largest = max(point.sf for point in experiment.points)
    sf = max(_LEAST_SF, min(_SCALE_FACTORS[format], largest))
    data = datasets.in_cache(sf, format)
    if not data.is_made():
        data = workload.generated(sf, format, folder / "data", cached=True)
    return data.make(Progress(quiet=True))


def _duckdb(sql: str, small: Dataset, scratch: Path) -> float:
    """Return a reference's core-seconds for each unit of scale factor."""

    def cpu_seconds(text: str) -> float:
        began = time.process_time()
        statement = statements.Statement(text, small, _PATIENCE_S)
        statements.run_here(Resources(1, 0, scratch), statement)
        return time.process_time() - began

    ranked = ReferenceQuery(sql, small, fingerprint="").ranked_sql
    return max(cpu_seconds(ranked) - cpu_seconds("select 1"), 0) / small.sf
