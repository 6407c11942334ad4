"""A data set as DuckDB's views. It reads the files itself, so our readers' faults cannot hide."""

import re
from collections import defaultdict
from pathlib import Path

import duckdb

from mrbench.checks.ranking import DUCKDB_CONFIG
from mrbench.storage.dataset import END, Dataset, TableFile
from mrbench.storage.sql import DUCKDB, Selection, literal

# DuckDB has no reader of lines, so they are read as CSV with a separator that no text holds.
_NO_SEPARATOR = "\x1f\x1e\x1d\x1c"


def connect(
    dataset: Dataset, scratch: Path, threads: int, memory: int = 0
) -> duckdb.DuckDBPyConnection:
    """Return a connection with a view of each table, after the data set's inserts and deletes."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "temp_directory": str(scratch),
        **DUCKDB_CONFIG,
    }
    if memory:
        config["memory_limit"] = f"{memory}B"
    connection = duckdb.connect(config=config)
    connection.execute("set enable_progress_bar = false; set TimeZone = 'UTC'")
    for table, schema in dataset.schemas.items():
        rows = _select(dataset, table)
        if table in dataset.inserts:
            rows += f" union all {_select(dataset, dataset.inserts[table])}"
        if table in dataset.deletes:
            key = DUCKDB.name(schema.columns.names[0])
            deleted = _select(dataset, dataset.deletes[table])
            rows = f"select * from ({rows}) where {key} not in ({deleted})"
        connection.execute(f"create view {DUCKDB.name(table)} as {rows}")
    return connection


def _select(dataset: Dataset, table: str) -> str:
    """Return a statement with one reader for each group of files that are written alike."""
    alike = defaultdict(list)
    for file in dataset.tables[table]:
        alike[file.form, tuple(dict(file.constants))].append(file)
    irregular = table in dataset.irregular
    return " union all ".join(_select_alike(files, irregular) for files in alike.values())


def _select_alike(files: list[TableFile], irregular: bool) -> str:
    first = files[0]
    selection = first.definition.selection(first, irregular, DUCKDB)
    # DuckDB takes a path as a glob, and any folder above it that is named like `sf=1` as a column.
    paths = ", ".join(literal(re.sub(r"[*?[]", r"[\g<0>]", file.url)) for file in files)
    function, options = _reader(first, selection, irregular)
    options.append("hive_partitioning = false")
    if first.constants:
        options.append("filename = 'mrbench_file'")
    source = f"{function}([{paths}], {', '.join(options)})"
    if first.headings and not first.dialect:
        source += f" files({', '.join(map(DUCKDB.name, first.names))})"
    if first.constants:
        names = ", ".join(DUCKDB.name(name) for name, _ in first.constants)
        rows = ([file.url, *dict(file.constants).values()] for file in files)
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        source += f" join (values {values}) folders(mrbench_file, {names}) using (mrbench_file)"
    if selection.condition:
        source += f" where {selection.condition}"
    return f"select {', '.join(selection.columns)} from {source}"


def _reader(file: TableFile, selection: Selection, irregular: bool) -> tuple[str, list[str]]:
    """Return the function that reads a file, and its options."""
    dialect = file.dialect
    if not dialect:
        return "read_parquet", []
    types = ", ".join(
        f"{literal(name)}: {literal(selection.parsed.get(name, 'varchar'))}"
        for name in file.names
        if name != END
    )
    options = [f"columns = {{{types}}}"]
    if dialect.syntax == "jsonl":
        options.append(f"compression = '{dialect.compression or 'uncompressed'}'")
        layout = "unstructured" if dialect.newline == b"\r" else "newline_delimited"
        return "read_json", [*options, f"format = '{layout}', records = true"]
    quote = literal('"' if dialect.quoted else "")
    options += [
        f"delim = {literal(dialect.separator or _NO_SEPARATOR)}, quote = {quote}, escape = {quote}",
        f"skip = {dialect.skipped}, compression = '{dialect.compression or 'none'}'",
        # Strict, it refuses a mixture of line ends. The data set's own check is stricter otherwise.
        f"header = false, auto_detect = false, strict_mode = false, null_padding = {irregular}",
    ]
    if dialect.syntax == "txt":  # left to guess from the first line's end, it can lose a line
        options.append(r"new_line = '\n'")
    if dialect.multiline:
        options.append("parallel = false")
    return "read_csv", options
