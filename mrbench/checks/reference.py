"""Reference answers: from DuckDB on the workers, and kept for the next run."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.checks.ranking import ranking
from mrbench.checks.views import connect
from mrbench.errors import DataError, MrbenchError
from mrbench.files import atomically
from mrbench.plan.schema import Schemas
from mrbench.resources import Resources
from mrbench.storage.dataset import Dataset


@dataclass(frozen=True)
class Reference:
    """Rows in order, each with its RANK, and an ERROR for the doubles that need one.

    Equal ranks tie, and a tie may run past the limit.
    """

    rows: pa.Table
    limit: int | None


@dataclass(frozen=True)
class ReferenceQuery:
    """All that an answer depends on, so its cached copy cannot go stale."""

    sql: str
    dataset: Dataset
    fingerprint: str
    oracle_version: str = duckdb.__version__

    def cached(self, cache: Path) -> Reference | None:
        try:
            return Reference(
                pq.ParquetFile(self._path(cache)).read(),
                ranking(self.sql, self.dataset.schemas).limit,
            )
        except (OSError, pa.ArrowInvalid):
            return None

    def store(self, reference: Reference, cache: Path) -> None:
        self.dataset.require_unchanged()
        with atomically(self._path(cache)) as draft:
            pq.write_table(reference.rows, draft)

    def _path(self, cache: Path) -> Path:
        found = ranking(self.sql, self.dataset.schemas)
        identity = f"{self.oracle_version} {self.fingerprint} {found.for_duckdb(), found.limit}"
        return cache / "references" / f"{hashlib.sha256(identity.encode()).hexdigest()}.parquet"


def answer_within(resources: Resources, question: ReferenceQuery) -> Reference:
    """Have DuckDB answer the query with these resources."""
    # Half, since DuckDB's limit covers only its buffers and the worker has needs of its own.
    memory = resources.memory // 2
    try:
        with (
            TemporaryDirectory(dir=resources.scratch) as scratch,
            connect(question.dataset, Path(scratch), resources.threads, memory) as connection,
        ):
            return answer(connection, question.sql, question.dataset.schemas)
    except duckdb.Error as error:
        raise explained(error, question.dataset) from None


def answer(connection: duckdb.DuckDBPyConnection, sql: str, schemas: Schemas) -> Reference:
    found = ranking(sql, schemas)
    return Reference(connection.sql(found.for_duckdb()).to_arrow_table(), found.limit)


def explained(error: duckdb.Error, dataset: Dataset) -> MrbenchError:
    text = " ".join(str(error).split("Possible")[0].split())[:400]
    if isinstance(error, duckdb.OutOfMemoryException):
        return MrbenchError(f"the reference needs more --memory, or use --validate off: {text}")
    if isinstance(error, duckdb.ConversionException | duckdb.InvalidInputException):
        file = re.search(r"^\s*file = (.+)", str(error), re.MULTILINE)
        return DataError(f"DuckDB cannot read {file[1] if file else dataset.folder}: {text}")
    return MrbenchError(f"DuckDB gave no reference answer, and --validate off needs none: {text}")
