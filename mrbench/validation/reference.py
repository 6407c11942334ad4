"""Reference answers. DuckDB reads the files itself, so a fault in our readers cannot hide."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import get_worker

from mrbench.data.dataset import Dataset
from mrbench.errors import DataError, MrbenchError
from mrbench.files import atomically
from mrbench.schema import TABLES
from mrbench.validation.ranking import OFFLINE, ranked


@dataclass(frozen=True)
class Reference:
    """Rows in order, each with its RANK. Equal ranks tie, and a tie may run past the limit."""

    rows: pa.Table
    limit: int | None


@dataclass(frozen=True)
class Question:
    """All that an answer depends on, so its cached copy cannot go stale."""

    sql: str
    dataset: Dataset
    fingerprint: str

    def cached(self, cache: Path) -> Reference | None:
        try:
            return Reference(pq.ParquetFile(self._path(cache)).read(), ranked(self.sql)[1])
        except (OSError, pa.ArrowInvalid):
            return None

    def store(self, reference: Reference, cache: Path) -> None:
        self.dataset.require_unchanged()
        with atomically(self._path(cache)) as draft:
            pq.write_table(reference.rows, draft)

    def _path(self, cache: Path) -> Path:
        identity = f"{duckdb.__version__} {self.fingerprint} {ranked(self.sql)}"
        return cache / "references" / f"{hashlib.sha256(identity.encode()).hexdigest()}.parquet"


def answer_on_worker(question: Question) -> Reference:
    """As a Dask task, within one slot's share of the worker."""
    worker = get_worker()
    # Half, since DuckDB's limit covers only its buffers and the worker has needs of its own.
    memory = (worker.memory_manager.memory_limit or 0) // (2 * worker.state.nthreads)
    try:
        with (
            TemporaryDirectory(dir=worker.local_directory) as scratch,
            connect(question.dataset, Path(scratch), threads=1, memory=memory) as connection,
        ):
            return answer(connection, question.sql)
    except duckdb.Error as error:
        raise _explained(error, question.dataset) from None


def answer(connection: duckdb.DuckDBPyConnection, sql: str) -> Reference:
    statement, limit = ranked(sql)
    return Reference(connection.sql(statement).to_arrow_table(), limit)


def connect(
    dataset: Dataset, scratch: Path, threads: int, memory: int = 0
) -> duckdb.DuckDBPyConnection:
    """A database in which each table is a view of its file."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "temp_directory": str(scratch),
        **OFFLINE,
    }
    if memory:
        config["memory_limit"] = f"{memory}B"
    connection = duckdb.connect(config=config)
    connection.execute("set enable_progress_bar = false")
    for table in dataset.tables:
        connection.execute(f"create view {table} as {_select(dataset, table)}")
    return connection


def _select(dataset: Dataset, table: str) -> str:
    # DuckDB takes a path as a glob, and a folder named like `sf=1` as a column.
    globs = (re.sub(r"[*?[]", r"[\g<0>]", str(file.path)) for file in dataset.tables[table])
    paths = ", ".join("'" + glob.replace("'", "''") + "'" for glob in globs)
    types = {field.name: _sql_type(field.type) for field in TABLES[table]}
    if dataset.format == "parquet":
        casts = ", ".join(f"{name}::{kind} as {name}" for name, kind in types.items())
        return f"select {casts} from read_parquet([{paths}], hive_partitioning = false)"
    return (
        f"select * from read_csv([{paths}], columns = {types}, delim = '|', quote = '', "
        "escape = '', header = false, auto_detect = false, hive_partitioning = false)"
    )


def _sql_type(kind: pa.DataType) -> str:
    """TPC-H's own types, and not our narrower ones."""
    if pa.types.is_decimal(kind):
        return "decimal(15, 2)"
    if pa.types.is_integer(kind):
        return "bigint"
    return "date" if pa.types.is_date(kind) else "varchar"


def _explained(error: duckdb.Error, dataset: Dataset) -> MrbenchError:
    text = " ".join(str(error).split("Possible")[0].split())[:400]
    if isinstance(error, duckdb.OutOfMemoryException):
        return MrbenchError(f"the reference needs more --memory, or use --validate off: {text}")
    if isinstance(error, duckdb.ConversionException | duckdb.InvalidInputException):
        file = re.search(r"^\s*file = (.+)", str(error), re.MULTILINE)
        return DataError(f"DuckDB cannot read {file[1] if file else dataset.folder}: {text}")
    return MrbenchError(f"DuckDB gave no reference answer, and --validate off needs none: {text}")
