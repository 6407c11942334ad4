"""A data set as DuckDB's views. It reads the files itself, so our readers' faults cannot hide."""

import re
from collections import defaultdict
from pathlib import Path

import duckdb
import pyarrow as pa

from mrbench.checks.ranking import DUCKDB_CONFIG
from mrbench.queries.tpch.schema import INPUTS, KEY, TABLES
from mrbench.storage.dataset import END, Dataset, TableFile


def connect(
    dataset: Dataset, scratch: Path, threads: int, memory: int = 0
) -> duckdb.DuckDBPyConnection:
    """The eight tables. Any update files that the data set lists are applied to them."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "temp_directory": str(scratch),
        **DUCKDB_CONFIG,
    }
    if memory:
        config["memory_limit"] = f"{memory}B"
    connection = duckdb.connect(config=config)
    connection.execute("set enable_progress_bar = false; set TimeZone = 'UTC'")
    for table, schema in TABLES.items():
        rows = _select(dataset, table)
        if f"new_{table}" in dataset.tables:
            rows += f" union all {_select(dataset, f'new_{table}')}"
        if f"new_{table}" in INPUTS and "old_orders" in dataset.tables:
            deleted = _select(dataset, "old_orders")
            rows = f"select * from ({rows}) where {schema.names[0]} not in ({deleted})"
        connection.execute(f"create view {table} as {rows}")
    return connection


def _select(dataset: Dataset, table: str) -> str:
    alike, irregular = defaultdict(list), table in dataset.irregular
    for file in dataset.tables[table]:
        columns = file.names, file.headings, file.padded, tuple(dict(file.constants))
        alike[_options(file, irregular), columns].append(file)
    return " union all ".join(_select_alike(files, irregular) for files in alike.values())


def _select_alike(files: list[TableFile], irregular: bool) -> str:
    first = files[0]
    # DuckDB takes a path as a glob, and any folder above it that is named like `sf=1` as a column.
    paths = ", ".join(_text(re.sub(r"[*?[]", r"[\g<0>]", str(file.path))) for file in files)
    options = [f"[{paths}]", *_options(first, irregular), "hive_partitioning = false"]
    if first.constants:
        options.append("filename = 'mrbench_file'")
    source = f"{'read_csv' if first.dialect else 'read_parquet'}({', '.join(options)})"
    if first.headings:
        source += " files(" + ", ".join(f'"{name}"' for name in first.names) + ")"
    if names := [name for name, _ in first.constants]:
        rows = ([str(file.path), *dict(file.constants).values()] for file in files)
        values = ", ".join(f"({', '.join(map(_text, row))})" for row in rows)
        source += f" join (values {values}) folders(mrbench_file, {', '.join(names)})"
        source += " using (mrbench_file)"
    if irregular and first.dialect:
        source += f" where regexp_matches({first.row_marker}, {_text(row_pattern(first))})"
    return f"select {', '.join(typed_columns(first, irregular))} from {source}"


def row_pattern(file: TableFile) -> str:
    """Return a regular expression that the file's `row_marker` matches only in true rows."""
    if INPUTS[file.table].field(file.row_marker).type == KEY:
        return r"^\s*[-+.]?\d[-+.\deE]*\s*$"
    return r"^\s*\w"


def typed_columns(file: TableFile, irregular: bool, text_type: str = "varchar") -> list[str]:
    """Return SQL, which Spark takes too, that gives each of the file's columns TPC-H's type."""
    columns = []
    for field in INPUTS[file.table]:
        value, kind = field.name, sql_type(field.type).replace("varchar", text_type)
        if irregular and kind != text_type:
            value = _respelled(f"trim(cast({value} as {text_type}))", field.type)
        value = f"cast({value} as {kind})"
        if field.name in file.padded:
            value = f"trim({value})"
        columns.append(f"{value} as {field.name}")
    return columns


def _respelled(text: str, kind: pa.DataType) -> str:
    if pa.types.is_date(kind):
        return f"replace(left({text}, 10), '/', '-')"
    if pa.types.is_decimal(kind):
        return f"replace({text}, ',', '.')"
    return f"cast({text} as decimal(19, 0))"


def _options(file: TableFile, irregular: bool) -> tuple[str, ...]:
    if not (dialect := file.dialect):
        return ()
    known = {} if irregular else {field.name: sql_type(field.type) for field in INPUTS[file.table]}
    types = {name: known.get(name, "varchar") for name in file.names if name != END}
    quote = _text('"' if dialect.quoted else "")
    return (
        f"columns = {types}, delim = {_text(dialect.separator)}, quote = {quote}, escape = {quote}",
        f"skip = {dialect.skipped}, compression = '{dialect.compression or 'none'}'",
        # Strict, it refuses a mixture of line ends. The data set's own check is stricter otherwise.
        f"header = false, auto_detect = false, strict_mode = false, null_padding = {irregular}",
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
