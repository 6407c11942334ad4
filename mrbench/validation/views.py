"""A data set as DuckDB's views. It reads the files itself, so our readers' faults cannot hide."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from mrbench.data.dataset import END, Dataset, TableFile
from mrbench.schema import INPUTS, TABLES
from mrbench.validation.ranking import OFFLINE


def connect(
    dataset: Dataset, scratch: Path, threads: int, memory: int = 0
) -> duckdb.DuckDBPyConnection:
    """The eight tables. Any update files that the data set lists are applied to them."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "temp_directory": str(scratch),
        **OFFLINE,
    }
    if memory:
        config["memory_limit"] = f"{memory}B"
    connection = duckdb.connect(config=config)
    connection.execute("set enable_progress_bar = false; set TimeZone = 'UTC'")
    for table, schema in TABLES.items():
        rows = _select([*dataset.tables[table], *dataset.tables.get(f"new_{table}", ())])
        if f"new_{table}" in INPUTS and (old := dataset.tables.get("old_orders")):
            rows = f"select * from ({rows}) where {schema.names[0]} not in ({_select(old)})"
        connection.execute(f"create view {table} as {rows}")
    return connection


def _select(files: Sequence[TableFile]) -> str:
    alike = defaultdict(list)
    for file in files:
        alike[_options(file), file.names, file.padded, tuple(dict(file.constants))].append(file)
    return " union all ".join(map(_select_alike, alike.values()))


def _select_alike(files: list[TableFile]) -> str:
    first = files[0]
    # DuckDB takes a path as a glob, and any folder above it that is named like `sf=1` as a column.
    paths = ", ".join(_text(re.sub(r"[*?[]", r"[\g<0>]", str(file.path))) for file in files)
    options = [f"[{paths}]", *_options(first), "hive_partitioning = false"]
    options += ["filename = 'mrbench_file'"] * bool(first.constants)
    source = f"{'read_csv' if first.dialect else 'read_parquet'}({', '.join(options)})"
    if names := [name for name, _ in first.constants]:
        rows = ([str(file.path), *dict(file.constants).values()] for file in files)
        values = ", ".join(f"({', '.join(map(_text, row))})" for row in rows)
        source += f" join (values {values}) folders(mrbench_file, {', '.join(names)})"
        source += " using (mrbench_file)"
    casts = {field.name: f"{field.name}::{sql_type(field.type)}" for field in INPUTS[first.table]}
    columns = (
        f"trim({cast}) as {name}" if name in first.padded else f"{cast} as {name}"
        for name, cast in casts.items()
    )
    return f"select {', '.join(columns)} from {source}"


def _options(file: TableFile) -> tuple[str, ...]:
    if not (dialect := file.dialect):
        return ()
    known = {field.name: sql_type(field.type) for field in INPUTS[file.table]}
    types = {name: known.get(name, "varchar") for name in file.names if name != END}
    quote = _text('"' * dialect.quoted)
    return (
        f"columns = {types}, delim = {_text(dialect.separator)}, quote = {quote}, escape = {quote}",
        f"skip = {dialect.skipped}, compression = '{dialect.compression or 'none'}'",
        # Strict, it refuses a mixture of line ends. The data set's own check is stricter otherwise.
        "header = false, auto_detect = false, strict_mode = false",
    )


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def sql_type(kind: pa.DataType) -> str:
    """TPC-H's own types, and not our narrower ones."""
    if pa.types.is_decimal(kind):
        return "decimal(15, 2)"
    if pa.types.is_integer(kind):
        return "bigint"
    return "date" if pa.types.is_date(kind) else "varchar"
